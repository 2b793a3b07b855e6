"""The one assembly of inference: a canvas goes through a backend, tiled, batched, and within the device's memory."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.backends.answers import answer
from defnet_deploy.backends.batching import Batcher, joined, padded_count
from defnet_deploy.backends.options import Options
from defnet_deploy.backends.protocol import Backend, Stitcher
from defnet_deploy.errors import DefnetError, DeviceMemoryError, NotANumberError
from defnet_deploy.forks import never_free, watch_forks
from defnet_deploy.imaging.canvases.frame import Frame
from defnet_deploy.imaging.canvases.tiling import stitch
from defnet_deploy.imaging.levels import to_levels

logger = logging.getLogger(__name__)

CLOSED = "this Segmenter is closed"
_NO_ROOM = "out of GPU memory with a single tile; lower --tile, or free the GPU"


class Predictor:
    """Owns the backend. Any thread may call it, or close it, at any time."""

    def __init__(self, backend: Backend, options: Options) -> None:
        self.backend = backend
        self._tiling, self._flips = options.tiling, options.flips
        self._batch_size = backend.batch_limit
        self._batcher = Batcher(self._run, backend.batch_limit, backend.lanes) if backend.on_gpu else None
        self._stitcher = backend if isinstance(backend, Stitcher) else None
        self._lock = threading.RLock()
        self._callers = 0
        self._refusal = ""
        self._is_released = False
        watch_forks(self)

    def __call__(self, canvas: Frame) -> Floats:
        """Probabilities of shape (outputs, H, W), which are 0 outside the retina."""
        return self.probabilities(canvas.inputs, canvas.inside)

    def probabilities(self, pixels: Pixels, inside: Mask) -> Floats:
        return answer(self._exact, pixels, inside, flips=self._flips)

    def levels(self, whole: Pixels) -> Pixels:
        """The answer (outputs, H, W) to a padded canvas, in 8 bits."""
        return to_levels(self._exact(whole))

    def close(self) -> None:
        """Callers in mid-prediction get an error at their next batch, and the last to leave releases the backend."""
        self._refusal = CLOSED
        self._release_if_unused()

    def after_fork(self) -> None:
        self._lock, self._callers = threading.RLock(), 0
        if self.backend.on_gpu and not self._is_released:
            never_free(self)
            self._is_released = True
            self._refusal = "a forked process cannot use its parent's GPU; use multiprocessing's spawn method"

    def _require_open(self) -> None:
        if self._refusal:
            raise DefnetError(self._refusal)

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        with self._lock:
            self._callers += 1
        try:
            self._require_open()
            yield
        finally:
            with self._lock:
                self._callers -= 1
            self._release_if_unused()

    def _release_if_unused(self) -> None:
        with self._lock:
            if not self._refusal or self._callers or self._is_released:
                return
            self._is_released = True
        if self._batcher:
            self._batcher.close()
        self.backend.close()

    def _exact(self, whole: Pixels) -> Floats:
        with self._in_use():
            probabilities = self._stitched(whole)
        if np.isnan(probabilities.max()):
            raise NotANumberError(f"the {self.backend.name} backend returned NaN; run `defnet verify`, or use FP32")
        return probabilities

    def _stitched(self, whole: Pixels) -> Floats:
        grid = self._tiling.grid(whole)
        if len(grid) > 1 and (stitcher := self._stitcher):
            return self._within_memory(lambda size: stitcher.stitch(whole, grid, size, self._require_open))
        return stitch(whole, grid, self._batcher or self._run)

    def _run(self, tiles: Pixels) -> Floats:
        def in_batches(size: int) -> Floats:
            return joined([self._run_padded(tiles[start : start + size], size) for start in range(0, len(tiles), size)])

        return self._within_memory(in_batches)

    def _run_padded(self, tiles: Pixels, limit: int) -> Floats:
        self._require_open()
        count = len(tiles)
        if self.backend.on_gpu and (spare := padded_count(count, limit) - count):
            tiles = np.pad(tiles, ((0, spare), (0, 0), (0, 0), (0, 0)))
        return self.backend.run(tiles)[:count]

    def _within_memory(self, attempt: Callable[[int], Floats]) -> Floats:
        while True:
            size = self._batch_size
            try:
                with suppress(DeviceMemoryError):  # A backend empties its caches on failing, which may be enough.
                    return attempt(size)
                return attempt(size)
            except DeviceMemoryError:
                if size == 1:
                    raise DeviceMemoryError(_NO_ROOM) from None
                self._batch_size = size // 2
                logger.info("Out of GPU memory; going on with batches of %d", size // 2)
