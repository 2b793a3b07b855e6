"""The GPU's primary context, which TensorRT and PyTorch share, held through PyCUDA."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from defnet_deploy.backends.diagnosis import diagnose
from defnet_deploy.errors import BackendError
from defnet_deploy.extras import install_hint
from defnet_deploy.hardware import pop_context


class PrimaryContext:
    def __init__(self) -> None:
        try:
            self.cuda = import_module("pycuda.driver")
        except ImportError as error:
            raise BackendError(f"PyCUDA cannot be loaded ({error}); {install_hint('tensorrt')}") from None
        try:
            self.cuda.init()
            self._context = self.cuda.Device(0).retain_primary_context()
        except self.cuda.Error as error:
            raise diagnose("CUDA could not start", str(error)) from None

    @contextmanager
    def current(self) -> Iterator[None]:
        """PyCUDA aborts the process if a thread ends with a context still pushed."""
        try:
            self._context.push()
            try:
                yield
            finally:
                self._context.pop()
        except self.cuda.Error as error:
            raise diagnose("CUDA failed", str(error)) from None

    def release(self) -> None:
        # PyCUDA releases a context from another thread only if it is current there, and then leaves it pushed.
        self._context.push()
        self._context.detach()
        pop_context(self._context.handle)
