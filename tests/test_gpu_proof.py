"""What will meet a GPU is rehearsed here without one, so that it cannot rot."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from stand_ins import environment
from support import ROOT, defnet, refusal

from defnet_deploy.hardware import has_gpu

# As on a machine that has PyTorch, and neither TensorRT, pytest-xdist nor an installed defnet.
BARE = """
import importlib.metadata as metadata, sys
sys.modules.update(tensorrt=None, tensorrt_rtx=None)
find = metadata.Distribution.from_name
metadata.Distribution.from_name = lambda name: find("absent" if name.startswith("defnet") else name)
"""
OLD_FOR_PYTORCH = """
import torch
torch.version.cuda, torch.cuda.is_available = "13.0", lambda: True
torch.cuda.get_arch_list = lambda: ["sm_80", "sm_90", "compute_120"]
"""


def rehearse(root, at_start, *options):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(at_start)
    command = sys.executable, root / "benchmarks" / "gpu.py", "--rehearse", *options
    settings = os.environ | {"PYTHONPATH": str(Path("site").resolve()), "PYTEST_ADDOPTS": "-p no:xdist"}
    done = subprocess.run(command, env=settings, capture_output=True, text=True)
    return done, json.loads(Path("gpu.json").read_text())


@pytest.mark.skipif(has_gpu(), reason="with a GPU, run benchmarks/gpu.py itself")
def test_every_step_runs_from_a_bare_copy():
    for folder in ("benchmarks", "defnet_deploy", "tests", "train"):
        shutil.copytree(ROOT / folder, Path("copy", folder), ignore=shutil.ignore_patterns("stored"))
    shutil.copy(ROOT / "pyproject.toml", "copy")
    done, report = rehearse(Path("copy").resolve(), BARE)
    assert done.returncode == 0, done.stdout + done.stderr
    assert str(ROOT) not in done.stdout
    figures = {name: step["figures"] for name, step in report.items() if name not in ("machine", "rehearsal")}
    assert list(figures)[:3] == ["engine", "speed", "speed_measured"]
    assert figures["speed_measured"]["photos"] == 2
    assert figures["verify"]["passed"]
    assert figures["training"]["validation_f1"] > 0.5
    assert figures["int8"]["backend"] == "cpu int8"
    assert figures["anatomy"]["arteries_dice"] == figures["serve"]["lowest_mask_dice"] == 1
    assert figures["tests"]["tests"] == figures["tests"]["skipped"] > 0


def test_the_report_outlives_a_crashing_step():
    crash = "import os, sys\nif sys.argv[1:2] == ['verify']: os.abort()"
    done, report = rehearse(ROOT, BARE + crash, "--only", "verify", "engine")
    assert done.stderr.endswith("Failed: verify\n")
    assert (report["verify"]["status"], report["engine"]["status"]) == (-signal.SIGABRT, 0)


def test_a_step_that_hangs_leaves_time_for_the_next():
    hang = "import sys, time\nif sys.argv[1:2] == ['verify']: time.sleep(600)\n"
    impatient = "import subprocess as s\nwait = s.Popen.wait\n"
    impatient += "s.Popen.wait = lambda self, timeout=None: wait(self, 0.1 if timeout == 90 else timeout)"
    _, report = rehearse(ROOT, BARE + hang + impatient, "--only", "verify", "engine")
    assert (report["verify"]["status"], report["engine"]["status"]) == ("out of time", 0)


def test_a_photo_is_never_replaced_by_the_report(photos):
    before = (photos / "a.jpg").read_bytes()
    command = sys.executable, ROOT / "benchmarks" / "gpu.py", "--rehearse", "--json", photos / "a.jpg"
    assert "not JSON" in subprocess.run(command, capture_output=True, text=True).stderr
    assert (photos / "a.jpg").read_bytes() == before


def test_every_gpu_test_passes_over_the_stand_ins_or_has_a_case_on_the_cpu():
    pytest.importorskip("tensorrt_rtx")
    files = [path for path in (ROOT / "tests").glob("test_*.py") if re.search(r"mark\.gpu", path.read_text())]
    assert all(f'"{path.name}"' in (ROOT / "benchmarks" / "gpu_steps.py").read_text() for path in files)
    command = sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", "-m", "gpu", *files
    done = subprocess.run(command, env=environment(cudnn=False), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    outcomes = re.findall(r"::(\w+)\[.*\] (PASSED|SKIPPED)", done.stdout)
    never_passed = {name for name, _ in outcomes} - {name for name, outcome in outcomes if outcome == "PASSED"}
    assert never_passed == {"test_resumed_steps_learn_what_plain_ones_do"}
    assert "cuDNN 9 is missing" in done.stdout


def test_a_gpu_that_is_too_old_for_pytorch_is_passed_over_with_the_cause():
    """A simulated GPU, which PyTorch calls available."""
    old = {"prelude": OLD_FOR_PYTORCH, "env": environment(cudnn=False, capability=75)}
    cause = "(sm_75) is too old for this PyTorch, which needs compute capability 8.0 or later"
    photo = ROOT / "examples" / "retina.jpg"
    output = defnet("segment", photo, **old)
    assert "Backend: cpu" in output
    assert f"not torch: Stand-in GPU {cause}" in output
    assert cause in refusal("segment", photo, "--backend", "torch", "--precision", "fp16", **old)
    assert cause in defnet("verify", "--precision", "fp32", status=1, **old)
    assert f"leaving the GPU unused: Stand-in GPU {cause}" in defnet("train", ".", status=2, **old)
