"""Turns what NVIDIA's libraries say into a cause and a remedy. Their errors share no type, only words."""

import re

from defnet_deploy.errors import BackendError, BackendFault, DeviceMemoryError
from defnet_deploy.extras import install_hint
from defnet_deploy.hardware import Gpu, ask_driver

CUDA_MAJOR = 13
"""All the packages in our extras are built for it."""
_OLDEST_CAPABILITY = 75
_FIRST_DRIVERS = {12: 525, 13: 580}

_NO_MEMORY = re.compile(
    r"failed to allocate|out ?of ?memory|alloc_failed|initialization failure with error:? 2\b", re.I
)
_OLD_DRIVER = re.compile(r"driver version is insufficient|initialization failure with error:? 35\b", re.I)
_NO_CUDNN = re.compile(r"libcudnn\S*so|cudnn\S*\.dll", re.I)
_CUDA_FAILURE = re.compile(r"CU\w+ failure \d+: [^;]*[^; ]")


def require_gpu() -> Gpu:
    if isinstance(answer := ask_driver(), str):
        raise BackendError(answer)
    return answer


def require_driver(cuda_major: int) -> None:
    if cuda_major >= CUDA_MAJOR and (gpu := require_gpu()).capability < _OLDEST_CAPABILITY:
        raise BackendError(f"{gpu} is too old for CUDA {cuda_major}, which needs compute capability 7.5 or later")
    if require_gpu().driver_cuda[0] < cuda_major:
        raise _old_driver(cuda_major)


def _old_driver(cuda_major: int) -> BackendError:
    major, minor = require_gpu().driver_cuda
    newer = f"driver {_FIRST_DRIVERS[cuda_major]} or later" if cuda_major in _FIRST_DRIVERS else "a newer driver"
    return BackendError(
        f"the NVIDIA driver supports CUDA {major}.{minor}, but CUDA {cuda_major}.0 is needed; install {newer}"
    )


def diagnose(action: str, message: str) -> BackendError:
    """`action` is what could not be done."""
    if _NO_MEMORY.search(message):
        return DeviceMemoryError()
    if _OLD_DRIVER.search(message) and isinstance(gpu := ask_driver(), Gpu):
        return _old_driver(max(CUDA_MAJOR, gpu.driver_cuda[0] + 1))
    if _NO_CUDNN.search(message):
        return BackendError(f"cuDNN 9 is missing; {install_hint('cuda')}")
    # ONNX Runtime wraps the cause in source paths and template signatures.
    cause = _CUDA_FAILURE.search(message)
    return BackendFault(f"{action}: {cause[0] if cause else ' '.join(message.split())}")
