"""Speed from files on disk to masks on disk, measured on the real command in a fresh process."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from defnet_deploy.backends.options import Options
from defnet_deploy.backends.protocol import describe
from defnet_deploy.benchmarking.timed_run import Steady, gather, time_segment
from defnet_deploy.errors import DefnetError
from defnet_deploy.execution.threads import Threads
from defnet_deploy.model.folder import Model
from defnet_deploy.results.delivery import Task, deliver
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.records import Record
from defnet_deploy.results.shards import Shard
from defnet_deploy.screening.worker import Worker

_PHOTOS_FOR_STAGES = 12


@dataclass(frozen=True)
class Throughput:
    backend: str
    photos: int
    photos_per_second: float
    """Start-up included."""
    steady: Steady | None
    hours_per_100k: float
    """Start-up is counted once."""
    first_mask_seconds: float
    peak_memory_mb: float | None
    stage_ms: dict[str, float]


def measure_throughput(model: Model, options: Options, photos: Sequence[Path], count: int) -> Throughput:
    with tempfile.TemporaryDirectory() as scratch:
        inputs, results = gather(photos, count, Path(scratch, "photos")), ResultsFolder(Path(scratch, "out"))
        chosen = "--backend", options.backend, *(("--precision", options.precision) if options.precision else ())
        timed = time_segment(inputs, results.path, "--model", model.folder, *chosen)
        if not (done := [record for record in results.journal.read().values() if record.result]):
            raise DefnetError("none of the photos could be segmented")
        count = len(done)
        names = sorted(record.image for record in done)[:: max(1, count // _PHOTOS_FOR_STAGES)]
        with closing(Threads(model, options, cores=1)) as threads:
            stages = stage_times(threads, names, results)
            name = describe(threads.segmenter.backend)

    rate, first_mask = count / timed.seconds, timed.first_mask_seconds
    hours = (first_mask + 100_000 / (timed.steady.photos_per_second if timed.steady else rate)) / 3600
    return Throughput(name, count, rate, timed.steady, hours, first_mask, timed.peak_memory_mb, stages)


def stage_times(threads: Threads, images: Sequence[str], folder: ResultsFolder) -> dict[str, float]:
    """Mean milliseconds per photo, one photo at a time and warm."""
    totals: dict[str, float] = defaultdict(float)
    run, scratch, pipeline = folder.read_run(), folder.scratch(Shard()), threads.segmenter.pipeline
    scratch.mkdir(exist_ok=True)
    worker = Worker(run, folder.path, scratch)
    tasks = [Task(Record.unprocessed(image), f"timed/{image}") for image in images]
    worker(tasks[0], lambda job: job(pipeline))
    last = time.perf_counter()

    def lap(stage: str) -> None:
        nonlocal last
        now = time.perf_counter()
        totals[stage] += (now - last) * 1000 / len(images)
        last = now

    def timed(job: Any) -> Any:
        return job(pipeline, lap)

    for task in tasks:
        deliver(task, worker(task, timed), folder, lambda record: None)
        lap("write")
    return totals
