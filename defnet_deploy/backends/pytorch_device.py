"""Whether the installed PyTorch can use this machine's GPU."""

import re

import torch

from defnet_deploy.backends.diagnosis import require_driver
from defnet_deploy.errors import BackendError
from defnet_deploy.hardware import Gpu, ask_driver, has_gpu


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() and not _missing_kernels() else "cpu")


def why_gpu_is_unused() -> str:
    """The reason is empty if the GPU is used, or if there is none."""
    if not has_gpu() or best_device().type == "cuda":
        return ""
    if not torch.version.cuda:
        return "this PyTorch has no CUDA support; install a CUDA build of it"
    if reason := _missing_kernels():
        return reason
    try:
        require_driver(int(torch.version.cuda.partition(".")[0]))
    except BackendError as error:
        return str(error)
    return "PyTorch could not start CUDA"


def _missing_kernels() -> str:
    """PyTorch calls a GPU available even if it was not built for it, and then fails at the first kernel."""
    built = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    if not (built and isinstance(gpu := ask_driver(), Gpu)):
        return ""
    usable = [(form, int(number)) for form, number in built if int(number) <= gpu.capability]
    # Machine code runs within its own generation; PTX is compiled for any later one.
    if any(form == "compute" or number // 10 == gpu.capability // 10 for form, number in usable):
        return ""
    if usable:
        return f"this PyTorch has no kernels for {gpu}; install a newer one"
    oldest = min(int(number) for _, number in built) / 10
    return (
        f"{gpu} is too old for this PyTorch, which needs compute capability {oldest} or later;"
        " install a build for an earlier CUDA"
    )
