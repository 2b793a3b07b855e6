"""What every backend offers."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias, runtime_checkable

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.errors import NotANumberError
from defnet_deploy.imaging.canvases.tiling import Grid
from defnet_deploy.model.precisions import Precision

Tiles: TypeAlias = Pixels | Sequence[Pixels]
"""Tiles (inputs, H, W) of one shape, as one array or each by itself."""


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


@runtime_checkable
class LevelsBackend(Protocol):
    """A backend that gathers tiles straight into the memory that its device reads, and answers in 8 bits."""

    def levels(self, tiles: Tiles, batch_size: int) -> Pixels:
        """Like `run`, for tiles that may not fill a batch of that size. It must `refuse_nan`."""


def refuse_nan(peak: float, backend: Backend) -> None:
    """`peak` is the maximum of an answer, which is NaN if any part of it is."""
    if math.isnan(peak):
        raise NotANumberError(f"the {backend.name} backend returned NaN; run `defnet verify`, or use FP32")


def describe(backend: Backend) -> str:
    return f"{backend.name} {backend.precision} on {backend.device}"
