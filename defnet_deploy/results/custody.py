"""The one rule for a results folder's files: we delete or replace only what we wrote, and have not seen changed.

Anything else that is in the way is set aside.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from defnet_deploy.files import content_digest, delete_and_prune, file_digest, replacing, write_atomically
from defnet_deploy.results.naming import JOURNAL_FOLDER, OUTPUTS, Output, output_path
from defnet_deploy.results.records import FileState, Record, Written
from defnet_deploy.results.set_aside import SetAside

_LEDGER = "defnet-written.json"


class Custody:
    """Names are POSIX paths from the results folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.set_aside = SetAside(folder)

    def state(self, name: str) -> FileState | None:
        return FileState.of(f"{self.folder}/{name}")

    def is_unchanged(self, name: str, written: Written) -> bool:
        if not (state := self.state(name)) or state.size != written.size:
            return False
        return state.modified_ns == written.modified_ns or file_digest(self.folder / name) == written.digest

    def describe(self, name: str, content: bytes) -> Written:
        return Written(len(content), os.stat(self.folder / name).st_mtime_ns, content_digest(content))

    def write(self, name: str, content: bytes, earlier: Written | None, photo_digest: str, scratch: Path) -> Written:
        path = self.folder / name
        with replacing(path, scratch) as temporary:
            temporary.write_bytes(content)
            # A kill can leave an output without its record, and a power cut an empty one.
            if (state := self.state(name)) and state.size:
                is_ours = earlier and self.is_unchanged(name, earlier)
                if not (is_ours or file_digest(path) == content_digest(content)):
                    self.set_aside.take_picture(name, photo_digest)
        return self.describe(name, content)

    def discard(self, record: Record, but: Collection[Output] = ()) -> None:
        """A record's outputs."""
        if not (result := record.result):
            return
        for output in set(result.outputs).difference(but):
            if state := self.state(name := output_path(output, result.stem)):
                written = result.files.get(output)
                is_ours = self.is_unchanged(name, written) if written else state.size == result.sizes[output]
                if state.size and not is_ours:
                    self.set_aside.take_picture(name, record.digest)
                delete_and_prune(self.folder / name, self.folder)

    def erase(self, stem: str) -> None:
        """For a withdrawn photo: its outputs, whoever last wrote them."""
        for output in OUTPUTS:
            delete_and_prune(self.folder / output_path(output, stem), self.folder)

    @contextmanager
    def replacing_document(self, name: str, *, keep_old: bool = False) -> Iterator[Path]:
        """For the table and the report, which are rebuilt whole. Needs the folder's lock."""
        path, ledger = self.folder / name, self._read_ledger()
        with replacing(path, self.folder / JOURNAL_FOLDER) as temporary:
            yield temporary
            old, new = file_digest(path), file_digest(temporary)
            if old != new and path.exists() and (keep_old or old not in ledger.get(name, ())):
                self.set_aside.take_document(name)
                old = new
            # Both, in case this process ends before the new one is in place.
            write_atomically(self._ledger, msgspec.json.encode(ledger | {name: [old, new]}))

    def discard_document(self, name: str) -> None:
        if file_digest(path := self.folder / name) in self._read_ledger().get(name, ()):
            path.unlink(missing_ok=True)
        elif path.exists():
            self.set_aside.take_document(name)

    @property
    def _ledger(self) -> Path:
        return self.folder / JOURNAL_FOLDER / _LEDGER

    def _read_ledger(self) -> dict[str, list[str]]:
        try:
            return msgspec.json.decode(self._ledger.read_bytes(), type=dict[str, list[str]])
        except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            return {}
