"""The table of runtimes. It imports none of them, so that the command line can list them at once."""

from dataclasses import dataclass
from typing import Literal

from defnet_deploy.model.precisions import FP16, FP32, INT8, Precision

AUTO = "auto"


@dataclass(frozen=True)
class Runtime:
    name: str
    device: Literal["gpu", "cpu", "either"]
    precisions: tuple[Precision, ...]
    """The default first."""
    opener: str
    """A callable below `backends` that takes a model and options, and returns a `Backend`."""
    extra: str | None = None
    """The extra without which the opener cannot be imported."""
    simulates: tuple[Precision, ...] = ()
    """Precisions whose rounding it only imitates, which serves for checks and not for speed."""


TENSORRT = Runtime("tensorrt", "gpu", (FP16, INT8), "tensorrt.backend:TensorRTBackend")
CUDA = Runtime("cuda", "gpu", (FP16, FP32), "onnx_cuda:CudaBackend")
TORCH = Runtime("torch", "either", (FP16, FP32), "pytorch:open_torch", extra="torch")
CPU = Runtime("cpu", "cpu", (FP32, FP16, INT8), "onnx_cpu:CpuBackend", simulates=(FP16,))
RUNTIMES = {runtime.name: runtime for runtime in (TENSORRT, CUDA, TORCH, CPU)}
"""The fastest first."""
