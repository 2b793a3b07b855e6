"""Runs photos on this machine's cores.

Each thread takes a photo through all stages, and the libraries release the GIL, so one photo is read while another is
in the network and a third is written. On a GPU the threads meet in the backend's batches.
"""

from collections.abc import Generator

import cv2

from defnet_deploy.backends.options import Options
from defnet_deploy.backends.protocol import describe
from defnet_deploy.hardware import available_cores
from defnet_deploy.imaging.limits import PixelBudget
from defnet_deploy.model.folder import Model
from defnet_deploy.parallel import bounded_map
from defnet_deploy.results.folder import Destination
from defnet_deploy.results.records import Record, Task
from defnet_deploy.screening.worker import process
from defnet_deploy.segmenter import Segmenter

_MAX_WAITING_ON_GPU = 16


class Threads:
    def __init__(self, model: Model, options: Options, workers: int | None = None, cores: int | None = None) -> None:
        cores = cores or available_cores()
        cv2.setNumThreads(0)  # The photos already run in parallel.
        self.segmenter = Segmenter(model, options=options, threads=max(1, cores // (workers or cores)))
        self._budget = PixelBudget(cores)
        backend = self.segmenter.backend
        # Threads that wait for a GPU use no core.
        self.workers = workers or cores + min(backend.lanes * backend.batch_limit, _MAX_WAITING_ON_GPU)

    def __str__(self) -> str:
        passed_over = (f"\n  not {name}: {reason}" for name, reason in self.segmenter.passed_over.items())
        return f"{describe(self.segmenter.backend)}, workers: {self.workers}" + "".join(passed_over)

    def run(self, tasks: list[Task], destination: Destination) -> Generator[Record, None, None]:
        def finish(task: Task) -> Record:
            with self._budget.one_photo():
                return destination.folder.store(task, process(task, destination, self.segmenter), destination.shard)

        return bounded_map(finish, tasks, self.workers, abort=self.close)

    def close(self) -> None:
        self.segmenter.close()
