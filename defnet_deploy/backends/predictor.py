"""Runs a whole canvas through a backend: tiled, batched, and within the device's memory."""

from collections.abc import Callable

import numpy as np

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.backends.batching import Batcher
from defnet_deploy.backends.protocol import Backend, Stitcher, fixed_batch
from defnet_deploy.errors import BackendError, DeviceMemoryError
from defnet_deploy.imaging.tiling import Tiling, stitch


class Predictor:
    """Owns the backend. Safe to call from many threads."""

    def __init__(self, backend: Backend, tiling: Tiling) -> None:
        self.backend = backend
        self._tiling = tiling
        self._batch_size = backend.batch_limit
        self._batcher = Batcher(self._run, backend.batch_limit, backend.lanes) if backend.lanes else None
        self._stitcher = backend if isinstance(backend, Stitcher) else None

    def __call__(self, pixels: Pixels) -> Floats:
        grid = self._tiling.grid((pixels.shape[0], pixels.shape[1]))
        if len(grid) > 1 and (stitcher := self._stitcher):
            return self._within_memory(lambda size: stitcher.stitch(pixels, grid, size))
        return stitch(pixels, grid, self._batcher or self._run)

    def close(self) -> None:
        if self._batcher:
            self._batcher.close()
            self._batcher = None
        self.backend.close()

    def _run(self, tiles: Pixels) -> Floats:
        def in_batches(size: int) -> Floats:
            results = [self._run_padded(tiles[start : start + size], size) for start in range(0, len(tiles), size)]
            return np.concatenate(results) if len(results) > 1 else results[0]

        return self._within_memory(in_batches)

    def _run_padded(self, tiles: Pixels, limit: int) -> Floats:
        count = len(tiles)
        if self.backend.lanes and (spare := fixed_batch(count, limit) - count):
            tiles = np.pad(tiles, ((0, spare), (0, 0), (0, 0)))
        return self.backend.run(tiles)[:count]

    def _within_memory(self, attempt: Callable[[int], Floats]) -> Floats:
        while True:
            size = self._batch_size
            try:
                return attempt(size)
            except DeviceMemoryError:
                if size == 1:
                    raise BackendError("out of GPU memory with a single tile; lower --tile, or free the GPU") from None
                self._batch_size = size // 2
