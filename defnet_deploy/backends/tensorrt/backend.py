"""The `tensorrt` backend. While one lane computes, the other copies."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from queue import SimpleQueue
from typing import Any

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.backends.onnx_runtime import checked_graph
from defnet_deploy.backends.protocol import Request
from defnet_deploy.backends.tensorrt.lane import Lane
from defnet_deploy.backends.tensorrt.library import load_library
from defnet_deploy.backends.tensorrt.store import Origin, find_engine
from defnet_deploy.errors import BackendError, BackendFault, DeviceMemoryError
from defnet_deploy.extras import install_hint
from defnet_deploy.files import sha256
from defnet_deploy.hardware import gpu_name
from defnet_deploy.model import GRAPH_INPUT, Model, Precision
from defnet_deploy.profile import PROBE_SIDE

_LANES = 2
_SMALLER_PROFILE = "build the engine with a lower `max_batch` or `max_side` in its --profile"


class TensorRTBackend:
    name = "tensorrt"
    precision: Precision = "fp16"

    def __init__(self, model: Model, request: Request) -> None:
        if request.precision == "fp32":
            raise BackendError("engines are FP16 only")
        if not (gpu := gpu_name()):
            raise BackendError("no NVIDIA GPU with a working driver was found")
        self.device = gpu
        self._library = load_library()
        try:
            self._cuda = import_module("pycuda.driver")
        except ImportError as error:
            raise BackendError(f"PyCUDA cannot be loaded ({error}); {install_hint('tensorrt')}") from None

        origin = Origin(sha256(checked_graph(model, "fp16")[0]), self._library.version, self._library.target)
        content = request.engine.read_bytes() if request.engine else find_engine(origin, request.tile_side)
        if content is None:
            raise BackendError(
                f"you have built no engine for this model, {origin.library} and {request.tile_side}-pixel tiles on this"
                f" GPU, or it has changed since; run {model.export_command('fp16')}"
            )

        self.lanes = 0
        self._idle: SimpleQueue[Lane] = SimpleQueue()
        self._engine: Any = None
        try:
            self._cuda.init()
            # The primary context is the one that TensorRT and PyTorch use.
            self._context = self._cuda.Device(0).retain_primary_context()
        except self._cuda.Error as error:
            raise BackendFault(f"CUDA could not start: {error}") from None
        try:
            with self._current():
                self._load(content, origin)
                self._open_lanes(request)
        except BaseException:
            self.close()
            raise

    def _load(self, content: bytes, origin: Origin) -> None:
        self._runtime = self._library.start("Runtime")
        self._engine = self._library.require(self._runtime.deserialize_cuda_engine(content), "load the engine")
        if self._engine.name != str(origin):
            raise BackendError("the engine was built for another graph, TensorRT or GPU; run `defnet export --fp16`")

    def _open_lanes(self, request: Request) -> None:
        max_batch, _, max_side, _ = self._engine.get_tensor_profile_shape(GRAPH_INPUT, 0)[-1]
        if request.tile_side > max_side:
            raise BackendError(f"the engine takes tiles up to {max_side} pixels; lower --tile")
        self.batch_limit = min(request.batch_limit(on_gpu=True), max_batch)
        while self.lanes < _LANES:
            pixels = self.batch_limit * max(request.tile_side, PROBE_SIDE) ** 2
            try:
                self._idle.put(Lane(self._cuda, self._library, self._engine, pixels))
                self.lanes += 1
            except (self._cuda.MemoryError, DeviceMemoryError) as error:
                if self.lanes:
                    return
                if self.batch_limit == 1:
                    raise DeviceMemoryError(f"out of GPU memory ({error}); {_SMALLER_PROFILE}") from None
                self.batch_limit //= 2

    def run(self, tiles: Pixels) -> Floats:
        lane = self._idle.get()
        try:
            with self._current():
                return lane.run(tiles)
        finally:
            self._idle.put(lane)

    def close(self) -> None:
        with self._current():
            while self.lanes:
                self._idle.get().close()
                self.lanes -= 1
            self._engine = self._runtime = None

    @contextmanager
    def _current(self) -> Iterator[None]:
        """PyCUDA aborts the process if a thread ends with a context still pushed."""
        self._context.push()
        try:
            yield
        except self._cuda.Error as error:
            raise BackendFault(f"CUDA failed: {error}") from None
        finally:
            self._context.pop()
