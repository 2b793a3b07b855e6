"""Speed from files on disk to masks on disk, measured on the real command in a fresh process."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from defnet_deploy.backends.options import Options
from defnet_deploy.backends.protocol import describe
from defnet_deploy.errors import DefnetError
from defnet_deploy.execution.threads import Threads
from defnet_deploy.model.folder import Model
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.making import Making
from defnet_deploy.results.plan import Task
from defnet_deploy.results.records import Record
from defnet_deploy.results.shards import Shard
from defnet_deploy.screening.worker import Worker

_PHOTOS_FOR_STAGES = 12


@dataclass(frozen=True)
class Timed:
    started: float
    seconds: float
    peak_memory_mb: float | None


@dataclass(frozen=True)
class Throughput:
    backend: str
    photos: int
    photos_per_second: float
    hours_per_100k: float
    """Start-up is counted once."""
    first_mask_seconds: float
    peak_memory_mb: float | None
    stage_ms: dict[str, float]


def time_segment(*arguments: object) -> Timed:
    """Run `defnet segment`. Peak memory is known on Linux only."""
    command = [sys.executable, "-m", "defnet_deploy", "segment", *map(str, arguments)]
    started, peak_kib = time.time(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as child:
        # getrusage would report this process's own peak, which a child inherits.
        while child.poll() is None:
            with suppress(OSError, IndexError):
                peak_kib = int(Path(f"/proc/{child.pid}/status").read_text().split("VmHWM:")[1].split()[0])
            time.sleep(0.01)
        seconds, message = time.time() - started, child.communicate()[1]
    if child.returncode not in (0, 1) or "Traceback" in message:
        raise DefnetError(f"the timed run failed: {message.strip()}")
    return Timed(started, seconds, peak_kib * 1024 / 1e6 or None)


def gather(photos: Sequence[Path], count: int, folder: Path) -> Path:
    """Fill a folder with `count` photos, repeating them as needed. They are links where the system allows."""
    folder.mkdir(parents=True)
    for index, photo in enumerate(islice(cycle(photos), count)):
        target = folder / f"{index:06}-{photo.name[-100:]}"
        if sys.platform == "win32":
            shutil.copyfile(photo, target)
        else:
            target.symlink_to(photo.resolve())
    return folder


def measure_throughput(model: Model, options: Options, photos: Sequence[Path], count: int) -> Throughput:
    with tempfile.TemporaryDirectory() as scratch:
        inputs, results = gather(photos, count, Path(scratch, "photos")), ResultsFolder(Path(scratch, "out"))
        chosen = "--backend", options.backend, *(("--precision", options.precision) if options.precision else ())
        timed = time_segment(inputs, "-o", results.path, "--model", model.folder, *chosen)
        if not (done := [record for record in results.journal.read().values() if record.result]):
            raise DefnetError("none of the photos could be segmented")
        count, first_mask = len(done), min(record.finished for record in done) - timed.started
        names = sorted(record.image for record in done)[:: max(1, count // _PHOTOS_FOR_STAGES)]
        with closing(Threads(model, options, cores=1)) as threads:
            stages = stage_times(threads, names, results)
            name = describe(threads.segmenter.backend)

    start_up = max(0, first_mask - sum(stages.values()) / 1000)
    hours = (start_up + (timed.seconds - start_up) / count * 100_000) / 3600
    return Throughput(name, count, count / timed.seconds, hours, first_mask, timed.peak_memory_mb, stages)


def stage_times(threads: Threads, images: Sequence[str], folder: ResultsFolder) -> dict[str, float]:
    """Mean milliseconds per photo, one photo at a time and warm."""
    totals: dict[str, float] = defaultdict(float)
    run, scratch, pipeline = folder.read_run(), folder.scratch(Shard()), threads.segmenter.pipeline
    scratch.mkdir(exist_ok=True)
    worker = Worker(run, folder.outputs, scratch)
    Making(Path(run.input, images[0]), run)(pipeline)
    last = time.perf_counter()

    def lap(stage: str) -> None:
        nonlocal last
        now = time.perf_counter()
        totals[stage] += (now - last) * 1000 / len(images)
        last = now

    def timed(making: Any) -> Any:
        return making(pipeline, lap)

    for image in images:
        folder.outputs.deliver(worker(Task(Record.unprocessed(image), f"timed/{image}"), timed), lambda record: None)
        lap("write")
    return totals
