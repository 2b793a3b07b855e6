"""The one assembly of inference: a canvas goes through a backend, tiled, batched, and within the device's memory."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.backends.answers import answer
from defnet_deploy.backends.batching import Batcher, RunBatch, joined, padded_count, stacked
from defnet_deploy.backends.options import Options
from defnet_deploy.backends.protocol import Backend, LevelsBackend, Stitcher, Tiles, refuse_nan
from defnet_deploy.errors import DefnetError, DeviceMemoryError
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
        self._batcher = Batcher(self._in_batches, backend.batch_limit, backend.lanes) if backend.on_gpu else None
        self._stitcher = backend if isinstance(backend, Stitcher) else None
        self._levels_of = backend.levels if isinstance(backend, LevelsBackend) else None
        self._lock = threading.RLock()
        self._callers = 0
        self._refusal = ""
        self._is_released = False
        watch_forks(self)

    def __call__(self, canvas: Frame) -> Floats:
        """Probabilities of shape (outputs, H, W), which are 0 outside the retina."""
        return self.probabilities(canvas.inputs, canvas.answered)

    def probabilities(self, pixels: Pixels, inside: Mask) -> Floats:
        return answer(self._exact, pixels, inside, flips=self._flips)

    def levels(self, whole: Pixels) -> Pixels:
        """The answer (outputs, H, W) to a padded canvas, in 8 bits."""
        if not self._levels_of or len(self._tiling.grid(whole)) > 1:
            return to_levels(self._exact(whole))
        with self._in_use():
            return self._batched(self._levels_of, whole[None]).squeeze(axis=0)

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
        refuse_nan(probabilities.max(), self.backend)
        return probabilities

    def _stitched(self, whole: Pixels) -> Floats:
        grid = self._tiling.grid(whole)
        if len(grid) > 1 and (stitcher := self._stitcher):
            return self._within_memory(lambda size: stitcher.stitch(whole, grid, size, self._require_open))
        return stitch(whole, grid, partial(self._batched, self._probabilities_of))

    def _batched(self, run: RunBatch, tiles: Pixels) -> Floats | Pixels:
        """On a GPU, together with other callers' tiles."""
        return self._batcher(run, tiles) if self._batcher else self._in_batches(run, tiles)

    def _in_batches(self, run: RunBatch, tiles: Tiles) -> Floats | Pixels:
        def attempt(limit: int) -> Floats | Pixels:
            answers = []
            for start in range(0, len(tiles), limit):
                self._require_open()
                batch = tiles[start : start + limit]
                answers.append(run(batch, padded_count(len(batch), limit) if self.backend.on_gpu else len(batch)))
            return joined(answers)

        return self._within_memory(attempt)

    def _probabilities_of(self, tiles: Tiles, batch_size: int) -> Floats:
        return self.backend.run(stacked(tiles, batch_size))[: len(tiles)]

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
