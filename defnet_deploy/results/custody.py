"""The one rule for a results folder's files: we delete or replace only what we wrote, and have not seen changed.

Anything else that is in the way is set aside, under its own path in a dated folder.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

import msgspec

from defnet_deploy.files import content_digest, file_digest, replacing, write_atomically
from defnet_deploy.results.naming import JOURNAL_FOLDER, OUTPUTS, SET_ASIDE_FOLDER, output_path
from defnet_deploy.results.records import FileState, Result, Written

_LEDGER = "defnet-written.json"
_DATED = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]T*"


class Custody:
    """Names are POSIX paths from the results folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._dated = datetime.now().strftime("%Y-%m-%dT%H%M%S.%f")[:-3]

    def state(self, name: str) -> FileState | None:
        return FileState.of(f"{self.folder}/{name}")

    def is_unchanged(self, name: str, written: Written) -> bool:
        if not (state := self.state(name)) or state.size != written.size:
            return False
        return state.modified_ns == written.modified_ns or file_digest(self.folder / name) == written.digest

    def describe(self, name: str, content: bytes) -> Written:
        return Written(len(content), os.stat(self.folder / name).st_mtime_ns, content_digest(content))

    def write(self, name: str, content: bytes, earlier: Written | None, scratch: Path) -> Written:
        path = self.folder / name
        with replacing(path, scratch) as temporary:
            temporary.write_bytes(content)
            # A kill can leave an output without its record, and a power cut an empty one.
            if (state := self.state(name)) and state.size:
                is_ours = earlier and self.is_unchanged(name, earlier)
                if not (is_ours or file_digest(path) == content_digest(content)):
                    self.set_aside(name)
        return self.describe(name, content)

    def discard(self, result: Result, unless_in: Result | None = None) -> None:
        for output in set(result.outputs).difference(unless_in.outputs if unless_in else ()):
            name = output_path(output, result.stem)
            if not (state := self.state(name)):
                continue
            written = result.files.get(output)
            if not state.size or (self.is_unchanged(name, written) if written else state.size == result.sizes[output]):
                self._delete(self.folder / name)
            else:
                self.set_aside(name)
                self.prune((self.folder / name).parent)

    def erase(self, stem: str, *, also_set_aside: bool = True) -> None:
        """For a withdrawn photo: every picture of it, whoever last wrote it."""
        for name in self.pictures_of(stem):
            if also_set_aside or not name.startswith(SET_ASIDE_FOLDER):
                self._delete(self.folder / name)

    def has_pictures_of(self, stem: str) -> bool:
        return any(map(self.state, self.pictures_of(stem)))

    def pictures_of(self, stem: str) -> list[str]:
        """The names that they would have, here and wherever they may have been set aside."""
        places = ["", *(f"{SET_ASIDE_FOLDER}/{place.name}/" for place in self._places())]
        return [place + output_path(output, stem) for place in places for output in OUTPUTS]

    def set_aside(self, name: str, new_name: str = "") -> None:
        places = (self.folder / SET_ASIDE_FOLDER / (self._dated + "+" * more) for more in count())
        target = next(path for place in places if not os.path.lexists(path := place / (new_name or name)))
        target.parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).rename(target)

    def set_aside_now(self) -> list[Path]:
        """By this command, on any machine."""
        places = (place for place in self._places() if place.name.startswith(self._dated))
        files = (path for place in places for path in place.rglob("*") if path.is_file())
        return sorted(files, key=lambda path: (len(path.parts), path))

    def set_aside_documents(self) -> list[Path]:
        return sorted(path for place in self._places() for path in place.iterdir() if path.is_file())

    @contextmanager
    def replacing_document(self, name: str, *, keep_old: bool = False) -> Iterator[Path]:
        """For the table and the report, which are rebuilt whole. Needs the folder's lock."""
        path, ledger = self.folder / name, self._read_ledger()
        with replacing(path, self.folder / JOURNAL_FOLDER) as temporary:
            yield temporary
            old, new = file_digest(path), file_digest(temporary)
            if old != new and path.exists() and (keep_old or old not in ledger.get(name, ())):
                self.set_aside(name)
                old = new
            # Both, in case this process ends before the new one is in place.
            write_atomically(self._ledger, msgspec.json.encode(ledger | {name: [old, new]}))

    def discard_document(self, name: str) -> None:
        if file_digest(path := self.folder / name) in self._read_ledger().get(name, ()):
            path.unlink(missing_ok=True)
        elif path.exists():
            self.set_aside(name)

    def prune(self, folder: Path) -> None:
        """Remove folders that have become empty, since they are often named for a patient."""
        with suppress(OSError):
            while folder != self.folder:
                folder.rmdir()
                folder = folder.parent

    def _delete(self, path: Path) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()
        self.prune(path.parent)

    def _places(self) -> list[Path]:
        return [place for place in (self.folder / SET_ASIDE_FOLDER).glob(_DATED) if place.is_dir()]

    @property
    def _ledger(self) -> Path:
        return self.folder / JOURNAL_FOLDER / _LEDGER

    def _read_ledger(self) -> dict[str, list[str]]:
        try:
            return msgspec.json.decode(self._ledger.read_bytes(), type=dict[str, list[str]])
        except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            return {}
