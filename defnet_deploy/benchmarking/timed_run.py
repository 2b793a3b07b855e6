"""The real `defnet segment` in a fresh process, watched from outside."""

import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle, islice, pairwise
from pathlib import Path
from typing import NamedTuple

from defnet_deploy.benchmarking.usage import Usage, usage_of
from defnet_deploy.errors import DefnetError
from defnet_deploy.results.naming import JOURNAL_FOLDER
from defnet_deploy.results.shards import Shard

DEFNET = (sys.executable, "-m", "defnet_deploy")
_SECONDS_PER_SAMPLE = 0.02
_STEADY = (0.25, 0.875)  # of the photos: before, workers start and kernels are planned; after, workers run dry


@dataclass(frozen=True)
class Steady:
    """The middle of a run. The times are of the processor, for each photo."""

    photos_per_second: float
    parent_ms: float | None
    workers_ms: float | None


@dataclass(frozen=True)
class Timed:
    seconds: float
    first_mask_seconds: float
    peak_memory_mb: float | None
    steady: Steady | None
    """None if the run was too short to have a middle."""


class _Sample(NamedTuple):
    seconds: float
    photos: int
    usage: Usage | None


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


def time_segment(inputs: Path, out: Path, *options: object, program: Sequence[object] = DEFNET) -> Timed:
    command = [str(word) for word in (*program, "segment", inputs, "-o", out, *options)]
    journal, samples = _LineCount(out / JOURNAL_FOLDER / f"{Shard().name}.jsonl"), list[_Sample]()
    started, message = time.perf_counter(), None
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
        while message is None:
            with suppress(subprocess.TimeoutExpired):
                message = run.communicate(timeout=_SECONDS_PER_SAMPLE)[1]
            usage = usage_of(run.pid) if message is None else None
            samples.append(_Sample(time.perf_counter() - started, journal.count(), usage))
    if run.returncode not in (0, 1) or "Traceback" in message:
        raise DefnetError(f"the timed run failed: {message.strip()}")
    first_mask = next((sample for sample in samples if sample.photos), samples[-1]).seconds
    memory = max((sample.usage.memory_mb for sample in samples if sample.usage), default=None)
    return Timed(samples[-1].seconds, first_mask, memory, _steady(samples))


def _steady(samples: list[_Sample]) -> Steady | None:
    lowest, highest = (share * samples[-1].photos for share in _STEADY)
    # Those just after a photo has finished, so that a slow run counts whole photos.
    middle = [
        now for before, now in pairwise(samples) if before.photos < now.photos and lowest <= now.photos <= highest
    ]
    if len(middle) < 2:
        return None
    first, last = middle[0], middle[-1]
    photos = last.photos - first.photos
    rate = photos / (last.seconds - first.seconds)
    if not (first.usage and last.usage):
        return Steady(rate, None, None)
    parent = last.usage.parent_seconds - first.usage.parent_seconds
    workers = last.usage.workers_seconds - first.usage.workers_seconds
    return Steady(rate, 1000 * parent / photos, 1000 * workers / photos)


class _LineCount:
    """The lines of a file that grows, and may not exist yet."""

    def __init__(self, path: Path) -> None:
        self._path, self._bytes, self._lines = path, 0, 0

    def count(self) -> int:
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self._bytes)
            self._lines += file.read().count(b"\n")
            self._bytes = file.tell()
        return self._lines
