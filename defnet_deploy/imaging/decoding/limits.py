"""How large a photo may be, and how many large ones may be in memory at once."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.hardware import memory_limit

MAX_PIXELS = 80_000_000
_PIXELS_PER_CORE = 32_000_000
_BYTES_PER_PIXEL = 40  # three times what a 16-bit colour photo needs at its peak

_reserve: ContextVar[Callable[[int], None]] = ContextVar("reserve", default=lambda pixels: None)


def admit(height: int, width: int) -> None:
    """Every decoder calls this once it has read a header. Within `PixelBudget.one_photo`, it may wait."""
    if height * width > MAX_PIXELS:
        raise too_large()
    _reserve.get()(height * width)


@contextmanager
def reserving(reserve: Callable[[int], None]) -> Iterator[None]:
    """Within this, `admit` passes each photo's pixel count to `reserve`."""
    token = _reserve.set(reserve)
    try:
        yield
    finally:
        _reserve.reset(token)


def too_large() -> PhotoError:
    return PhotoError(Cause.TOO_LARGE, f"the limit is {MAX_PIXELS // 1_000_000} megapixels")


class PixelBudget:
    """Makes memory depend on the machine, not on the number of workers times the size of the photos."""

    def __init__(self, cores: int) -> None:
        self._free = max(MAX_PIXELS, min(cores * _PIXELS_PER_CORE, memory_limit() // _BYTES_PER_PIXEL))
        self._changed = threading.Condition()

    @contextmanager
    def one_photo(self) -> Iterator[None]:
        held = 0

        def reserve(pixels: int) -> None:
            nonlocal held
            if not held:  # Only once: threads that wait while they hold a share could block each other.
                with self._changed:
                    self._changed.wait_for(lambda: self._free >= pixels)
                    self._free -= pixels
                    held = pixels

        try:
            with reserving(reserve):
                yield
        finally:
            with self._changed:
                self._free += held
                self._changed.notify_all()
