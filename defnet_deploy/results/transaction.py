"""Changes several files as one. Their old contents are kept until all is on disk, to be put back after a failure."""

import json
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from defnet_deploy.files import content_digest, delete_and_prune, file_digest, move_into_place
from defnet_deploy.results.naming import JOURNAL_FOLDER


class Transaction:
    """Both methods need the folder's lock."""

    def __init__(self, results: Path) -> None:
        self._results, self._staging = results, results / JOURNAL_FOLDER / "defnet-changing"
        self._plan = self._staging / "plan.json"

    def commit(self, contents: Mapping[str, bytes | None]) -> None:
        """Names are paths from the results folder, and None deletes. Once this returns, a power cut loses nothing."""
        try:
            self._stage(contents)
            for number, (name, content) in enumerate(contents.items()):
                if content is None:
                    delete_and_prune(self._results / name, self._results)
                else:
                    move_into_place(self._staging / f"{number}.new", self._results / name)
            _sync_folders({self._results / folder for name in contents for folder in Path(name).parents})
            self._plan.unlink()
            _sync_folders([self._staging])
        finally:
            self.roll_back()

    def roll_back(self) -> None:
        """Undoes a commit that failed or was killed. A file that someone has changed since stays theirs."""
        for number, (name, digest) in enumerate(json.loads(self._plan.read_bytes()) if self._plan.exists() else ()):
            target, old = self._results / name, self._staging / f"{number}.old"
            if file_digest(target) == digest:
                if old.exists():
                    move_into_place(old, target)
                elif (self._staging / f"{number}.absent").exists():
                    delete_and_prune(target, self._results)
        self._plan.unlink(missing_ok=True)
        shutil.rmtree(self._staging, ignore_errors=True)

    def _stage(self, contents: Mapping[str, bytes | None]) -> None:
        self._staging.mkdir()
        for number, (name, content) in enumerate(contents.items()):
            if (target := self._results / name).exists():
                _write_durably(self._staging / f"{number}.old", target.read_bytes())
            else:
                (self._staging / f"{number}.absent").touch()
            if content is not None:
                _write_durably(self._staging / f"{number}.new", content)
        digests = [(name, "" if content is None else content_digest(content)) for name, content in contents.items()]
        _write_durably(draft := self._plan.with_suffix(".draft"), json.dumps(digests).encode())
        draft.replace(self._plan)
        _sync_folders([self._staging, self._staging.parent])


def _write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _sync_folders(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):  # Windows and some network disks cannot, and an emptied folder has gone.
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
