"""Locks that hold between machines, on any shared disk, and that a killed holder does not keep.

Each has two parts. The system's lock is exact, but a cluster's disk may lack it, or silently keep it within one node.
The lease is a file that its holder keeps renewing, and that others take over once it stays unchanged for too long.
"""

import errno
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from filelock import FileLock, LeaseCompromise, SoftFileLease, Timeout

logger = logging.getLogger(__name__)

_LEASE_SECONDS, _RENEWAL_SECONDS = 30, 1  # All who share a folder must agree on the first.
_KERNEL_ENOTSUPP = 524  # Cray's DVS lets it out.
_DISK_HAS_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, _KERNEL_ENOTSUPP)


class LockedError(Exception):
    """A live process holds the lock."""


@contextmanager
def holding(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Without `wait`, raises `LockedError` once the holder is known to be alive."""
    with ExitStack() as held:
        lease = SoftFileLease(
            path.with_suffix(".lease"),
            lease_duration=_LEASE_SECONDS,
            heartbeat_interval=_RENEWAL_SECONDS,
            on_compromise=_end_process,
        )
        _take_system_lock(path, held, wait=wait)
        while not _take_unless_renewed(lease):
            if not wait:
                raise LockedError(path)
        held.callback(lease.release)
        yield


def _take_system_lock(path: Path, held: ExitStack, *, wait: bool) -> None:
    try:
        # filelock's own fallback is a file that no other node may ever take over.
        held.enter_context(FileLock(path, blocking=wait, fallback_to_soft=False))
    except Timeout:
        raise LockedError(path) from None
    except OSError as error:
        if error.errno not in _DISK_HAS_NO_LOCKS:
            raise


def _take_unless_renewed(lease: SoftFileLease) -> bool:
    first_seen, grace = _last_renewal(lease), 5 * _RENEWAL_SECONDS

    def is_renewed() -> bool:
        return _last_renewal(lease) not in (first_seen, None)

    def take_within(seconds: float) -> bool:
        with suppress(Timeout):
            lease.acquire(timeout=seconds, cancel_check=is_renewed)
        return lease.is_locked

    if take_within(grace) or is_renewed():
        return lease.is_locked
    logger.warning("Waiting about %d seconds for a silent run's lock to lapse: %s", _LEASE_SECONDS, lease.lock_file)
    if take_within(_LEASE_SECONDS + grace) or is_renewed():
        return lease.is_locked
    Path(lease.lock_file).unlink(missing_ok=True)  # A power cut can leave it empty, and then filelock waits for ever.
    return take_within(grace)


def _last_renewal(lease: SoftFileLease) -> int | None:
    with suppress(FileNotFoundError), open(lease.lock_file, "rb") as file:  # NFS looks afresh only on opening.
        return os.fstat(file.fileno()).st_mtime_ns
    return None


def _end_process(loss: LeaseCompromise) -> NoReturn:
    """Another run may be writing by now, so nothing may be tidied up. All that defnet writes survives a kill."""
    cause = loss.error if loss.reason == "refresh-failed" else "it was deleted, or taken over during a long pause"
    logger.error("Error: this run has lost its lock %s: %s. Finished work is kept", loss.lock_file, cause)
    os._exit(2)
