"""The host's work on 8-megapixel JPEGs, which bounds a GPU; and whole commands, against another release.

The host's work is processor time for each photo, with the network replayed. --against names the Python of another
installation, and the two take turns. Run this on an idle Linux machine.
"""

import statistics
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from common import argument_parser, record

from defnet_deploy.backends.options import Options
from defnet_deploy.benchmarking.ceiling import measure_ceiling
from defnet_deploy.benchmarking.throughput import measure_throughput
from defnet_deploy.benchmarking.timed_run import gather, time_segment
from defnet_deploy.model.folder import load_model

BUNDLED = "--model", "bundled"
RUNS = {"plain": (), "measure": ("--measure",)}
REPLAYED_PHOTOS, FOLDER_PHOTOS = {"plain": 240, "measure": 96}, 48


def medians(rounds):
    return {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}


def host_work(photos, run, other):
    def timed(python):
        ceiling = measure_ceiling(photos, REPLAYED_PHOTOS[run], *BUNDLED, *RUNS[run], python=python)
        return asdict(ceiling) | {"host_ms": ceiling.parent_ms + ceiling.workers_ms}

    ours = timed(sys.executable)
    if not other:
        return ours
    theirs = timed(other)
    shares = {f"{part}_share_of_other": ours[f"{part}_ms"] / theirs[f"{part}_ms"] for part in ("host", "parent")}
    return ours | {f"other_{name}": value for name, value in theirs.items()} | shares


def times_as_fast(photos, run, other):
    """From files to masks on the CPU, start-up included."""

    def seconds(python):
        with tempfile.TemporaryDirectory() as scratch:
            inputs, program = gather(photos, FOLDER_PHOTOS, Path(scratch, "in")), (python, "-P", "-m", "defnet_deploy")
            options = *BUNDLED, "--backend", "cpu", *RUNS[run]
            return time_segment(inputs, Path(scratch, "out"), *options, program=program).seconds

    return seconds(other) / seconds(sys.executable)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--against", metavar="PYTHON")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of so many")
    options = parser.parse_args()
    other, rounds = options.against, range(options.rounds)
    small, large = (sorted(options.data.glob(pattern))[:16] for pattern in ("RIDB/*.[jJ]*", "HRF/images/*"))

    figures = {
        "stage_ms": measure_throughput(load_model("bundled"), Options(backend="cpu"), large, len(large)).stage_ms,
        "host": {run: medians([host_work(large, run, other) for _ in rounds]) for run in RUNS},
    }
    if other:
        figures["times_as_fast"] = {
            f"{size}, {run}": statistics.median(times_as_fast(photos, run, other) for _ in rounds)
            for size, photos in (("small", small), ("large", large))
            for run in RUNS
        }
    record("pipeline", figures, keep_others=False)


if __name__ == "__main__":
    main()
