"""Prove a CUDA machine: speed first, then parity, anatomy, the GPU tests, the service, INT8 and training.

It runs from a bare copy of the source, given the packages of the train and serve extras, and pytest. Each
step takes the best backend that is installed, and says which. The JSON is written after every step.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

OUT_OF_TIME = "out of time"


def use_this_copy():
    """Here and in every process that follows, whether or not defnet is installed."""
    root = str(Path(__file__).resolve().parent.parent)
    sys.path.insert(1, root)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (root, os.environ.get("PYTHONPATH"))))


def run_step(name, arguments, seconds):
    """In a process of its own, so that a crash or a hang costs only that step."""
    started = time.monotonic()
    if seconds <= 0:
        return {"status": OUT_OF_TIME, "seconds": 0}
    print(f"\n== {name}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, Path(__file__).with_name("gpu_steps.py"), name, scratch, *arguments]
        with subprocess.Popen(command, start_new_session=True) as step:
            try:
                status = step.wait(seconds)
            except subprocess.TimeoutExpired:
                status = OUT_OF_TIME
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(step.pid, signal.SIGKILL)  # Its own children would keep the GPU.
        outcome, figures = {"status": status, "seconds": round(time.monotonic() - started, 1)}, Path(scratch, "figures")
        return outcome | ({"figures": json.loads(figures.read_text())} if figures.exists() else {})


def main():
    started = time.monotonic()
    use_this_copy()
    from gpu_steps import STEPS

    from defnet_deploy.benchmarking.machine import describe_machine
    from defnet_deploy.cli.terminal import expect_json
    from defnet_deploy.errors import DefnetError
    from defnet_deploy.hardware import has_gpu

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="*", help="photos, or folders of them; default: the bundled sample photo")
    parser.add_argument("--json", type=Path, default=Path("gpu.json"))
    parser.add_argument("--minutes", type=float, default=20, help="for all steps together; each has a limit too")
    parser.add_argument("--rehearse", action="store_true", help="go through the steps briefly, even without a GPU")
    parser.add_argument(
        "--only", nargs="+", action="extend", choices=STEPS, help="repeat these steps, and keep the others' figures"
    )
    options = parser.parse_args()
    if missing := [path for path in options.photos if not os.path.exists(path)]:
        parser.error(f"{missing[0]} does not exist")
    try:
        expect_json(options.json)
        report = {**json.loads(options.json.read_text())} if options.only and options.json.exists() else {}
    except (DefnetError, OSError, ValueError, TypeError) as error:
        parser.error(f"cannot use {options.json}: {error}")
    if not (has_gpu() or options.rehearse):
        sys.exit("No NVIDIA GPU with a working driver was found.")

    report |= {"machine": describe_machine(), "rehearsal": options.rehearse}
    options.json.parent.mkdir(parents=True, exist_ok=True)
    steps, arguments = options.only or STEPS, ["rehearsal" if options.rehearse else "proof", *options.photos]
    for step in steps:
        left = started + 60 * options.minutes - time.monotonic()
        report[step] = run_step(step, arguments, min(STEPS[step].most_seconds, left))
        options.json.write_text(json.dumps(report, indent=2) + "\n")
    print(f"\nWrote {options.json}")
    failed = [step for step in steps if report[step]["status"] != 0]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
    sys.exit(130)
