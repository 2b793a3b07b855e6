"""Opens a backend by name, or the fastest one that works."""

from dataclasses import dataclass
from importlib.util import find_spec

from defnet_deploy.backends.probe import check_probe
from defnet_deploy.backends.protocol import Backend, Request
from defnet_deploy.errors import BackendError, DefnetError
from defnet_deploy.extras import install_hint
from defnet_deploy.hardware import gpu_name
from defnet_deploy.model import Model, Precision

VARIANTS: dict[str, tuple[Precision, ...]] = {
    "tensorrt": ("fp16",),
    "cuda": ("fp16", "fp32"),
    "torch": ("fp16", "fp32"),
    "cpu": ("fp32", "fp16"),
}
"""Backends and their precisions, each with the fastest first."""


@dataclass(frozen=True)
class Choice:
    backend: Backend
    passed_over: dict[str, str]
    """Why `auto` left each faster backend, on a machine that has a GPU."""


def create_backend(name: str, model: Model, request: Request) -> Backend:
    """Without the probe; for callers that compare the backend with PyTorch themselves."""
    if name == "tensorrt":
        from defnet_deploy.backends.tensorrt.backend import TensorRTBackend

        return TensorRTBackend(model, request)
    if name == "torch":
        if not (find_spec("torch") and find_spec("safetensors")):
            raise BackendError(f"PyTorch or safetensors is not installed; {install_hint('train')}")
        from defnet_deploy.backends.pytorch import TorchBackend

        return TorchBackend(model, request)
    from defnet_deploy.backends.onnx_runtime import CpuBackend, CudaBackend

    return CudaBackend(model, request) if name == "cuda" else CpuBackend(model, request)


def open_backend(name: str, model: Model, request: Request) -> Backend:
    backend = create_backend(name, model, request)
    try:
        check_probe(model, backend)
    except BaseException:
        backend.close()
        raise
    return backend


def choose_backend(name: str, model: Model, request: Request) -> Choice:
    if name != "auto" and name not in VARIANTS:
        raise BackendError(f"there is no backend {name!r}; choose from auto, {', '.join(VARIANTS)}")
    if request.engine:
        if name not in ("auto", "tensorrt"):
            raise BackendError(f"an engine runs on the tensorrt backend, not on {name}")
        name = "tensorrt"

    passed_over = {}
    for candidate in ("tensorrt", "cuda", "torch") if name == "auto" and gpu_name() else ():
        try:
            backend = open_backend(candidate, model, request)
        except DefnetError as error:
            passed_over[candidate] = str(error)
            continue
        if backend.lanes:
            return Choice(backend, passed_over)
        passed_over[candidate] = "this PyTorch has no CUDA support"
        backend.close()

    name = "cpu" if name == "auto" else name
    try:
        return Choice(open_backend(name, model, request), passed_over)
    except BackendError as error:
        raise BackendError(f"the {name} backend cannot run: {error}") from None
