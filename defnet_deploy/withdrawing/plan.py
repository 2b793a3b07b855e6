"""Decides what a withdrawal erases. Planning changes nothing."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from defnet_deploy.errors import DefnetError
from defnet_deploy.files import file_digest
from defnet_deploy.hardware import available_cores
from defnet_deploy.parallel import ordered_map
from defnet_deploy.results.history import Entry, drawing_path, drawings_in
from defnet_deploy.results.identities import pixels_of
from defnet_deploy.results.naming import OUTPUTS, name_digest, output_path, paths_to, stem_namer
from defnet_deploy.results.overrides import row_key
from defnet_deploy.results.records import FileState, Record
from defnet_deploy.results.state import FolderState
from defnet_deploy.results.study.store import participant_digest
from defnet_deploy.screening.discovery import list_photos
from defnet_deploy.text import name_finder, spellings_of
from defnet_deploy.withdrawing.participants import photos_of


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
    root, history = Path(state.run.input), state.history
    names = _Names(state, paths, participants)
    leaving = [
        state.record(image) for image in sorted(filter(names.covers, state.images().union(_on_disk(root, names))))
    ]
    staying = {image: record for image, record in state.records.items() if not names.covers(image)}
    kept = {digest for record in staying.values() for digest in (record.identity, record.pixels)} - {""}

    digests = {record.digest: record.state.size for record in leaving if record.digest and record.state}
    digests |= dict.fromkeys((record.pixels for record in leaving if record.pixels), 0)
    for found in ordered_map(lambda record: _digests_on_disk(root, record), leaving, available_cores()):
        digests |= found
    # The history also knows photos that have left the table. Another patient may once have had the name.
    named = (entry.photo for entry in history.entries if not names.digests.isdisjoint(entry.names))
    erased: set[int] = set()
    for digest in {*digests, *named, *(record.identity for record in leaving)}:
        entries = history.entries_of(digest)
        if kept.isdisjoint(theirs := {each for entry in entries for each in (entry.photo, entry.pixels) if each}):
            erased.update(map(id, entries))
            digests.update(dict.fromkeys(theirs - digests.keys(), 0))

    rows = {row_key(image) for image in (*names.rows, *(record.image for record in leaving))}
    rows.update(key for key, cells in history.cells.items() if any(id(cell.entry) in erased for cell in cells.values()))
    rows.update(entry.row for entry in history.entries if id(entry) in erased and not history.cells.get(entry.row))
    rows = rows - {""} - _rows_of_others(state, staying, erased)
    # What such a row said of a photo that stays is kept, as if a grader had said it.
    entries = [
        replace(entry, row="", cells={}) if entry.row in rows else entry
        for entry in history.entries
        if id(entry) not in erased
    ]
    drawings = drawings_in(history.entries) - drawings_in(entries)
    files = {*_outputs(state, names, leaving, staying), *_set_aside(state, names, digests, staying)}
    files.update(state.folder.path / drawing_path(digest) for digest in drawings)
    in_table, taken = {record.identity for record in leaving}, set(map(name_digest, staying))
    return Withdrawal(
        leaving,
        staying,
        {entry.names[-1] for entry in history.entries if id(entry) in erased and entry.photo not in in_table}.union(
            names.digests
        )
        - taken,
        sorted(path for path in files if os.path.lexists(path) and not path.is_dir()),
        entries,
        rows,
        dict.fromkeys((*rows, *map(participant_digest, participants)), 0) | digests,
        sorted(image for image, record in staying.items() if record.identity in digests or record.pixels in digests),
        [path for record in leaving if (path := root / record.image).is_file()],
    )


class _Names:
    """The photos and subfolders that the user means. A path through the input folder will do too."""

    def __init__(self, state: FolderState, paths: Sequence[str], participants: Sequence[str]) -> None:
        in_overrides: list[str] = [row.name for row in state.overrides.rows.values()] if state.overrides else []
        known = {*state.images(), *(picture.stem for picture in state.folder.set_aside.pictures()), *in_overrides}
        find = name_finder({path for image in known for path in paths_to(image)})
        in_history = {digest for entry in state.history.entries for digest in entry.names}
        root, self.names = state.run.input, set[str]()

        def is_elsewhere(name: str) -> bool:
            is_inside = name and not os.path.isabs(name) and {".", ".."}.isdisjoint(name.split("/"))
            return bool(is_inside and (name_digest(name) in in_history or os.path.exists(f"{root}/{name}")))

        for path in paths:
            spelt = path.rstrip("/\\"), os.path.relpath(Path(path).absolute(), root).replace(os.sep, "/")
            others = (name for each in spelt for name in sorted(spellings_of(each)) if is_elsewhere(name))
            if not (name := next(filter(None, map(find, spelt)), None) or next(others, None)):
                raise DefnetError(
                    f"no photo or subfolder is called {path}; name it as the image column of results.csv does"
                )
            self.names.add(name)
        theirs, away = photos_of(state, participants)
        self.names |= theirs
        self.digests = set(map(name_digest, self.names)) | away
        self.rows = [name for name in in_overrides if any(map(self.covers, spellings_of(name)))]

    def covers(self, image: str) -> bool:
        return not self.names.isdisjoint(paths_to(image))


def _on_disk(root: Path, names: _Names) -> list[str]:
    with suppress(DefnetError):
        if present := [path for name in names.names if (path := root / name).exists()]:
            return list_photos(present, within=root).images
    return []


def _digests_on_disk(root: Path, record: Record) -> dict[str, int]:
    """Those of the file that now bears the record's name, unless the record has them."""
    state = FileState.of(path := root / record.image)
    if not state or (state == record.state and record.pixels) or not (digest := file_digest(path)):
        return {}
    pixels = record.pixels if digest == record.digest and record.pixels else pixels_of(path, digest)
    return {digest: state.size} | ({pixels: 0} if pixels else {})


def _rows_of_others(state: FolderState, staying: dict[str, Record], erased: set[int]) -> set[str]:
    """The rows that a withdrawn photo once had, and that now say something of the photo which has taken its name."""
    cells = state.history.cells
    keys = (row_key(image) for image in staying) if cells else ()
    return {key for key in keys if any(id(cell.entry) not in erased for cell in cells.get(key, {}).values())}


def _outputs(state: FolderState, names: _Names, leaving: list[Record], staying: dict[str, Record]) -> Iterator[Path]:
    stem, others = stem_namer(list(state.images())), {record.stem for record in staying.values()}
    for each in {each for record in leaving for each in (record.stem, stem(record.image)) if each} - others:
        yield from (state.folder.path / output_path(output, each) for output in state.folder.outputs.in_use())
    for folder, suffix in OUTPUTS.values():  # what no record knows, in a patient's own subfolder
        for place in filter(Path.is_dir, (state.folder.path / folder / name for name in names.names)):
            yield from place.rglob(f"*{suffix}")


def _set_aside(
    state: FolderState, names: _Names, digests: dict[str, int], staying: dict[str, Record]
) -> Iterator[Path]:
    stems, kept = {record.stem for record in staying.values()}, {record.digest for record in staying.values()}
    for picture in state.folder.set_aside.pictures():
        if picture.digest in kept and picture.stem in stems:  # The same photo stays under this name.
            continue
        if picture.digest in digests or (names.covers(picture.stem) and picture.digest not in kept):
            yield picture.path
