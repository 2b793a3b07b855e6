"""The `cuda` backend through ONNX Runtime's real CUDA provider. Its libraries are stand-ins, so no kernel runs."""

from contextlib import closing

import numpy as np
import pytest
from stand_ins import Variables, environment
from support import defnet, refusal

from defnet_deploy import DefnetError, Options
from defnet_deploy.backends.onnx_sessions import session_options
from defnet_deploy.backends.selection import create_backend
from defnet_deploy.errors import DeviceMemoryError
from defnet_deploy.model.folder import SAMPLE_PHOTO, load_model
from defnet_deploy.model.precisions import PRECISIONS

ILLEGAL_ADDRESS = 700


def cuda(**options):
    return closing(create_backend(load_model(), Options(backend="cuda", **options)))


def tiles(count=1, height=64, width=64):
    return np.zeros((count, 3, height, width), np.uint8)


@pytest.mark.stand_in
def test_fp16_takes_tensor_cores_and_fp32_none():
    cudnn = Variables("libcudnn.so.9")
    for precision, used, unused in (("fp16", "tensor_core", "plain"), ("fp32", "plain", "tensor_core")):
        cudnn.tensor_core_plans = cudnn.plain_plans = 0
        with cuda(precision=precision) as backend:
            assert backend.run(tiles()).shape == (1, 1, 64, 64)
        assert getattr(cudnn, f"{used}_plans") > 30
        assert getattr(cudnn, f"{unused}_plans") == 0


@pytest.mark.stand_in
def test_all_that_touches_pixels_is_placed_on_the_gpu(monkeypatch):
    """Only the arithmetic on shapes may stay on the CPU."""
    import onnx

    def recording():
        options = session_options()
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        return options

    monkeypatch.setattr("defnet_deploy.backends.onnx_cuda.session_options", recording)
    for precision in ("fp16", "fp32"):
        with cuda(precision=precision) as backend:
            parts = backend._sessions[0].get_provider_graph_assignment_info()
            assert any("CUDA" in part.ep_name for part in parts)
            on_cpu = {node.name for part in parts if "CUDA" not in part.ep_name for node in part.get_nodes()}
        graph = onnx.shape_inference.infer_shapes(onnx.load(load_model().graph_path(PRECISIONS[precision]))).graph
        types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
        assert {types[node.output[0]] for node in graph.node if node.name in on_cpu} <= {onnx.TensorProto.INT64}


@pytest.mark.stand_in
def test_no_shape_is_planned_twice():
    cudnn = Variables("libcudnn.so.9")
    shapes = [(count, height, 64) for count in (1, 2, 4) for height in (64, 96, 128, 160)]
    with cuda() as backend:
        planned = []
        for _ in range(2):
            for shape in shapes:
                backend.run(tiles(*shape))
            planned.append(cudnn.tensor_core_plans)
    assert planned[0] == planned[1] > 0


@pytest.mark.stand_in
def test_faults_while_running_have_plain_causes():
    runtime = Variables("libcudart.so.13")
    with cuda() as backend:
        runtime.capacity = runtime.device_bytes + 2**24
        with pytest.raises(DeviceMemoryError):
            backend.run(tiles(4, 896, 896))
        runtime.synchronise_error = ILLEGAL_ADDRESS
        with pytest.raises(DefnetError, match=r"GPU: CUDA failure 700: an illegal memory access was encountered$"):
            backend.run(tiles())
        runtime.synchronise_error = 0
    assert runtime.device_bytes == 0


@pytest.mark.stand_in
def test_with_no_room_for_a_second_session_the_first_serves():
    runtime = Variables("libcudart.so.13")
    with cuda() as backend:
        for count in range(9, 1, -1):
            backend.run(tiles(count))
        runtime.capacity = runtime.device_bytes
        assert backend.run(tiles(1)).shape == (1, 1, 64, 64)


def test_missing_cudnn_is_named():
    assert "cuDNN 9 is missing" in refusal("segment", SAMPLE_PHOTO, "--backend", "cuda", env=environment(cudnn=False))


def test_kernels_that_do_nothing_never_see_a_photo():
    output = defnet("segment", SAMPLE_PHOTO, env=environment())
    assert "Backend: cpu FP32" in output
    assert "not cuda: its answer to the probe tile is off" in output
