"""Runs photos on this machine's cores.

Each thread takes a photo through all stages, and the libraries release the GIL, so one photo is read while another is
in the network and a third is written. On a GPU the threads meet in the backend's batches.
"""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from itertools import islice
from typing import TypeVar

import cv2

from defnet_deploy.backends.options import Options
from defnet_deploy.backends.protocol import describe
from defnet_deploy.hardware import available_cores
from defnet_deploy.model.folder import Model
from defnet_deploy.results.folder import Destination
from defnet_deploy.results.records import Record
from defnet_deploy.screening.worker import Task, process
from defnet_deploy.segmenter import Segmenter

T = TypeVar("T")
R = TypeVar("R")

_MAX_WAITING_ON_GPU = 16


class Threads:
    def __init__(self, model: Model, options: Options, workers: int | None = None, cores: int | None = None) -> None:
        cores = cores or available_cores()
        cv2.setNumThreads(0)  # The photos already run in parallel.
        self.segmenter = Segmenter(model, options=options, threads=max(1, cores // (workers or cores)))
        backend = self.segmenter.backend
        # Threads that wait for a GPU use no core.
        self.workers = workers or cores + min(backend.lanes * backend.batch_limit, _MAX_WAITING_ON_GPU)

    def __str__(self) -> str:
        passed_over = (f"\n  not {name}: {reason}" for name, reason in self.segmenter.passed_over.items())
        return f"{describe(self.segmenter.backend)}, workers: {self.workers}" + "".join(passed_over)

    def run(self, tasks: list[Task], destination: Destination) -> Generator[Record, None, None]:
        def finish(task: Task) -> Record:
            return destination.folder.store(process(task, destination.run, self.segmenter), destination.shard)

        return _bounded_map(finish, tasks, self.workers)

    def close(self) -> None:
        self.segmenter.close()


def _bounded_map(function: Callable[[T], R], items: Iterable[T], workers: int) -> Generator[R, None, None]:
    """Results as they finish. Only a few items are queued, so memory does not grow with the folder."""
    items, pool = iter(items), ThreadPoolExecutor(workers)
    try:
        pending = {pool.submit(function, item) for item in islice(items, 2 * workers)}
        while pending:
            done, pending = wait(pending, return_when=FIRST_COMPLETED)
            pending |= {pool.submit(function, item) for item in islice(items, len(done))}
            yield from (future.result() for future in done)
    finally:
        pool.shutdown(cancel_futures=True)
