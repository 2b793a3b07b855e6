"""How a model is run. One object carries it from the command line to the backend, and on into each result."""

from dataclasses import dataclass
from numbers import Real
from os import PathLike
from typing import TypedDict

from defnet_deploy.backends.runtimes import AUTO, RUNTIMES, TENSORRT
from defnet_deploy.errors import DefnetError
from defnet_deploy.imaging.canvases.tiling import Tiling, padded
from defnet_deploy.model.precisions import PRECISIONS, Precision
from defnet_deploy.settings import Preprocessing

_CPU_PIXELS_PER_BATCH = 2**16  # small enough for the activations to stay in cache
_GPU_PIXELS_PER_BATCH = 2**22


@dataclass(frozen=True, kw_only=True)
class Options:
    backend: str = AUTO
    """auto, cpu, cuda, torch or tensorrt. A named one raises `DefnetError` rather than fall back."""
    precision: str | None = None
    """fp32, fp16 or int8; by default fp16 on a GPU, else fp32."""
    tile: int | None = None
    """In pixels at the working diameter. A tile of 64 with a stride of 16 is the paper's method."""
    stride: int | None = None
    flips: bool = False
    """Average over the photo's four mirror images: a little more accurate, for four times the network's work."""
    threshold: float | None = None
    """The probability above which a pixel is vessel; by default the model's own."""
    batch_size: int | None = None
    """Tiles per call to the backend."""
    threads: int | None = None
    """Cores per photo on the cpu backend; by default all, which `segment_many` shares among its workers."""
    engine: str | PathLike[str] | None = None
    """A TensorRT engine that you trust, instead of one you built."""

    def __post_init__(self) -> None:
        if self.backend not in (AUTO, *RUNTIMES):
            raise DefnetError(f"there is no backend {self.backend!r}; choose from {AUTO}, {', '.join(RUNTIMES)}")
        if self.precision not in (None, *PRECISIONS):
            raise DefnetError(f"the precision must be one of {', '.join(PRECISIONS)}, not {self.precision!r}")
        if any(count is not None and count < 1 for count in (self.batch_size, self.threads)):
            raise DefnetError("`batch_size` and `threads` must be at least 1")
        if self.threshold is not None and not (isinstance(self.threshold, Real) and 0 < self.threshold < 1):
            raise DefnetError(f"the threshold must lie between 0 and 1, not {self.threshold!r}")
        if self.flips not in (True, False):
            raise DefnetError(f"`flips` must be True or False, not {self.flips!r}")
        if self.engine and self.backend not in (AUTO, TENSORRT.name):
            raise DefnetError(f"an engine runs on the {TENSORRT.name} backend, not on {self.backend}")
        Tiling.of(self.tile, self.stride)

    @property
    def tiling(self) -> Tiling:
        return Tiling.of(self.tile, self.stride)

    def precision_or(self, default: Precision) -> Precision:
        return PRECISIONS[self.precision] if self.precision else default

    def longest_tile_side(self, preprocessing: Preprocessing) -> int:
        tile, diameter = self.tiling.tile, preprocessing.diameter
        return tile if diameter == "native" else min(tile, padded(diameter))

    def batch_limit(self, preprocessing: Preprocessing, *, on_gpu: bool) -> int:
        pixels = _GPU_PIXELS_PER_BATCH if on_gpu else _CPU_PIXELS_PER_BATCH
        tiles = max(1, pixels // int(self.longest_tile_side(preprocessing)) ** 2)
        return self.batch_size or min(256, 1 << (tiles.bit_length() - 1))


class OptionChanges(TypedDict, total=False):
    """The options as keywords, for type checkers."""

    precision: str | None
    tile: int | None
    stride: int | None
    flips: bool
    threshold: float | None
    batch_size: int | None
    threads: int | None
    engine: str | PathLike[str] | None
