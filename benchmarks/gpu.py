"""Prove a CUDA machine: the GPU tests, the parity check and the timings, within 8 minutes, written as JSON.

Needs the train extra and pytest. Backends whose packages are missing are reported as not run.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import safetensors.torch
import torch
from common import ROOT

from defnet_deploy.backends.options import Options
from defnet_deploy.backends.pytorch import open_torch
from defnet_deploy.benchmarking.machine import describe_machine, timings
from defnet_deploy.hardware import has_gpu
from defnet_deploy.model.folder import BUNDLED_FOLDER, WEIGHTS_FILE, Model, load_model
from defnet_deploy.network.defnet import DEFNet
from defnet_deploy.network.weights import snapshot
from defnet_deploy.settings import read_toml
from defnet_deploy.training.recipe import Recipe

BUDGET_SECONDS = 460
STEPS = ("paper_width", "engine", "verify", "bench", "tests")


def paper_width(scratch, patches):
    """The fast path against eager FP32 with PyTorch's defaults, host to host. Random weights take the same time."""
    architecture = read_toml(ROOT / "train" / "paper.toml", Recipe).architecture
    network = DEFNet(architecture).eval()
    safetensors.torch.save_file(snapshot(network.state_dict()), scratch / WEIGHTS_FILE)
    model = Model(scratch, msgspec.structs.replace(load_model(BUNDLED_FOLDER).description, architecture=architecture))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tiles = np.random.default_rng(0).integers(0, 256, (patches, 1, 64, 64), np.uint8)
    network.to(device)
    with torch.inference_mode(), closing(open_torch(model, Options(tile=64, batch_size=patches))) as backend:
        eager = timings(lambda: network(torch.tensor(tiles, device=device).float()).sigmoid().cpu(), 1)
        fast = timings(lambda: backend.run(tiles), 1)
    eager_ms, fast_ms = (1000 * float(np.median(times)) for times in (eager, fast))
    return {"patches": patches, "eager_fp32_ms": eager_ms, f"torch_{backend.precision.name}_ms": fast_ms}


def run_step(arguments, deadline, figures):
    started = time.monotonic()
    command = [sys.executable, *map(str, arguments)]
    try:
        status = subprocess.run(command, timeout=max(1, deadline - started)).returncode
    except subprocess.TimeoutExpired:
        status = "out of time"
    outcome = {"status": status, "seconds": round(time.monotonic() - started, 1)}
    return outcome | ({"figures": json.loads(figures.read_text())} if figures.exists() else {})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="*", type=Path, help="default: the bundled sample photo")
    parser.add_argument("--json", type=Path, default=Path("gpu.json"))
    parser.add_argument("--rehearse", action="store_true", help="go through the steps briefly, even without a GPU")
    parser.add_argument("--only", nargs="+", choices=STEPS, help="repeat these steps, and keep the others' figures")
    parser.add_argument("--paper-width", type=int, metavar="PATCHES", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.paper_width:  # That step's own process: a crash in it must not take the report along.
        options.json.write_text(json.dumps(paper_width(options.json.parent, options.paper_width)))
        return
    if not (has_gpu() or options.rehearse):
        sys.exit("No NVIDIA GPU with a working driver was found.")

    deadline = time.monotonic() + BUDGET_SECONDS
    report = json.loads(options.json.read_text()) if options.only and options.json.exists() else {}
    report |= {"machine": describe_machine(), "rehearsal": options.rehearse}
    options.json.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        scratch, given = Path(name), (*options.photos, "--model", BUNDLED_FOLDER)
        amount = ("--photos", 4, "--seconds", 0) if options.rehearse else ("--photos", 1000, "--seconds", 0.5)
        patches = 1 if options.rehearse else 256
        steps = {
            "paper_width": (__file__, "--paper-width", patches, "--json", scratch / "paper_width.json"),
            "engine": ("-m", "defnet_deploy", "export", BUNDLED_FOLDER, "--fp16"),
            "verify": ("-m", "defnet_deploy", "verify", *given, "--photos", 4, "--json", scratch / "verify.json"),
            "bench": ("-m", "defnet_deploy", "bench", *given, *amount, "--json", scratch / "bench.json"),
            "tests": ("-m", "pytest", "-q", "-m", "gpu", ROOT / "tests" / "test_backends.py"),
        }
        steps = {step: steps[step] for step in options.only or steps}
        for step, arguments in steps.items():
            report[step] = run_step(arguments, deadline, scratch / f"{step}.json")
            options.json.write_text(json.dumps(report, indent=2) + "\n")
    failed = [step for step in steps if report[step]["status"] != 0]
    print(f"Wrote {options.json}")
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
