"""What every backend offers."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.imaging.canvases.tiling import Grid
from defnet_deploy.model.precisions import Precision


class Backend(Protocol):
    name: str
    precision: Precision
    device: str
    on_gpu: bool
    batch_limit: int
    lanes: int
    """How many batches a GPU can have in flight. On a CPU, callers' own threads do the work."""

    def run(self, tiles: Pixels) -> Floats:
        """Map up to `batch_limit` tiles (N, inputs, H, W) to probabilities (N, outputs, H, W) that the caller owns.

        Safe from any thread.
        """

    def close(self) -> None: ...


@runtime_checkable
class Stitcher(Protocol):
    """A backend that cuts and blends tiles on its device, so that each pixel travels once each way."""

    def stitch(self, whole: Pixels, grid: Grid, batch_size: int, before_batch: Callable[[], None]) -> Floats: ...


def describe(backend: Backend) -> str:
    return f"{backend.name} {backend.precision} on {backend.device}"
