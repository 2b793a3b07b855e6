"""The runner's buffers, streams and refusals, on a simulated device."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from defnet_deploy import DefnetError, Segmenter
from defnet_deploy.evaluation.parity import Reference, verify
from defnet_deploy.profile import Tolerances


def test_photos_share_batches_and_buffers_on_two_streams(simulated_gpu, clean):
    with Segmenter() as segmenter, ThreadPoolExecutor(9) as pool:
        assert segmenter.backend.name == "tensorrt"
        allocated = simulated_gpu.allocations
        for result in pool.map(segmenter.predict, [clean.canvas] * 9):
            np.testing.assert_allclose(result.canvas_probability, clean.canvas_probability, atol=1e-3)
        assert simulated_gpu.allocations == allocated
    sizes = {shape[0] for shape in simulated_gpu.batches}
    assert sizes <= {1, 2, 4}
    assert max(sizes) > 1
    assert simulated_gpu.most_busy == 2


@pytest.mark.parametrize(
    "call",
    [
        "deserialize_cuda_engine",
        "create_execution_context",
        "set_tensor_address",
        "set_input_shape",
        "execute_async_v3",
    ],
)
def test_every_failing_call_is_noticed(call, simulated_gpu):
    simulated_gpu.failing.add(call)
    with pytest.raises(DefnetError, match="could not"):
        Segmenter(backend="tensorrt")


@pytest.mark.parametrize("value", [0, np.nan])
def test_an_engine_with_blank_output_never_sees_a_photo(value, simulated_gpu):
    simulated_gpu.network = lambda tiles: np.full(tiles.shape, value)
    with pytest.raises(DefnetError, match="probe"):
        Segmenter(backend="tensorrt")
    with Segmenter() as segmenter:
        assert "probe" in segmenter.passed_over["tensorrt"]


def test_overflow_on_a_later_photo_stops_it(simulated_gpu, rgb):
    with Segmenter(backend="tensorrt") as segmenter:
        simulated_gpu.network = lambda tiles: np.full(tiles.shape, np.nan)
        with pytest.raises(DefnetError, match="NaN"):
            segmenter.segment(rgb)


def test_little_memory_gives_a_smaller_batch_and_none_a_remedy(simulated_gpu):
    simulated_gpu.capacity = 3 * 896**2 * 2
    with Segmenter(backend="tensorrt") as segmenter:
        assert (segmenter.backend.batch_limit, segmenter.backend.lanes) == (2, 1)
    simulated_gpu.capacity = 1000
    with pytest.raises(DefnetError, match=r"out of GPU memory.*--profile"):
        Segmenter(backend="tensorrt")


def test_an_engine_that_this_user_did_not_build_loads_only_by_name(simulated_gpu):
    simulated_gpu.engine.write_bytes(simulated_gpu.engine.read_bytes() + b" ")
    with pytest.raises(DefnetError, match="built no engine"):
        Segmenter(backend="tensorrt")
    with Segmenter(engine=simulated_gpu.engine) as segmenter:
        assert segmenter.backend.name == "tensorrt"


def test_a_stale_engine_is_never_run(simulated_gpu, monkeypatch):
    Path("old.engine").write_text(json.dumps({"name": "another graph", "max_shape": (4, 1, 1024, 1024)}))
    with pytest.raises(DefnetError, match="another graph"):
        Segmenter(engine="old.engine")
    monkeypatch.setattr("defnet_deploy.backends.tensorrt.library.gpu_name", lambda: "Another simulated GPU")
    with pytest.raises(DefnetError, match="built no engine"):
        Segmenter(backend="tensorrt")
    assert not simulated_gpu.batches


@pytest.mark.parametrize(("version", "message"), [("11.5.0", "built no engine"), ("10.3.0", "too old")])
def test_another_tensorrt_needs_its_own_engine(version, message, simulated_gpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", simulated_gpu.tensorrt(version))
    with pytest.raises(DefnetError, match=message):
        Segmenter(backend="tensorrt")


def test_a_forgotten_segmenter_frees_the_device(simulated_gpu, rgb):
    assert Segmenter(backend="tensorrt").segment(rgb).mask.any()
    assert not simulated_gpu.memory


def test_verification_fails_an_engine_that_does_not_load(simulated_gpu, segmenter, clean):
    simulated_gpu.failing.add("deserialize_cuda_engine")
    reference = Reference(segmenter.model, [clean.canvas], segmenter.tiling)
    verdicts = verify(reference, Tolerances(), reference.request)
    assert [verdict.backend for verdict in verdicts if verdict.passed is False] == ["tensorrt"]
