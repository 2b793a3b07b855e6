"""Fills a GPU's batches with tiles from whichever photos are waiting."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple, TypeAlias

import numpy as np

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.backends.protocol import Tiles

RunBatch: TypeAlias = Callable[[Tiles, int], Floats | Pixels]
"""Gives the answers to some tiles, from a batch of the given size."""


def padded_count(count: int, limit: int) -> int:
    """The limit, its half or its quarter: a GPU runtime plans its kernels anew for each shape, and keeps few plans."""
    return next(size for size in (limit // 4, limit // 2, limit) if size >= count)


def joined(parts: list[Floats]) -> Floats:
    """Concatenates them, but does not copy a single one."""
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def stacked(tiles: Tiles, size: int) -> Pixels:
    """A batch of that size, whose spare tiles are black. Tiles that already form one are not copied."""
    if isinstance(tiles, np.ndarray) and len(tiles) == size:
        return tiles
    if size == 1:
        return tiles[0][None]
    batch = np.zeros((size, *tiles[0].shape), np.uint8)
    np.stack(list(tiles), out=batch[: len(tiles)])
    return batch


class _Waiting(NamedTuple):
    run: RunBatch
    tiles: Pixels
    result: Future[Floats]

    def goes_with(self, other: "_Waiting") -> bool:
        return self.run == other.run and self.tiles.shape[1:] == other.tiles.shape[1:]


class Batcher:
    """No batch waits to be filled: tiles gather while the device is busy. Callers block, which bounds the queue."""

    def __init__(self, serve: Callable[[RunBatch, Tiles], Floats | Pixels], limit: int, lanes: int) -> None:
        """`serve` gets the tiles that have gathered, and the function that their callers asked for."""
        self._run, self._limit = serve, limit
        self._waiting: list[_Waiting] = []
        self._changed = threading.Condition()
        self._closed = False
        self._threads = [threading.Thread(target=self._serve, daemon=True) for _ in range(lanes)]
        for thread in self._threads:
            thread.start()

    def __call__(self, run: RunBatch, tiles: Pixels) -> Floats | Pixels:
        starts = range(0, len(tiles), self._limit)
        parts = [_Waiting(run, tiles[start : start + self._limit], Future()) for start in starts]
        with self._changed:
            self._waiting += parts
            self._changed.notify(len(parts))
        return joined([part.result.result() for part in parts])

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        if threading.current_thread() not in self._threads:  # The garbage collector may call from any thread.
            for thread in self._threads:
                thread.join()

    def _serve(self) -> None:
        while batch := self._next_batch():
            try:
                results = self._run(batch[0].run, [tile for part in batch for tile in part.tiles])
            except Exception as error:
                for part in batch:
                    part.result.set_exception(error)
                continue
            for part in batch:
                part.result.set_result(results[: len(part.tiles)])
                results = results[len(part.tiles) :]

    def _next_batch(self) -> list[_Waiting]:
        """The oldest tiles, and others of their shape while there is room."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            batch, left, room = [], [], self._limit
            for part in self._waiting:
                if len(part.tiles) <= room and part.goes_with(self._waiting[0]):
                    batch.append(part)
                    room -= len(part.tiles)
                else:
                    left.append(part)
            self._waiting = left
            return batch
