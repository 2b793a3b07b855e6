"""A deployment profile: the shapes an engine accepts, and how far a backend may stray from PyTorch."""

from typing import Annotated

from msgspec import Meta

from defnet_deploy.model.precisions import INT8, Precision
from defnet_deploy.settings import MAX_TILE, MIN_TILE, SIDE_STEP, Count, Settings, Share

PROBE_SIDE = 128
"""Every engine must take the tile that it is probed with."""
_BATCH = 4

Side = Annotated[int, Meta(ge=MIN_TILE, le=MAX_TILE, multiple_of=SIDE_STEP)]
LongestSide = Annotated[int, Meta(ge=PROBE_SIDE, le=MAX_TILE, multiple_of=SIDE_STEP)]


class Shapes(Settings, frozen=True):
    """An engine takes from one 64 x 64 tile up to the maximum, and is tuned for `batch` tiles of `side` pixels."""

    batch: Count = _BATCH
    side: Side = 896
    max_batch: Count = _BATCH
    max_side: LongestSide = 1024
    workspace_mib: Count | None = None
    """A cap on the scratch memory that TensorRT may plan for; by default the whole GPU."""


class Sizing(Settings, frozen=True):
    """What a profile asks of the shapes. The sides that it leaves out follow the model's tiles."""

    batch: Count = _BATCH
    side: Side | None = None
    max_batch: Count = _BATCH
    max_side: LongestSide | None = None
    workspace_mib: Count | None = None

    def __post_init__(self) -> None:
        for name, tuned, most in (("batch", self.batch, self.max_batch), ("side", self.side, self.max_side)):
            if tuned and most and tuned > most:
                raise ValueError(f"`{name}` may not exceed `max_{name}`, but they are {tuned} and {most}; set both")

    def for_tiles(self, tile_side: int) -> Shapes:
        max_side = self.max_side or max(tile_side, self.side or PROBE_SIDE)
        return Shapes(self.batch, self.side or min(tile_side, max_side), self.max_batch, max_side, self.workspace_mib)

    def memory_limits(self) -> "Sizing":
        """Only what saves memory, for models whose tiles the profile was not written for."""
        return Sizing(min(self.batch, _BATCH), max_batch=min(self.max_batch, _BATCH), workspace_mib=self.workspace_mib)


class Tolerances(Settings, frozen=True):
    fp32_error: Share | None = None
    """The largest difference in any pixel's probability. By default 1e-4, or what PyTorch's own rounding explains."""
    fp16_dice: Share = 0.998
    """The lowest Dice between a photo's masks."""
    int8_dice: Share = 0.96

    def lowest_dice(self, precision: Precision) -> float:
        return self.int8_dice if precision == INT8 else self.fp16_dice


class Profile(Settings, frozen=True):
    shapes: Sizing = Sizing()
    tolerances: Tolerances = Tolerances()
