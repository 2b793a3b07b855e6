"""Train, export, verify and segment, in a row and on real photos."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest
from stand_ins import environment
from support import LABEL, PHOTO, defnet, read_mask, rows

from defnet_deploy.evaluation.metrics import dice
from defnet_deploy.hardware import has_gpu

# On a slow machine, a minute's model is so far behind the bundled one that it is passed over unless it is named.
MODEL = "defnet-model"


def segmented(backend, **how):
    defnet("segment", PHOTO, "-o", backend, "--model", MODEL, "--backend", backend, "--measure", **how)
    row = rows(backend)[PHOTO.name]
    return read_mask(f"{backend}/{row['mask']}"), row


def test_a_minutes_training_gives_a_model_that_measures_on_the_cpu_and_through_pycuda(data, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    pytest.importorskip("tensorrt_rtx")
    from stand_ins.engine import PRELUDE

    gpu = {} if has_gpu() and find_spec("pycuda") else {"env": environment(cudnn=False), "prelude": PRELUDE}
    output = defnet("train", data / "CHASE_DB1", "--minutes", 1, **gpu)
    assert ("leaving the GPU unused: this PyTorch has no CUDA support" in output) == bool(gpu)
    assert defnet("export", MODEL, "--fp16", **gpu).count("Engine: ") == 3

    defnet("verify", PHOTO, "--model", MODEL, "--precision", "fp16", "--json", "verify.json", **gpu)
    report = json.loads(Path("verify.json").read_text())
    for model in (report, report["anatomy"]["arteries"], report["anatomy"]["landmarks"]):
        assert [row["passed"] for row in model["backends"] if row["backend"] == "tensorrt"] == [True]

    (cpu_mask, cpu_row), (gpu_mask, gpu_row) = segmented("cpu"), segmented("tensorrt", **gpu)
    assert dice(cpu_mask, read_mask(LABEL)) >= 0.6
    assert dice(gpu_mask, cpu_mask) >= 0.998
    for column in ("disc_x", "disc_diameter", "artery_density"):
        assert float(gpu_row[column]) == pytest.approx(float(cpu_row[column]), rel=0.02)
