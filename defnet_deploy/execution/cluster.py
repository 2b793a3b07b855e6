"""Runs photos on Ray Data: one model per actor, over a shared file system."""

import logging
import pickle
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from defnet_deploy.backends.options import Options
from defnet_deploy.backends.runtimes import CPU
from defnet_deploy.errors import DefnetError
from defnet_deploy.execution.executor import Answer, Item, Work
from defnet_deploy.execution.ray_connection import connect
from defnet_deploy.execution.threads import Threads
from defnet_deploy.model.folder import Model
from defnet_deploy.model.model_set import ModelSet

_PHOTOS_PER_CORE_AND_BLOCK = 8
_MAX_CORES_PER_GPU = 16


class PhotoActor:
    def __init__(self, models: list[Model], options: Options, work: Work[Any, Any], cores: int) -> None:
        self._open = cache(lambda: Threads(models[0], options, cores=cores, anatomy=models[1:]))
        self._work = work

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[Any]]:
        """Errors travel as rows: raised, they would reach the user wrapped in Ray's tracebacks."""
        try:
            threads = self._open()
            answers = list(threads.run(self._work, [pickle.loads(item) for item in batch["item"]]))
            return {"reply": [pickle.dumps((str(threads), answers))]}
        except (DefnetError, OSError) as error:
            return {"reply": [pickle.dumps(DefnetError(str(error)))]}


def _why_not_open(models: list[Model], options: Options, anatomy: bool) -> str:
    """Runs on a worker, and is empty if all opens."""
    try:
        with closing(Threads(models[0], options, cores=1, anatomy=models[1:])) as threads:
            threads.open(anatomy=anatomy)
    except (DefnetError, OSError) as error:
        return str(error)
    return ""


class Cluster:
    """Rows are pickled, as Ray does with all that it sends: Arrow's strings cannot hold every file name."""

    def __init__(
        self, address: str, models: ModelSet, options: Options, actors: int | None, on_backend: Callable[[str], None]
    ) -> None:
        """`on_backend` hears once of each kind of backend that the actors have opened."""
        self._on_backend = cache(on_backend)
        self._ray = connect(address)
        self._address = address
        self._models = [replace(model, folder=model.folder.resolve()) for model in models.values()]
        self._options = replace(options, engine=options.engine and Path(options.engine).resolve())
        resources = self._ray.cluster_resources()
        cores, gpus = int(resources.get("CPU", 0)), int(resources.get("GPU", 0))
        self._gpus = int(gpus > 0 and options.backend != CPU.name)
        self._cores = max(1, min(self._cores_per_gpu(), _MAX_CORES_PER_GPU)) if self._gpus else 1
        self._actors = actors or max(1, gpus if self._gpus else cores)

    def _cores_per_gpu(self) -> int:
        nodes = (node["Resources"] for node in self._ray.nodes() if node["Alive"])
        return min(int(node.get("CPU", 0) // node["GPU"]) for node in nodes if node.get("GPU"))

    def __str__(self) -> str:
        return f"{self._options.backend} on Ray at {self._address}, actors: {self._actors}"

    def open(self, *, anatomy: bool) -> None:
        trial = self._ray.remote(num_gpus=self._gpus)(_why_not_open)
        with _as_our_errors():
            if reason := self._ray.get(trial.remote(self._models, self._options, anatomy)):
                raise DefnetError(reason)

    def run(self, work: Work[Item, Answer], items: Sequence[Item]) -> Generator[Answer, None, None]:
        if not items:
            return
        from ray import data

        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        data.DataContext.get_current().enable_progress_bars = False
        # Small blocks, since a block is what a dead worker loses and what the journal gains at once.
        block = max(1, min(len(items) // self._actors, _PHOTOS_PER_CORE_AND_BLOCK * self._cores))
        rows = [{"item": pickle.dumps(item)} for item in items]
        results = data.from_items(rows, override_num_blocks=len(items) // block).map_batches(
            PhotoActor,
            fn_constructor_args=(self._models, self._options, work, self._cores),
            compute=data.ActorPoolStrategy(min_size=1, initial_size=self._actors, max_size=self._actors),
            batch_size=block,  # Ray demands a number wherever a GPU is asked for.
            num_cpus=self._cores,
            num_gpus=self._gpus,
        )
        with _as_our_errors():
            for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
                for reply in map(pickle.loads, batch["reply"]):
                    if isinstance(reply, DefnetError):
                        raise reply
                    backend, answers = reply
                    self._on_backend(backend)
                    yield from answers

    def close(self) -> None:
        self._ray.shutdown()


@contextmanager
def _as_our_errors() -> Iterator[None]:
    from ray.exceptions import RayError

    try:
        yield
    except RayError as error:
        raise DefnetError(f"Ray failed: {str(error).strip().splitlines()[-1]}") from None
