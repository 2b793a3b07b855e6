"""Progress on disk, as JSON. Each shard appends a line per finished photo to its own file.

JSON cannot hold a file name that is not UTF-8, so names are percent-encoded here.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

import msgspec
from msgspec.structs import replace

from defnet_deploy.errors import FormatError
from defnet_deploy.files import appending_lines, replacing, write_atomically
from defnet_deploy.results.migration.format_3 import LAST_FORMAT, Format3, OldRun
from defnet_deploy.results.migration.reading import Migration
from defnet_deploy.results.naming import JOURNAL_FOLDER, RUN_FILE, escaped, unescaped
from defnet_deploy.results.records import FileState, Inventory, Record
from defnet_deploy.results.runs import FORMAT, Run
from defnet_deploy.results.shards import Shard
from defnet_deploy.settings import Versioned, read_versioned

Marks: TypeAlias = dict[Path, FileState | None]
"""How far each of the journal's files had got at some time."""

_MERGED, _ADDED = "defnet-merged.jsonl", "defnet-added.jsonl"
_INVENTORY, _WITHDRAWN = "defnet-found.json", "defnet-withdrawn.json"
_HISTORY_LENGTH = "defnet-edits.json"
_OURS = re.compile(rf"\d+-of-\d+\.jsonl|{_MERGED}|{_ADDED}")
_LONGEST_LINE = 2**16  # A file's last line may have been half written when it was read.
_CURRENT_LINE = b'{"format":%d,' % FORMAT
_UNKNOWN_RUN = OldRun(
    format=3, input="", model="", model_name="", threshold=0, tile=0, stride=0, save=frozenset(), measure=False
)


def _with_names(record: Record, convert: Callable[[str], str]) -> Record:
    if given := record.given_mask:
        return replace(record, image=convert(record.image), given_mask=replace(given, path=convert(given.path)))
    return record if (image := convert(record.image)) == record.image else replace(record, image=image)


def _line(record: Record) -> bytes:
    return msgspec.json.encode(_with_names(record, escaped))


def write_records(path: Path, records: Iterable[Record]) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.writelines(_line(record) + b"\n" for record in records)
        file.flush()
        os.fsync(file.fileno())  # The files that it replaces are about to go.


class Journal:
    def __init__(self, results: Path) -> None:
        self.folder, self.run_file = results / JOURNAL_FOLDER, results / RUN_FILE

    def read_run(self) -> Run:
        stored = self._stored_run()
        run = Format3(stored).run if isinstance(stored, OldRun) else stored
        return replace(run, input=unescaped(run.input))

    def write_run(self, run: Run) -> None:
        content = msgspec.json.encode(replace(run, input=escaped(run.input)), order="sorted")
        write_atomically(self.run_file, msgspec.json.format(content))

    def files(self) -> list[Path]:
        return sorted(path for path in self.folder.glob("*.jsonl") if _OURS.fullmatch(path.name))

    def read(self) -> dict[str, Record]:
        """Each photo's latest record."""
        records: dict[str, Record] = {}
        for path in self.files():
            own = {record.image: record for record in self.records_in(path)}
            records |= {
                image: record
                for image, record in own.items()
                if image not in records or record.finished > records[image].finished
            }
        return records

    def marks(self) -> Marks:
        return {path: FileState.of(path) for path in self.files()}

    def read_after(self, before: Marks, now: Marks) -> list[Record] | None:
        """The records that were appended in between, and perhaps a few more. None if the journal was rewritten."""
        records: list[Record] = []
        for path in before.keys() | now.keys():
            old, new = before.get(path), now.get(path)
            if old == new:
                continue
            if path.name == _MERGED or not new or (old and (new.inode != old.inode or new.size <= old.size)):
                return None
            records += self.records_in(path, max(0, old.size - _LONGEST_LINE) if old else 0)
        return records

    def records_in(self, path: Path, from_byte: int = 0) -> Iterator[Record]:
        """A line cut short by a crash is passed over, so its photo is redone. A killed upgrade leaves both formats."""
        current, migrated = msgspec.json.Decoder(Record).decode, self._migration_decoder()
        with path.open("rb") as lines:
            lines.seek(from_byte)
            for line in lines:
                try:
                    record = migrated(line) if migrated and not line.startswith(_CURRENT_LINE) else current(line)
                except (msgspec.DecodeError, UnicodeDecodeError):
                    continue
                yield _with_names(record, unescaped) if b"%" in line else record

    @contextmanager
    def appending(self, shard: Shard | None) -> Iterator[Callable[[Record], None]]:
        """Without a shard it needs the folder's lock, and that no running shard holds the photos."""
        with appending_lines(self._file(shard) if shard else self.folder / _ADDED) as append:
            yield lambda record: append(_line(record))

    def rewrite(self, records: Iterable[Record], running: list[Shard]) -> None:
        """Leaves no trace of any other record, except in the files of running shards, which hold only their own."""
        write_records(self.folder / _MERGED, records)
        for path in set(self.files()) - {self.folder / _MERGED, *map(self._file, running)}:
            path.unlink()

    def read_inventory(self) -> Inventory | None:
        try:
            stored = msgspec.json.decode((self.folder / _INVENTORY).read_bytes(), type=Inventory)
        except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            return None
        return Inventory(list(map(unescaped, stored.images)), list(map(unescaped, stored.mounts)))

    def write_inventory(self, inventory: Inventory) -> None:
        stored = Inventory(list(map(escaped, inventory.images)), list(map(escaped, inventory.mounts)))
        write_atomically(self.folder / _INVENTORY, msgspec.json.encode(stored))

    def read_withdrawn(self) -> dict[str, int]:
        """The digests of withdrawn files, each with its size so that others need not be read.

        Those of their pixels and of their rows in overrides.csv have the size 0.
        """
        if not (path := self.folder / _WITHDRAWN).exists():
            return {}
        try:
            return msgspec.json.decode(path.read_bytes(), type=dict[str, int])
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise FormatError(f"{path} is damaged; restore it, or delete it and withdraw those photos again") from None

    def write_withdrawn(self, sizes: dict[str, int]) -> None:
        write_atomically(self.folder / _WITHDRAWN, msgspec.json.encode(sizes, order="sorted"))

    def read_history_length(self) -> int:
        """The number of entries that corrections/ had when it was last saved."""
        try:
            return int((self.folder / _HISTORY_LENGTH).read_bytes())
        except (FileNotFoundError, ValueError):
            return 0

    def write_history_length(self, entries: int) -> None:
        write_atomically(self.folder / _HISTORY_LENGTH, b"%d" % entries)

    def is_own(self, name: str) -> bool:
        """Whether a file of this name in the journal's folder is one of ours."""
        return bool(
            _OURS.fullmatch(name)
            or re.fullmatch(r"defnet-\w+\.json|pairs-[\w-]+\.jsonl|(folder|\d+-of-\d+)\.(lock|lease)", name)
        )

    def _migration_decoder(self) -> Callable[[bytes], Record] | None:
        stored: Run | OldRun = _UNKNOWN_RUN
        with suppress(OSError, FormatError):
            stored = self._stored_run()
        return Migration(stored, self.folder.parent).record if stored.format < FORMAT else None

    def _stored_run(self) -> Run | OldRun:
        content, name = self.run_file.read_bytes(), str(self.run_file)
        if read_versioned(content, Versioned, FORMAT, name).format <= LAST_FORMAT:
            return read_versioned(content, OldRun, FORMAT, name)
        return read_versioned(content, Run, FORMAT, name)

    def _file(self, shard: Shard) -> Path:
        return self.folder / f"{shard.name}.jsonl"
