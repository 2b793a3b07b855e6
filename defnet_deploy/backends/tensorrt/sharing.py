"""The machine-wide folder of receipts. Whoever can write one there can run code as every user."""

import os
import stat
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from defnet_deploy.errors import DefnetError

FOLDER_VARIABLE = "DEFNET_SHARED_ENGINES"
_DEFAULT_FOLDER = "/var/lib/defnet/engines"
_ROOT = 0
_OTHERS_WRITE = stat.S_IWGRP | stat.S_IWOTH  # An access list that lets anyone write shows in the group's bit.


class UntrustedError(DefnetError):
    """A stranger could have written it."""


def shared_folder() -> Path:
    """Without links, so that the folders which are checked are those which are read."""
    return Path(os.path.realpath(os.environ.get(FOLDER_VARIABLE) or _DEFAULT_FOLDER))


def require_trusted(receipt: Path) -> None:
    if sys.platform == "win32":
        raise UntrustedError("its owner cannot be checked on Windows")
    for path in (receipt.parent, receipt):  # Unlike those above it, the folder is not excused by being sticky.
        _require_written_only_by({os.geteuid(), *_administrators()}, path)


@contextmanager
def writing_for_everyone() -> Iterator[Path]:
    """Yields the shared folder. What the process writes meanwhile, all may read and only its owner change."""
    if sys.platform == "win32":
        raise DefnetError("engines cannot be shared on Windows")
    folder, umask = shared_folder(), os.umask(_OTHERS_WRITE)
    try:
        _prepare(folder)
        yield folder
    finally:
        os.umask(umask)


def closed_to_others(path: Path) -> Path | None:
    """The first step on the way to `path` that its mode keeps other users from."""
    path = path.resolve()
    steps = *((folder, stat.S_IXOTH) for folder in reversed(path.parents)), (path, stat.S_IROTH)
    return next((step for step, needed in steps if not step.stat().st_mode & needed), None)


def _administrators() -> set[int]:
    """Trusting the owner of this file gives nothing away: they already choose the code that its users run."""
    return {_ROOT, Path(__file__).stat().st_uid}


def _prepare(folder: Path) -> None:
    """Fails before the builds, which take minutes."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _require_written_only_by(_administrators(), folder)
        TemporaryFile(dir=folder).close()
    except (PermissionError, UntrustedError) as error:
        cause = error.strerror if isinstance(error, PermissionError) else error
        raise DefnetError(
            f"cannot share engines in {folder}: {cause}. It must be a folder that only root or the owner of this"
            f" installation can change; {FOLDER_VARIABLE} names another"
        ) from None


def _require_written_only_by(owners: Collection[int], path: Path) -> None:
    """From the top down, so that no stranger can swap a step once it has passed."""
    for step in (*reversed(path.parents), path):
        status = step.lstat()
        if status.st_uid not in owners:
            raise UntrustedError(f"{step} belongs to user {status.st_uid}")
        if stat.S_ISLNK(status.st_mode):
            raise UntrustedError(f"{step} is a link")
        # In a sticky folder such as /tmp, others can add entries but not replace the one that is checked next.
        is_sticky_ancestor = status.st_mode & stat.S_ISVTX and step != path
        if status.st_mode & _OTHERS_WRITE and not is_sticky_ancestor:
            raise UntrustedError(f"other users can write to {step}")
