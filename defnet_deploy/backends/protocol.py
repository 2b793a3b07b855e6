"""What every backend offers, and what it is asked for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.imaging.tiling import DEFAULT_TILE, Grid
from defnet_deploy.model import Precision

_CPU_PIXELS_PER_BATCH = 2**16  # small enough for the activations to stay in cache
_GPU_PIXELS_PER_BATCH = 2**22


@dataclass(frozen=True)
class Request:
    precision: Precision | None = None
    """None for the backend's fastest."""
    tile_side: int = DEFAULT_TILE
    """The longest side that any tile will have."""
    batch_size: int | None = None
    threads: int = 1
    engine: Path | None = None

    def batch_limit(self, *, on_gpu: bool) -> int:
        tiles = max(1, (_GPU_PIXELS_PER_BATCH if on_gpu else _CPU_PIXELS_PER_BATCH) // self.tile_side**2)
        return self.batch_size or min(256, 1 << (tiles.bit_length() - 1))


class Backend(Protocol):
    name: str
    precision: Precision
    device: str
    batch_limit: int
    lanes: int
    """How many batches a GPU backend can have in flight; 0 on a CPU, where callers' own threads do the work."""

    def run(self, tiles: Pixels) -> Floats:
        """Map up to `batch_limit` (N, H, W) tiles to probabilities that the caller owns. Safe from any thread."""

    def close(self) -> None: ...


@runtime_checkable
class Stitcher(Protocol):
    """A backend that cuts and blends tiles on its device, so that each pixel travels once each way."""

    def stitch(self, pixels: Pixels, grid: Grid, batch_size: int) -> Floats: ...


def describe(backend: Backend) -> str:
    return f"{backend.name} {backend.precision.upper()} on {backend.device}"


def is_out_of_memory(error: Exception) -> bool:
    """By its words, since cuDNN's and the allocators' errors come in no common type."""
    return any(sign in str(error).lower() for sign in ("failed to allocate", "out of memory", "alloc_failed"))


def fixed_batch(count: int, limit: int) -> int:
    """Round up to a power of two, since a GPU runtime tunes its kernels anew for each shape."""
    return min(limit, 1 << (count - 1).bit_length())
