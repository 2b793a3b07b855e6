"""Train, export and segment, in a row and on real photos."""

from importlib.util import find_spec

import pytest
from stand_ins import environment
from support import LABEL, PHOTO, defnet, read_mask, rows

from defnet_deploy.evaluation.metrics import dice
from defnet_deploy.hardware import has_gpu


def segmented(backend, **how):
    assert "Model: defnet-model" in defnet("segment", PHOTO, "-o", backend, "--backend", backend, **how)
    return read_mask(f"{backend}/{rows(backend)[PHOTO.name]['mask']}")


def test_a_minutes_training_gives_a_model_that_runs_on_the_cpu_and_through_pycuda(data, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    pytest.importorskip("tensorrt_rtx")
    from stand_ins.engine import PRELUDE

    gpu = {} if has_gpu() and find_spec("pycuda") else {"env": environment(), "prelude": PRELUDE}
    output = defnet("train", data / "CHASE_DB1", "--minutes", 1, **gpu)
    assert ("leaving the GPU unused: this PyTorch has no CUDA support" in output) == bool(gpu)
    assert "Engine: " in defnet("export", "--fp16", **gpu)
    on_cpu = segmented("cpu")
    assert dice(on_cpu, read_mask(LABEL)) >= 0.6
    assert dice(segmented("tensorrt", **gpu), on_cpu) >= 0.998
