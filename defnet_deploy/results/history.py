"""corrections/: the drawings that people made, and the history of all their edits. Only `withdraw` takes from it.

An edit is of a photo's content. That is known by its file's digest and by its pixels', and either is enough.
"""

import os
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from defnet_deploy.errors import FormatError
from defnet_deploy.files import content_digest, sync_folders, write_durably
from defnet_deploy.results.corrections import NO_CORRECTIONS, Changes, Corrections, Part
from defnet_deploy.results.naming import CORRECTABLE, CORRECTIONS_FOLDER, JOURNAL_FOLDER, name_digest, path_digests
from defnet_deploy.results.records import FileState, Record

HISTORY_FILE = f"{CORRECTIONS_FOLDER}/history.jsonl"


def drawing_path(digest: str) -> str:
    return f"{CORRECTIONS_FOLDER}/drawings/{digest}.png"


class Entry(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One line of the history. One without changes or cells only gives the photo's new name or digest."""

    time: str
    by: str
    """The grader's name, or the file in which the edit was found."""
    photo: str
    """The `Record.identity`."""
    pixels: str = ""
    changes: Changes = {}
    names: tuple[str, ...] = ()
    """The digests of the photo's path and of the folders above it, by which it can be withdrawn while it is away."""
    row: str = ""
    """For an edit in overrides.csv, that row's key."""
    cells: Changes = {}
    """The row's cells that have changed, with None for an emptied one."""
    not_for: tuple[str, ...] = ()
    """The digests of the names of identical files, which releases before 0.5.0 corrected each by itself."""
    is_blind: bool = False
    """Whether the grader could not see the photo's measurements."""


class Cell(NamedTuple):
    """A cell of overrides.csv as it was last seen, and the entry that it made."""

    value: object
    entry: Entry


class History:
    """Entries count as soon as they are added, and reach the disk with `save`."""

    def __init__(self, results: Path) -> None:
        self._results, self._path = results, results / HISTORY_FILE
        self.entries: list[Entry] = []
        self.cells: dict[str, dict[Part, Cell]] = {}
        """By row."""
        self._numbers: dict[str, list[int]] = {}
        """A photo's entries, under each of its digests."""
        self._unsaved_drawings: dict[str, bytes | Path] = {}
        self._state, self._whole_bytes, self._lacks_last_newline = FileState.of(self._path), 0, False
        for entry in self._read():
            self._index(entry)
        self.saved = len(self.entries)
        """The number of entries that are on disk."""

    @property
    def is_saved(self) -> bool:
        return self.saved == len(self.entries)

    def has_changed_on_disk(self) -> bool:
        return FileState.of(self._path) != self._state

    def entries_of(self, *digests: str) -> list[Entry]:
        """Those of the photo that has any of these digests, the oldest first."""
        numbers = next(filter(None, map(self._numbers.get, digests)), ())
        return [self.entries[number] for number in numbers]

    def entries_for(self, record: Record) -> list[Entry]:
        entries = self.entries_of(record.identity, record.pixels) if self._numbers else []
        return [each for each in entries if not (each.not_for and name_digest(record.image) in each.not_for)]

    def corrections(self, record: Record) -> Corrections:
        """The latest entry for each part counts."""
        if not (entries := self.entries_for(record)):
            return NO_CORRECTIONS
        return NO_CORRECTIONS.changed(_latest(entries))

    def is_blind(self, record: Record) -> bool:
        """Whether the photo's values were hidden whenever someone reviewed, corrected or excluded it."""
        return {each.is_blind for each in self.entries_for(record) if each.changes.keys() - {"pixel_size_um"}} == {True}

    def corrected_photos(self) -> Iterator[set[str]]:
        """All digests of each photo of which anything is in force."""
        for numbers in {each[0]: each for each in self._numbers.values()}.values():
            entries = [self.entries[number] for number in numbers]
            if any(_latest(entries).values()):
                yield {digest for each in entries for digest in (each.photo, each.pixels) if digest}

    def add(self, entry: Entry) -> None:
        self._index(entry)

    def add_drawing(self, digest: str, source: bytes | Path) -> None:
        self._unsaved_drawings[digest] = source

    def save(self) -> None:
        """Once this returns, a power cut loses nothing. Needs the folder's lock."""
        for digest, source in self._unsaved_drawings.items():
            content = source if isinstance(source, bytes) else source.read_bytes()
            if content_digest(content) != digest:
                raise FormatError(f"{source!s} was saved just as it was read; run the command again")
            write_durably(self._results / drawing_path(digest), content, self._results / JOURNAL_FOLDER)
        self._unsaved_drawings.clear()
        if self.is_saved:
            return
        lines = _lines(self.entries[self.saved :])
        self._path.parent.mkdir(exist_ok=True)
        with self._path.open("ab") as file:
            file.truncate(self._whole_bytes)  # A crash may have left half a line, which was never confirmed.
            file.write(b"\n" * self._lacks_last_newline + lines)
            file.flush()
            os.fsync(file.fileno())
        sync_folders([self._path.parent, self._results])
        self.saved, self._state, self._lacks_last_newline = len(self.entries), FileState.of(self._path), False
        self._whole_bytes = self._path.stat().st_size

    def rewrite(self, entries: Iterable[Entry]) -> None:
        """For `withdraw` alone. This object is then out of date."""
        if self._path.exists():
            write_durably(self._path, _lines(entries), self._results / JOURNAL_FOLDER)

    def _read(self) -> Iterator[Entry]:
        decode = msgspec.json.Decoder(Entry).decode
        for number, line in enumerate(self._path.read_bytes().splitlines(keepends=True) if self._state else (), 1):
            try:
                yield from (decode(line),) if line.strip() else ()
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                if line.endswith(b"\n"):
                    raise FormatError(f"{self._path}, line {number}, is damaged ({error}); restore it") from None
                return
            self._whole_bytes += len(line)
            self._lacks_last_newline = not line.endswith(b"\n")

    def _index(self, entry: Entry) -> None:
        own, others = (self._numbers.get(digest, []) for digest in (entry.photo, entry.pixels))
        numbers = sorted({*own, *others, len(self.entries)})
        self.entries.append(entry)
        for each in (self.entries[number] for number in numbers):
            self._numbers.update(dict.fromkeys(filter(None, (each.photo, each.pixels)), numbers))
        for part, value in entry.cells.items():
            cells = self.cells.setdefault(entry.row, {})
            if value is None:
                cells.pop(part, None)
            else:
                cells[part] = Cell(value, entry)


def entry_for(record: Record, by: str, changes: Changes) -> Entry:
    return Entry(now(), by, record.identity, record.pixels, changes, path_digests(record.image))


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def drawings_in(entries: Iterable[Entry]) -> set[str]:
    """The digests of all that they name, replaced ones included."""
    return {str(value) for each in entries for part, value in each.changes.items() if value and part in CORRECTABLE}


def _latest(entries: list[Entry]) -> Changes:
    return {part: value for each in entries for part, value in each.changes.items()}


def _lines(entries: Iterable[Entry]) -> bytes:
    return msgspec.json.Encoder().encode_lines(entries)
