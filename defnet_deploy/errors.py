"""Errors that a user can act on: each message names its cause and, where there is one, the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum


class DefnetError(Exception):
    """The job cannot start or go on."""


class FormatError(DefnetError):
    """A stored file is missing, damaged, mismatched or too new."""


class NewerFormatError(FormatError):
    """A later release wrote it."""


class BackendError(DefnetError):
    """A backend cannot run here, or its output cannot be trusted."""


class BackendFault(BackendError):
    """A backend has all that it needs, and fails all the same."""


class DeviceMemoryError(BackendFault):
    """The GPU has no room for a batch of this size."""

    def __init__(self, message: str = "out of GPU memory; free the GPU, or use the cpu backend") -> None:
        super().__init__(message)


class NotANumberError(BackendFault):
    """The network overflowed."""


class CheckError(DefnetError):
    """An exported graph does not match PyTorch."""


class Cause(StrEnum):
    """Why one photo failed; summaries count by these."""

    UNREADABLE = "unreadable"
    NOT_AN_IMAGE = "not an image"
    DAMAGED = "damaged"
    UNSUPPORTED = "unsupported"
    TOO_LARGE = "too large"
    NO_RETINA = "no retina"
    EDITED = "edited mask"
    GIVEN = "given mask"
    OVERRIDE = "override"
    NOT_PROCESSED = "not processed"
    UNEXPECTED = "unexpected error"


class PhotoError(DefnetError):
    """One photo cannot be segmented; the others can go on."""

    def __init__(self, cause: Cause, detail: str) -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}"


class WorkerLost(PhotoError):
    """A photo's process ended, and so did the one that tried again. The photo itself may be sound."""

    def __init__(
        self, cause: Cause = Cause.UNEXPECTED, detail: str = "its process crashed or was killed, twice"
    ) -> None:
        super().__init__(cause, detail)


class NoWorker(DefnetError):
    """No worker process can be started just now."""


@contextmanager
def blaming_the_photo() -> Iterator[None]:
    """One odd photo must not end a run of 100,000."""
    try:
        yield
    except DefnetError:
        raise
    except MemoryError:
        raise PhotoError(Cause.TOO_LARGE, "not enough memory; use fewer workers") from None
    except Exception as error:
        raise PhotoError(Cause.UNEXPECTED, ascii(error)) from None
