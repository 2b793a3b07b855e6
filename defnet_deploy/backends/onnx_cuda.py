"""The `cuda` backend."""

import io
import threading
from contextlib import redirect_stdout
from typing import Any

import numpy as np
import onnxruntime as ort

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.backends.diagnosis import CUDA_MAJOR, diagnose, require_driver, require_gpu
from defnet_deploy.backends.onnx_sessions import CPU_PROVIDER, ONLY_FATAL, checked_graph, session_options
from defnet_deploy.backends.options import Options
from defnet_deploy.backends.runtimes import CUDA
from defnet_deploy.errors import BackendError, DeviceMemoryError
from defnet_deploy.extras import install_hint
from defnet_deploy.imaging.levels import widened
from defnet_deploy.model.folder import GRAPH_INPUT, GRAPH_OUTPUT, Model
from defnet_deploy.model.precisions import FP32

_PROVIDER = "CUDAExecutionProvider"
_SHAPES_PER_SESSION = 8  # A session keeps so many convolution plans; cycling through more plans anew at every call.
_MOST_SESSIONS = 4


class CudaBackend:
    """Cameras that clip the retina differently give tiles of different shapes, so there may be several sessions."""

    name = CUDA.name
    on_gpu = True
    lanes = 1

    def __init__(self, model: Model, options: Options) -> None:
        self.device = str(require_gpu())
        if _PROVIDER not in ort.get_available_providers():
            raise BackendError(
                "this ONNX Runtime has no CUDA support; uninstall onnxruntime, reinstall onnxruntime-gpu"
            )
        require_driver(int(ort.cuda_version.partition(".")[0] or CUDA_MAJOR))
        self.precision = options.precision_or(CUDA.precisions[0])
        self.batch_limit = options.batch_limit(model.description.preprocessing, on_gpu=True)
        self._graph, _ = checked_graph(model, self.precision)
        ort.set_default_logger_severity(ONLY_FATAL)
        with redirect_stdout(io.StringIO()):  # It prints its failures, and goes on.
            ort.preload_dlls()
        self._lock = threading.Lock()
        self._sessions = [self._open()]
        self._most_sessions = _MOST_SESSIONS
        self._session_by_shape: dict[tuple[int, ...], int] = {}

    def _open(self) -> Any:
        # TF32 is not FP32. But switching it off rules out every tensor-core kernel, those for FP16 too.
        settings = {"use_tf32": int(self.precision != FP32), "cudnn_conv_algo_search": "HEURISTIC"}
        try:
            providers = [(_PROVIDER, settings), CPU_PROVIDER]
            session = ort.InferenceSession(self._graph, session_options(), providers, enable_fallback=0)
        except Exception as error:
            raise diagnose("ONNX Runtime could not start CUDA", str(error)) from None
        if _PROVIDER not in session.get_providers():
            raise BackendError(f"ONNX Runtime could not load the CUDA libraries; {install_hint('cuda')}")
        return session

    def run(self, tiles: Pixels) -> Floats:
        with self._lock:
            try:
                return _run(self._session_for(tiles.shape), np.ascontiguousarray(tiles))
            except DeviceMemoryError:
                if self._most_sessions == 1 or len(self._session_by_shape) <= _SHAPES_PER_SESSION:
                    raise
            # Each session holds its own memory. Planning anew is slow, but better than failing.
            self._most_sessions = 1
            del self._sessions[1:]
            return _run(self._sessions[0], np.ascontiguousarray(tiles))

    def _session_for(self, shape: tuple[int, ...]) -> Any:
        index = self._session_by_shape.setdefault(shape, len(self._session_by_shape) // _SHAPES_PER_SESSION)
        if (index := index % self._most_sessions) == len(self._sessions):
            self._sessions.append(self._open())
        return self._sessions[index]

    def close(self) -> None:
        self._sessions.clear()


def _run(session: Any, tiles: Pixels) -> Floats:
    try:
        (probabilities,) = session.run([GRAPH_OUTPUT], {GRAPH_INPUT: tiles})
    except Exception as error:
        raise diagnose("ONNX Runtime failed on the GPU", str(error)) from None
    return widened(probabilities)
