"""Finds the installed TensorRT. Its calls fail by returning None or False, and tell only the logger why."""

from collections import deque
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.metadata import PackageNotFoundError, distribution
from typing import Any, TypeVar

from defnet_deploy.backends.diagnosis import CUDA_MAJOR, diagnose, require_driver, require_gpu
from defnet_deploy.errors import BackendError
from defnet_deploy.extras import install_hint
from defnet_deploy.hardware import has_gpu

_OLDEST = (10, 12)
# What TensorRT-RTX builds for when it is told nothing. This leaves out 7.5, the RTX 20 series.
_RTX_DEFAULTS = (80, 86, 89, 120, 121)

T = TypeVar("T")


def _capabilities(*numbers: int) -> str:
    return "compute capability " + ", ".join(f"{number / 10:.1f}" for number in numbers)


class Library:
    def __init__(self, api: Any) -> None:
        self.api = api
        self.is_rtx = api.__name__ == "tensorrt_rtx"
        self.version = f"{'TensorRT-RTX' if self.is_rtx else 'TensorRT'} {api.__version__}"
        if not self.is_rtx and tuple(map(int, api.__version__.split(".")[:2])) < _OLDEST:
            raise BackendError(f"{self.version} is too old; upgrade to {_OLDEST[0]}.{_OLDEST[1]} or later")
        errors: deque[str] = deque(maxlen=3)

        class Logger(api.ILogger):  # type: ignore[misc]
            def log(self, severity: Any, message: str) -> None:
                if int(severity) <= int(api.ILogger.Severity.ERROR):
                    errors.append(message.strip())

        self.errors = errors
        self.logger = Logger()

    def target(self) -> str:
        """What an engine built here is for: the GPU that is present. Only TensorRT-RTX can build without one."""
        if not has_gpu():
            if self.is_rtx:
                return _capabilities(*_RTX_DEFAULTS)
            raise BackendError(f"{self.version} builds only on a machine with an NVIDIA GPU")
        self.require_driver()
        if not self.is_rtx:
            return str(require_gpu())
        return _capabilities(int(self.rtx_capability()))

    def runnable_targets(self) -> list[str]:
        takes_defaults = self.is_rtx and require_gpu().capability in _RTX_DEFAULTS
        return [self.target(), *([_capabilities(*_RTX_DEFAULTS)] if takes_defaults else [])]

    def rtx_capability(self) -> Any:
        gpu = require_gpu()
        if (capability := getattr(self.api.ComputeCapability, f"SM{gpu.capability}", None)) is None:
            raise BackendError(f"{self.version} does not support {gpu}; {install_hint('tensorrt')}")
        return capability

    def require_driver(self) -> None:
        """A TensorRT that came with the system does not say which CUDA it needs, and must speak for itself."""
        with suppress(PackageNotFoundError):
            distribution(f"{self.api.__name__}-cu{CUDA_MAJOR}")
            require_driver(CUDA_MAJOR)

    def failure(self, action: str) -> BackendError:
        reasons = "; ".join(self.errors) or "it gave no reason"
        self.errors.clear()
        return diagnose(f"{self.version} could not {action}", reasons)

    def require(self, result: T | None, action: str) -> T:
        # Not by truth value: an empty network has length 0.
        if result is None or result is False:
            raise self.failure(action)
        return result

    def start(self, kind: str) -> Any:
        """Create a Builder or a Runtime."""
        try:
            return getattr(self.api, kind)(self.logger)
        except TypeError:  # pybind11's report of a null pointer
            raise self.failure("start CUDA") from None


@cache
def load_library() -> Library:
    """One per process, because TensorRT keeps the first logger that it is given."""
    causes = ""
    for name in ("tensorrt", "tensorrt_rtx") if has_gpu() else ("tensorrt_rtx", "tensorrt"):
        try:
            return Library(import_module(name))
        except ImportError as error:
            causes += "" if error.name == name else f" ({name}: {error})"
    if has_gpu():
        require_driver(CUDA_MAJOR)  # Installing would not help.
    raise BackendError(f"TensorRT is not installed{causes}; {install_hint('tensorrt')}, or use the tensorrt-rtx extra")
