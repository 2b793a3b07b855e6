"""Finds the installed TensorRT. Its calls fail by returning None or False, and tell only the logger why."""

from collections import deque
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from defnet_deploy.errors import BackendError, BackendFault
from defnet_deploy.extras import install_hint
from defnet_deploy.hardware import gpu_name

_OLDEST = (10, 12)
ANY_RTX = "any RTX GPU"

T = TypeVar("T")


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

    @property
    def target(self) -> str:
        """The GPU that an engine built here is for. TensorRT-RTX specialises an engine only when it loads it."""
        if self.is_rtx:
            return ANY_RTX
        if gpu := gpu_name():
            return gpu
        raise BackendError(f"{self.version} builds only on a machine with an NVIDIA GPU")

    def failure(self, action: str) -> BackendFault:
        reasons = "; ".join(self.errors) or "it gave no reason"
        self.errors.clear()
        return BackendFault(f"{self.version} could not {action}: {reasons}")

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
    for name in ("tensorrt", "tensorrt_rtx") if gpu_name() else ("tensorrt_rtx", "tensorrt"):
        try:
            return Library(import_module(name))
        except ImportError as error:
            causes += "" if error.name == name else f" ({name}: {error})"
    raise BackendError(f"TensorRT is not installed{causes}; {install_hint('tensorrt')}, or use the tensorrt-rtx extra")
