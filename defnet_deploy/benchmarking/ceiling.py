"""The host's ceiling: how many photos its cores could hand to a GPU that took no time."""

import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from defnet_deploy.benchmarking import replay
from defnet_deploy.benchmarking.timed_run import gather, time_segment
from defnet_deploy.hardware import available_cores

_WORKERS = 3  # the fewest that have processes of their own
_DISTINCT_PHOTOS = 8
_ROUNDS = 6  # The network runs in the first, which must be over before the run's steady part.


@dataclass(frozen=True)
class Ceiling:
    """The times are of the processor, for each photo."""

    parent_ms: float
    workers_ms: float
    photos_per_second: float
    """Of one command, whose parent can use little more than one core."""

    def cores_for(self, photos_per_second: float) -> float:
        return photos_per_second * (self.parent_ms + self.workers_ms) / 1000


def measure_ceiling(
    photos: Sequence[Path], count: int, *options: object, python: str = sys.executable
) -> Ceiling | None:
    """`options` are those of `defnet segment`. None where the system does not tell processor times."""
    distinct = photos[:: -(-len(photos) // _DISTINCT_PHOTOS)]
    count = max(count, _ROUNDS * max(len(distinct), _WORKERS))
    with tempfile.TemporaryDirectory() as scratch:
        inputs, out = gather(distinct, count, Path(scratch, "photos")), Path(scratch, "out")
        options = *options, "--backend", "cpu", "--workers", _WORKERS
        steady = time_segment(inputs, out, *options, program=(python, "-P", replay.__file__)).steady
    if not steady or steady.parent_ms is None or steady.workers_ms is None:
        return None
    slowest_ms = max(steady.parent_ms, (steady.parent_ms + steady.workers_ms) / available_cores())
    return Ceiling(steady.parent_ms, steady.workers_ms, 1000 / slowest_ms)
