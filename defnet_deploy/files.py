"""File helpers that every job needs."""

import hashlib
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PARTIAL_SUFFIX = ".partial"
PARTIAL_PATTERN = f".{'[0-9a-f]' * 32}{_PARTIAL_SUFFIX}"
"""Matches what a killed `replacing` leaves behind."""
_DIGEST_LENGTH = 32


@contextmanager
def replacing(path: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Yields a temporary name (in `scratch`, or beside `path`) that becomes `path` only if the block succeeds."""
    if not scratch:
        path.parent.mkdir(parents=True, exist_ok=True)
    temporary = (scratch or path.parent) / f".{uuid.uuid4().hex}{_PARTIAL_SUFFIX}"
    try:
        yield temporary
        move_into_place(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def move_into_place(source: Path, target: Path) -> None:
    try:
        os.replace(source, target)
    except FileNotFoundError:  # The folder is made this late, since another shard may be clearing empty ones away.
        target.parent.mkdir(parents=True, exist_ok=True)
        os.replace(source, target)


def write_atomically(path: Path, content: bytes, scratch: Path | None = None) -> None:
    with replacing(path, scratch) as temporary:
        temporary.write_bytes(content)


@contextmanager
def appending_lines(path: Path) -> Iterator[Callable[[bytes], None]]:
    """Each line reaches the file at once."""
    with path.open("ab") as file:
        if file.tell():
            file.write(b"\n")  # ends a line that a crash may have left open

        def append(line: bytes) -> None:
            file.write(line + b"\n")
            file.flush()

        yield append


def write_durably(path: Path, content: bytes, scratch: Path | None = None) -> None:
    """Like `write_atomically`, and once it returns, a power cut loses nothing."""
    with replacing(path, scratch) as temporary, temporary.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    sync_folders([path.parent])


def sync_folders(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):  # Windows and some network disks cannot.
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def delete_and_prune(path: Path, root: Path) -> None:
    """Folders below `root` that are left empty go too, since they are often named for a patient."""
    with suppress(FileNotFoundError, NotADirectoryError):
        path.unlink()
    with suppress(OSError):
        while (path := path.parent) != root:
            path.rmdir()


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def content_digest(content: bytes) -> str:
    return sha256(content)[:_DIGEST_LENGTH]


def file_digest(path: Path) -> str:
    """The digest is empty if the file cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGEST_LENGTH]
    except OSError:
        return ""
