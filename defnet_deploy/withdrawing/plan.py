"""Decides what a withdrawal erases. Planning changes nothing."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from defnet_deploy.files import file_digest
from defnet_deploy.hardware import available_cores
from defnet_deploy.parallel import ordered_map
from defnet_deploy.results.history import Entry, drawing_path, drawings_in
from defnet_deploy.results.identities import is_in_place, pixels_of
from defnet_deploy.results.naming import OUTPUTS, name_digest, output_path, stem_namer
from defnet_deploy.results.overrides import row_key
from defnet_deploy.results.records import FileState, Record
from defnet_deploy.results.state import FolderState
from defnet_deploy.results.study.store import participant_digest
from defnet_deploy.withdrawing.names import Names


@dataclass(frozen=True)
class Withdrawal:
    leaving: list[Record]
    """Those with a row, and those in the input folder that no run has seen."""
    staying: dict[str, Record]
    names: set[str]
    """The digests of the names of those that have left the table."""
    files: list[Path]
    """The files to erase."""
    history: list[Entry]
    """The entries that stay."""
    rows: set[str]
    """The keys of the rows that leave overrides.csv."""
    digests: dict[str, int]
    """All that will be remembered of them, as `Journal.read_withdrawn` gives it."""
    twins: list[str]
    """Other rows that show one of their photos."""
    photos: list[Path]
    """Those that are still in the input folder, which we never change."""


def plan_withdrawal(state: FolderState, paths: Sequence[str], participants: Sequence[str]) -> Withdrawal:
    root, history, names = Path(state.run.input), state.history, Names(state, paths, participants)
    leaving, digests = _leaving(state, names)
    gone = {record.image for record in leaving}
    staying = {image: record for image, record in state.records.items() if image not in gone}
    kept = {digest for record in staying.values() for digest in (record.identity, record.pixels)} - {""}

    # The history also knows photos that have left the table. Another patient may once have had the name.
    named = (entry.photo for entry in history.entries if not names.digests.isdisjoint(entry.names))
    erased: set[int] = set()
    for digest in {*digests, *named, *(record.identity for record in leaving)}:
        entries = history.entries_of(digest)
        if kept.isdisjoint(theirs := {each for entry in entries for each in (entry.photo, entry.pixels) if each}):
            erased.update(map(id, entries))
            digests.update(dict.fromkeys(theirs - digests.keys(), 0))
    erased_entries = [entry for entry in history.entries if id(entry) in erased]

    rows = _rows(state, [*names.rows, *gone], erased_entries, digests)
    # What such a row said of an identical photo that stays is kept, as if a grader had said it.
    kept_entries = [
        replace(entry, row="", cells={}) if entry.row in rows else entry
        for entry in history.entries
        if id(entry) not in erased
    ]
    found = {*_outputs(state, names, leaving, staying), *_set_aside(state, names, digests, staying)}
    files = {path for path in found if os.path.lexists(path) and not path.is_dir()}
    drawings = drawings_in(history.entries) - drawings_in(kept_entries)
    files.update(state.folder.path / drawing_path(digest) for digest in drawings)
    said = (row.digest for key, row in (state.overrides.rows if state.overrides else {}).items() if key in rows)
    in_table = {record.identity for record in leaving}
    away = {entry.names[-1] for entry in erased_entries if entry.photo not in in_table} | names.digests
    return Withdrawal(
        leaving,
        staying,
        away.difference(map(name_digest, staying)),
        sorted(files),
        kept_entries,
        rows,
        dict.fromkeys((*rows, *said, *map(participant_digest, participants)), 0) | digests,
        sorted(image for image, record in staying.items() if record.identity in digests or record.pixels in digests),
        [path for record in leaving if (path := root / record.image).is_file()],
    )


def _leaving(state: FolderState, names: Names) -> tuple[list[Record], dict[str, int]]:
    """Gives their records, and the digests of their files and pixels."""
    root = Path(state.run.input)
    leaving = [state.record(each) for each in sorted(filter(names.covers, state.images().union(names.on_disk())))]
    digests: dict[str, int] = {}
    for found in ordered_map(lambda record: _digests_on_disk(root, record), leaving, available_cores()):
        digests |= found
    # One that was renamed since the last run still has its row under the old name.
    alike = (each for each in state.records.values() if each.digest in digests or each.pixels in digests)
    leaving += [each for each in alike if not (names.covers(each.image) or is_in_place(each, state.run.input))]
    digests |= {record.digest: record.state.size for record in leaving if record.digest and record.state}
    return leaving, digests | dict.fromkeys((record.pixels for record in leaving if record.pixels), 0)


def _rows(state: FolderState, names: list[str], erased: list[Entry], digests: dict[str, int]) -> set[str]:
    """The keys of their rows in overrides.csv. One that was written for another photo of that name stays."""

    def is_anothers(key: str) -> bool:
        return any(cell.entry.photo not in digests for cell in state.history.cells.get(key, {}).values())

    return {
        key for key in {*map(row_key, names), *(entry.row for entry in erased if entry.row)} if not is_anothers(key)
    }


def _digests_on_disk(root: Path, record: Record) -> dict[str, int]:
    """Those of the file that now bears the record's name, unless the record has them."""
    state = FileState.of(path := root / record.image)
    if not state or (state == record.state and record.pixels) or not (digest := file_digest(path)):
        return {}
    pixels = record.pixels if digest == record.digest and record.pixels else pixels_of(path, digest)
    return {digest: state.size} | ({pixels: 0} if pixels else {})


def _outputs(state: FolderState, names: Names, leaving: list[Record], staying: dict[str, Record]) -> Iterator[Path]:
    stem, others = stem_namer(list(state.images())), {record.stem for record in staying.values()}
    for each in {each for record in leaving for each in (record.stem, stem(record.image)) if each} - others:
        yield from (state.folder.path / output_path(output, each) for output in state.folder.outputs.in_use())
    for folder, suffix in OUTPUTS.values():  # what no record knows, in a patient's own subfolder
        for place in filter(Path.is_dir, (state.folder.path / folder / name for name in names.names)):
            yield from place.rglob(f"*{suffix}")


def _set_aside(state: FolderState, names: Names, digests: dict[str, int], staying: dict[str, Record]) -> Iterator[Path]:
    stems, kept = {record.stem for record in staying.values()}, {record.digest for record in staying.values()}
    for picture in state.folder.set_aside.pictures():
        if picture.digest in kept and picture.stem in stems:  # The same photo stays under this name.
            continue
        if picture.digest in digests or (names.covers(picture.stem) and picture.digest not in kept):
            yield picture.path
