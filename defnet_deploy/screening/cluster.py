"""Runs photos on Ray Data: one model per actor, over a shared file system. Only the driver writes the journal."""

import logging
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import cache
from typing import Any

import msgspec

from defnet_deploy.errors import DefnetError
from defnet_deploy.screening.ray_connection import connect
from defnet_deploy.screening.records import Record, escape_path, unescape_path
from defnet_deploy.screening.threads import Inference, Threads
from defnet_deploy.screening.worker import Destination, Task

_PHOTOS_PER_CORE_AND_BLOCK = 8
_MAX_CORES_PER_GPU = 16


class PhotoActor:
    def __init__(self, inference: Inference, destination: Destination, cores: int) -> None:
        self._inference, self._destination, self._cores = inference, destination, cores
        self._threads: Threads | None = None

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[str]]:
        """Errors travel as rows: raised, they would reach the user wrapped in Ray's tracebacks."""
        tasks = [Task(unescape_path(image), stem) for image, stem in zip(batch["image"], batch["stem"], strict=True)]
        try:
            if not self._destination.scratch.is_dir():
                raise DefnetError(f"a Ray worker cannot see {self._destination.folder}; it must be on a shared disk")
            self._threads = self._threads or Threads(self._inference, cores=self._cores)
            records = [msgspec.json.encode(record).decode() for record in self._threads.run(tasks, self._destination)]
        except (DefnetError, OSError) as error:
            return {"record": [""], "backend": [""], "error": [escape_path(str(error))]}
        return {"record": records, "backend": [str(self._threads)] * len(records), "error": [""] * len(records)}


class Cluster:
    def __init__(
        self, address: str, inference: Inference, actors: int | None, on_backend: Callable[[str], None]
    ) -> None:
        """`on_backend` hears once of each kind of backend that the actors have opened."""
        self._on_backend = cache(on_backend)
        self._ray = connect(address)
        self._address = address
        model = replace(inference.model, folder=inference.model.folder.resolve())
        self._inference = replace(inference, model=model, engine=inference.engine and inference.engine.resolve())
        resources = self._ray.cluster_resources()
        cores, gpus = int(resources.get("CPU", 0)), int(resources.get("GPU", 0))
        self._gpus = int(gpus > 0 and inference.backend != "cpu")
        self._cores = max(1, min(self._cores_per_gpu(), _MAX_CORES_PER_GPU)) if self._gpus else 1
        self._actors = actors or max(1, gpus if self._gpus else cores)

    def _cores_per_gpu(self) -> int:
        nodes = (node["Resources"] for node in self._ray.nodes() if node["Alive"])
        return min(int(node.get("CPU", 0) // node["GPU"]) for node in nodes if node.get("GPU"))

    def __str__(self) -> str:
        return f"{self._inference.backend} on Ray at {self._address}, actors: {self._actors}"

    def run(self, tasks: list[Task], destination: Destination) -> Generator[Record, None, None]:
        if not tasks:
            return
        from ray import data
        from ray.exceptions import RayError

        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        data.DataContext.get_current().enable_progress_bars = False
        # Small blocks, since a block is what a dead worker loses and what the journal gains at once.
        blocks = max(min(len(tasks), self._actors), len(tasks) // (_PHOTOS_PER_CORE_AND_BLOCK * self._cores))
        items = [{"image": escape_path(task.image), "stem": task.stem} for task in tasks]
        results = data.from_items(items, override_num_blocks=blocks).map_batches(
            PhotoActor,
            fn_constructor_args=(self._inference, destination, self._cores),
            compute=data.ActorPoolStrategy(min_size=1, initial_size=self._actors, max_size=self._actors),
            batch_size=None,
            num_cpus=self._cores,
            num_gpus=self._gpus,
        )
        try:
            for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
                if error := batch["error"][0]:
                    raise DefnetError(unescape_path(error))
                self._on_backend(batch["backend"][0])
                yield from (msgspec.json.decode(record, type=Record) for record in batch["record"])
        except RayError as error:
            raise DefnetError(f"Ray failed: {str(error).strip().splitlines()[-1]}") from None

    def close(self) -> None:
        self._ray.shutdown()
