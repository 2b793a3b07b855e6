"""Takes into the history each cell of overrides.csv that is new or has changed.

A cell is for the photo that bore its row's name when it was saved, and stays with that photo. So saving the same cells
again changes nothing.
"""

import os
import time
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from defnet_deploy.errors import DefnetError
from defnet_deploy.results.corrections import Changes, Part
from defnet_deploy.results.history import Cell, Entry, now
from defnet_deploy.results.identities import is_in_place
from defnet_deploy.results.naming import OVERRIDES_FILE, paths_to
from defnet_deploy.results.overrides import YES, OverrideRow, Overrides, read_overrides
from defnet_deploy.results.records import FileState, Record
from defnet_deploy.results.state import FolderState
from defnet_deploy.text import name_finder

TAKEN_BACK = f"Taken back, since its cell has left {OVERRIDES_FILE}"
_SECONDS_TO_SAVE = 0.2


def adopt_overrides(state: FolderState, found: Iterable[str] = (), renames: Mapping[str, str] | None = None) -> None:
    """`found` has photos that the table may still lack, and `renames` each old name by the new one.

    A bad row raises before anything changes.
    """
    overrides = read_overrides(state.folder.path / OVERRIDES_FILE)
    if overrides.state:  # A table that was moved away, or not copied along, takes nothing back.
        _Adoption(state, overrides, {*state.images(), *found}, renames or {}).adopt()
    else:
        state.waiting = {}
    state.overrides = overrides


class RowOwners:
    """Finds the photos that rows are about."""

    def __init__(self, state: FolderState) -> None:
        self._state = state

    def of(self, entry: Entry) -> Record | None:
        """The photo of that entry, if it is in the table."""
        digests = (
            digest for each in self._state.history.entries_of(entry.photo) for digest in (each.photo, each.pixels)
        )
        records = (record for digest in digests for record in self._by_digest.get(digest, ()))
        return next((each for each in records if entry in self._state.history.entries_for(each)), None)

    def of_row(self, key: str) -> Record | None:
        """That of the row's earlier cells, which may since have been renamed."""
        cells = self._state.history.cells.get(key, {}).values()
        return next(filter(None, (self.of(cell.entry) for cell in cells)), None)

    @cached_property
    def _by_digest(self) -> dict[str, list[Record]]:
        records: dict[str, list[Record]] = {}
        for record in self._state.records.values():
            for digest in filter(None, (record.identity, record.pixels)):
                records.setdefault(digest, []).append(record)
        return records


class _Adoption:
    def __init__(self, state: FolderState, overrides: Overrides, images: set[str], renames: Mapping[str, str]) -> None:
        self._state, self._overrides, self._renames = state, overrides, renames
        self._find, self._owners = name_finder(images), RowOwners(state)
        self._withdrawn = state.folder.journal.read_withdrawn()

    def adopt(self) -> None:
        state, rows, seen = self._state, self._overrides.rows, self._state.history.cells
        changed, waiting = [], dict[str, Changes]()
        for key, row in rows.items():
            before = seen.get(key, {})
            cells = {
                part: value for part, value in row.cells.items() if part not in before or before[part].value != value
            }
            photo = self._photo_of(key, row) if cells else None
            if isinstance(photo, Record):
                changed.append((photo, key, cells))
            elif photo:
                waiting[photo] = {part: value for part, value in cells.items() if part != "reviewed"}
        emptied = [
            (part, cell)
            for key, cells in seen.items()
            for part, cell in cells.items()
            if key not in rows or part not in rows[key].cells
        ]
        if emptied:
            self._require_whole_file()
        said = {
            (record.image, part): state.corrections(record)
            for part, cell in emptied
            if (record := self._owners.of(cell.entry))
        }
        for part, cell in emptied:
            self._take_back(part, cell)
        for record, key, cells in changed:
            changes: Changes = dict(cells)
            if "reviewed" in cells:
                changes["reviewed"] = state.filed_row(record.image).review_mark if cells["reviewed"] == YES else None
            state.enter(record, OVERRIDES_FILE, changes, row=key, cells=cells)
        state.waiting = waiting
        for (image, part), earlier in said.items():
            if getattr(state.corrections(state.record(image)), part) != getattr(earlier, part):
                state.remarks[TAKEN_BACK].append(f"{part} of {image}")

    def _photo_of(self, key: str, row: OverrideRow) -> Record | str | None:
        """Gives only the name of a photo that no run has read yet, and None for a withdrawn one."""
        state = self._state
        if row.digest in self._withdrawn:
            return None
        if image := self._find(row.name):
            record = state.record(image)
            if record.digest and not self._was_replaced_before_saving(record):
                return record
            return state.record(self._renames[image]) if image in self._renames else image
        if key in self._withdrawn:
            return None
        if renamed := self._owners.of_row(key):
            return renamed
        if row.name and os.path.isfile(f"{state.run.input}/{row.name}"):
            return row.name
        cause = f"no photo is called {row.name!r}; name it as the image column of results.csv does"
        raise self._overrides.error(row.number, cause)

    def _was_replaced_before_saving(self, record: Record) -> bool:
        """Renaming a file or a folder sets its time of change, so a later one leaves the order open."""
        root, saved = self._state.run.input, self._overrides.state
        if FileState.of(Path(root, record.image)) in (None, record.state) or not saved:
            return False
        states = (FileState.of(Path(root, path)) for path in ("", *paths_to(record.image)))
        return all(each and each.changed_ns < saved.modified_ns for each in states) and not is_in_place(record, root)

    def _require_whole_file(self) -> None:
        """While a spreadsheet saves, its file is short for a moment."""
        time.sleep(_SECONDS_TO_SAVE)
        if FileState.of(self._overrides.path) != self._overrides.state:
            raise DefnetError(f"{self._overrides.path} was being saved; try again")

    def _take_back(self, part: Part, cell: Cell) -> None:
        """The part goes back to what a grader or another row still says. A photo that is away keeps it."""
        history, entry = self._state.history, cell.entry

        def still_holds(other: Entry) -> bool:
            is_live = not other.row or (
                part in history.cells[other.row] and history.cells[other.row][part].entry is other
            )
            return is_live and other is not entry and part in other.changes and {*other.not_for} <= {*entry.not_for}

        changes: Changes = {}
        if record := self._owners.of(entry):
            latest = next(filter(still_holds, reversed(history.entries_of(entry.photo))), None)
            changes = history.corrections(record).differences({part: latest.changes[part] if latest else None})
        history.add(replace(entry, time=now(), changes=changes, cells={part: None}))
