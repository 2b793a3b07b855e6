"""From files to masks on 20 HRF and 28 CHASE_DB1 photos, start-up included, against other tools on the same cores.

A peer is a shell command with {input} and {output}. It is started once per core, with {part} counting from 0 to
{parts} - 1, and should take that share of the photos on one thread. Run this on an idle machine.
"""

import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from operator import attrgetter
from pathlib import Path

import msgspec
from common import argument_parser, record
from msgspec.structs import replace

from defnet_deploy.benchmarking.timed_run import gather, time_segment
from defnet_deploy.hardware import available_cores
from defnet_deploy.model.folder import BUNDLED_FOLDER
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.records import FileState

CPU = ("--model", BUNDLED_FOLDER, "--backend", "cpu")
OURS = {"defnet": (), "int8": ("--precision", "int8"), "accurate": ("--model", "accurate")}


def seconds_for(*commands):
    started = time.perf_counter()
    processes = [subprocess.Popen(command, shell=True, stdout=subprocess.DEVNULL) for command in commands]
    if any([process.wait() for process in processes]):  # noqa: C419 (all must end)
        sys.exit(f"failed: {commands[0]}")
    return time.perf_counter() - started


def time_peer(template, inputs, output):
    cores, paths = available_cores(), {"input": shlex.quote(str(inputs)), "output": shlex.quote(str(output))}
    return seconds_for(*(template.format(**paths, part=part, parts=cores) for part in range(cores)))


def median_run(inputs, output, *options):
    runs = []
    for _ in range(3):
        shutil.rmtree(output, ignore_errors=True)
        runs.append(time_segment(inputs, output, *CPU, *options))
    seconds, first_mask = (statistics.median(map(attrgetter(name), runs)) for name in ("seconds", "first_mask_seconds"))
    return seconds, runs[-1].peak_memory_mb, first_mask


def resume_100k(template, scratch, *options):
    """Empty stand-ins, recorded as finished: a resumed photo is never opened."""
    inputs, results = scratch / "100k", ResultsFolder(scratch / "100k-out")
    time_segment(gather([template], 1, inputs), results.path, *CPU, *options)
    (first,) = results.journal.read().values()
    with (results.path / "journal" / "1-of-2.jsonl").open("wb") as journal:
        for name in (f"{index}.jpg" for index in range(100_000 - 1)):
            (inputs / name).touch()
            (path := results.path / "masks" / f"{name}.png").touch()
            files = {"mask": replace(first.files["mask"], size=0, modified_ns=path.stat().st_mtime_ns)}
            done = replace(first, image=name, stem=name, digest=name, state=FileState.of(inputs / name), files=files)
            journal.write(msgspec.json.encode(done) + b"\n")
    time_segment(inputs, results.path, *CPU)
    timed = time_segment(inputs, results.path, *CPU)
    report = seconds_for(shlex.join([sys.executable, "-m", "defnet_deploy", "report", str(results.path)]))
    return {"seconds": timed.seconds, "peak_memory_mb": timed.peak_memory_mb, "report_seconds": report}


def time_monai(setting, inputs, output):
    script = shlex.join([sys.executable, str(Path(__file__).with_name("monai_peer.py")), setting])
    return time_peer(script + " {input} {output} {part} {parts}", inputs, output)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--peer", nargs=2, action="append", default=[], metavar=("NAME", "COMMAND"))
    parser.add_argument("--monai", action="store_true", help="also time MONAI; at the paper's stride on every fourth")
    options = parser.parse_args()
    large = sorted((options.data / "HRF" / "images").iterdir())[:20]
    photos = large + sorted((options.data / "CHASE_DB1").glob("*.jpg"))

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        inputs = gather(photos, len(photos), scratch / "photos")
        runs = {name: median_run(inputs, scratch / name, *choice) for name, choice in OURS.items()}
        seconds, memory, first_mask = runs["defnet"]
        rates = {name: len(photos) / run[0] for name, run in runs.items()}
        rates |= {peer: len(photos) / time_peer(command, inputs, scratch / peer) for peer, command in options.peer}
        if options.monai:
            rates["monai, best"] = len(photos) / time_monai("best", inputs, scratch / "monai")
            some = gather(photos[::4], len(photos) // 4, scratch / "some")
            rates["monai, paper"] = len(photos) // 4 / time_monai("paper", some, scratch / "monai")
        figures = {
            "photos_per_second": rates,
            "faster_by": {
                name: {peer: rates[name] / rates[peer] for peer in rates if peer not in OURS} for name in OURS
            },
            "peak_memory_mb": memory,
        }

        tenfold = time_segment(gather(photos, 10 * len(photos), scratch / "tenfold"), scratch / "o10", *CPU)
        helping = shlex.join([sys.executable, "-m", "defnet_deploy", "--help"])
        figures |= {
            "first_mask_seconds": first_mask,
            "help_seconds": statistics.median(seconds_for(helping) for _ in range(5)),
            "ten_times_the_photos": {"time_ratio": tenfold.seconds / seconds, "peak_memory_mb": tenfold.peak_memory_mb},
            "time_ratio_with_measure": median_run(inputs, scratch / "measured", "--measure")[0] / seconds,
            "time_ratio_with_flips": time_segment(inputs, scratch / "flips", *CPU, "--flips").seconds / seconds,
            "resuming_100k": resume_100k(photos[-1], scratch / "plain"),
            "resuming_100k_measured": resume_100k(photos[-1], scratch / "with measure", "--measure"),
        }
    record("throughput", figures)


if __name__ == "__main__":
    main()
