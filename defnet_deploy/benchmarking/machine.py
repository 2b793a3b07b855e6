"""The hardware and versions behind a figure, and the best arithmetic rate that the hardware shows."""

import platform
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec

import numpy as np

from defnet_deploy import __version__
from defnet_deploy.hardware import Gpu, ask_driver, available_cores, processor_name
from defnet_deploy.model.precisions import INT8, Precision

_PACKAGES = (
    *("numpy", "opencv-python-headless", "onnxruntime", "onnxruntime-gpu"),
    *("torch", "tensorrt", "tensorrt-cu13", "tensorrt-rtx-cu13", "pycuda"),
)


def describe_machine() -> dict[str, str | int | None]:
    about: dict[str, str | int | None] = {
        "processor": processor_name(),
        "cores": available_cores(),
        "gpu": str(gpu) if isinstance(gpu := ask_driver(), Gpu) else None,
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "defnet-deploy": __version__,
    }
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            about[package] = version(package)
    return about


def timings(call: Callable[[], object], seconds: float, at_least: int = 5) -> list[float]:
    """Seconds per call, after warming up."""
    call()
    call()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < at_least or time.perf_counter() < deadline:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return times


@cache
def matmul_gflops(precision: Precision, *, on_gpu: bool) -> float | None:
    """The best rate on large square matrices. On a GPU this needs PyTorch with CUDA."""
    if precision == INT8:  # Neither NumPy nor PyTorch has a public product of such matrices.
        return None
    if not on_gpu:
        matrix = np.ones((2048, 2048), np.float32)
        return 2 * 2048**3 / min(timings(lambda: matrix @ matrix, 0.3)) / 1e9
    if not find_spec("torch"):
        return None
    import torch

    from defnet_deploy.backends.pytorch_device import best_device

    if best_device().type != "cuda":
        return None
    tensor = torch.randn(8192, 8192, device="cuda", dtype=getattr(torch, precision.dtype))
    return 2 * 8192**3 / min(timings(lambda: (tensor @ tensor)[0, 0].item(), 0.3)) / 1e9
