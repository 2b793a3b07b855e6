"""The `cpu` and `cuda` backends."""

import io
import threading
from contextlib import redirect_stdout
from functools import cache, lru_cache
from typing import Any

import numpy as np
import onnxruntime as ort

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.backends.protocol import Request, is_out_of_memory
from defnet_deploy.errors import BackendError, BackendFault, DeviceMemoryError, FormatError
from defnet_deploy.extras import install_hint, require_extra
from defnet_deploy.hardware import gpu_name, processor_name
from defnet_deploy.model import GRAPH_AXES, GRAPH_INPUT, GRAPH_OUTPUT, Model, Precision

ort.disable_telemetry_events()

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_ONLY_FATAL = 4
_SHAPES_KEPT = 16


def _options(*, optimise: bool = True) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = _ONLY_FATAL
    options.intra_op_num_threads = 1
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def checked_graph(model: Model, precision: Precision) -> tuple[bytes, dict[str, str]]:
    """A model's graph and its metadata, once they are known to belong to its weights."""
    graph = model.read_graph(precision)
    try:
        metadata = ort.InferenceSession(graph, _options(optimise=False), [_CPU]).get_modelmeta().custom_metadata_map
    except Exception:  # ONNX Runtime's errors share no base class.
        raise FormatError(f"{model.graph_path(precision)} is damaged; run {model.export_command(precision)}") from None
    model.check_graph(metadata, precision)
    return graph, metadata


@cache
def _share_one_arena() -> None:
    memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg({}))


class CpuBackend:
    name = "cpu"
    lanes = 0

    def __init__(self, model: Model, request: Request) -> None:
        self.precision = request.precision or "fp32"
        self.device = processor_name()
        self.batch_limit = request.batch_limit(on_gpu=False)
        self._threads = request.threads
        self._graph, _ = checked_graph(model, self.precision)
        if self.precision == "fp16":
            require_extra("train", "simulating FP16 on the CPU")
            from defnet_deploy.backends.simulated_fp16 import with_fp16_rounding

            self._graph = with_fp16_rounding(self._graph)
            self.device += " (simulated FP16)"
        self._lock = threading.Lock()
        self._session_for = lru_cache(_SHAPES_KEPT)(self._open)
        _share_one_arena()

    def _open(self, shape: tuple[int, ...]) -> Any:
        # Only with fixed sizes does ONNX Runtime keep its blocked layout through the additions and products.
        options = _options(optimise=self.precision == "fp32")
        for axis, size in zip(GRAPH_AXES.values(), shape, strict=True):
            options.add_free_dimension_override_by_name(axis, size)
        options.intra_op_num_threads = self._threads
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return ort.InferenceSession(self._graph, options, [_CPU])

    def run(self, tiles: Pixels) -> Floats:
        with self._lock:
            session = self._session_for(tiles.shape)
        (probability,) = session.run([GRAPH_OUTPUT], {GRAPH_INPUT: np.ascontiguousarray(tiles[:, None])})
        return np.array(probability[:, 0], np.float32)

    def close(self) -> None:
        self._session_for.cache_clear()


def _gpu_error(error: Exception) -> BackendFault:
    return DeviceMemoryError() if is_out_of_memory(error) else BackendFault(f"ONNX Runtime failed on the GPU: {error}")


class CudaBackend:
    name = "cuda"
    lanes = 1

    def __init__(self, model: Model, request: Request) -> None:
        if not (gpu := gpu_name()):
            raise BackendError("no NVIDIA GPU with a working driver was found")
        if _CUDA not in ort.get_available_providers():
            raise BackendError(
                "this ONNX Runtime has no CUDA support; uninstall onnxruntime, reinstall onnxruntime-gpu"
            )
        self.precision = request.precision or "fp16"
        self.device = gpu
        self.batch_limit = request.batch_limit(on_gpu=True)
        graph, _ = checked_graph(model, self.precision)
        settings = {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
        with redirect_stdout(io.StringIO()):  # Both calls print their failures, and go on.
            ort.preload_dlls()
            try:
                self._session = ort.InferenceSession(graph, _options(), [(_CUDA, settings), _CPU])
            except Exception as error:
                raise _gpu_error(error) from None
        if _CUDA not in self._session.get_providers():
            raise BackendError(f"ONNX Runtime could not load CUDA or cuDNN; {install_hint('cuda')}")
        self._session.disable_fallback()

    def run(self, tiles: Pixels) -> Floats:
        binding = self._session.io_binding()
        pixels = np.ascontiguousarray(tiles[:, None])
        try:
            binding.bind_cpu_input(GRAPH_INPUT, pixels)
            binding.bind_output(GRAPH_OUTPUT, "cuda")
            self._session.run_with_iobinding(binding)
            (probability,) = binding.copy_outputs_to_cpu()
        except Exception as error:
            raise _gpu_error(error) from None
        return np.array(probability[:, 0], np.float32)

    def close(self) -> None:
        self._session = None
