"""Runs photos on this machine's cores.

Each thread takes a photo through all stages, so one photo is read while another is in the network and a third is
written. On a GPU the threads meet in the backend's batches. Where they would queue for the GIL, each has a process.
"""

from collections.abc import Generator, Sequence
from functools import partial

from defnet_deploy.backends.options import Options
from defnet_deploy.backends.protocol import describe
from defnet_deploy.errors import blaming_the_photo
from defnet_deploy.execution.executor import Answer, Item, Job, Work
from defnet_deploy.execution.processes import Processes
from defnet_deploy.execution.tuning import tune_for_many_photos
from defnet_deploy.hardware import available_cores
from defnet_deploy.imaging.decoding.limits import PixelBudget
from defnet_deploy.model.folder import Model
from defnet_deploy.parallel import bounded_map
from defnet_deploy.segmenter import Segmenter

# A photo holds the GIL for a twentieth of its time on a CPU, and a tenth where a GPU runs the network.
_CORES_PER_GIL_ON_CPU, _CORES_PER_GIL_ON_GPU = 8, 2
_PHOTOS_WORTH_A_PROCESS = 4


class Threads:
    def __init__(
        self,
        model: Model,
        options: Options,
        workers: int | None = None,
        cores: int | None = None,
        anatomy: Sequence[Model] = (),
    ) -> None:
        cores = cores or available_cores()
        tune_for_many_photos()
        self.segmenter = Segmenter(
            model, anatomy_models=anatomy, options=options, threads=max(1, cores // (workers or cores))
        )
        self._budget = PixelBudget(cores)
        backend = self.segmenter.backend
        self.workers = workers or self.segmenter.networks.workers(cores)
        self.needs_processes = (workers or cores) > (_CORES_PER_GIL_ON_GPU if backend.on_gpu else _CORES_PER_GIL_ON_CPU)
        self._processes = Processes(self.segmenter)

    def __str__(self) -> str:
        """The vessel network's backend, and that of any other which differs; each with the faster ones that it left."""
        (_, first), *others = self.segmenter.networks.choices.items()
        lines = [f"{describe(first.backend)}, workers: {self.workers}"]
        lines += (f"  not {name}: {reason}" for name, reason in first.passed_over.items())
        for kind, choice in others:
            if describe(choice.backend) != describe(first.backend):
                lines.append(f"  for {kind.name}: {describe(choice.backend)}")
                left = (name for name in choice.passed_over if name not in first.passed_over)
                lines += (f"    not {name}: {choice.passed_over[name]}" for name in left)
        return "\n".join(lines)

    def open(self, *, anatomy: bool) -> None:
        for kind in self.segmenter.models if anatomy else ():
            self.segmenter.networks.open(kind)

    def execute(self, job: Job[Answer], *, is_long: bool) -> Answer:
        """Does one photo's job. `is_long` says whether enough will follow to be worth starting a process."""
        with self._budget.one_photo(), blaming_the_photo():
            return self._processes.execute(job) if self.needs_processes and is_long else job(self.segmenter.pipeline)

    def run(self, work: Work[Item, Answer], items: Sequence[Item]) -> Generator[Answer, None, None]:
        execute = partial(self.execute, is_long=len(items) >= _PHOTOS_WORTH_A_PROCESS * self.workers)
        return bounded_map(lambda item: work(item, execute), items, self.workers, abort=self.close)

    def close(self) -> None:
        self._processes.close()
        self.segmenter.close()
