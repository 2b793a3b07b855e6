"""Names all that people have put into a results folder and that does not count, each with the cause."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from defnet_deploy.files import file_digest
from defnet_deploy.results.corrections import Part
from defnet_deploy.results.edited_overrides import RowOwners
from defnet_deploy.results.foreign import foreign_files
from defnet_deploy.results.history import drawing_path
from defnet_deploy.results.naming import CORRECTABLE, CORRECTIONS_FOLDER, OUTPUTS, OVERRIDES_FILE, unescaped
from defnet_deploy.results.overrides import YES
from defnet_deploy.results.records import Record
from defnet_deploy.results.state import FolderState
from defnet_deploy.text import name_finder

_CORRECTABLE_FOLDERS = {OUTPUTS[output][0] for output in CORRECTABLE}
_LITTER = ("thumbs.db", "desktop.ini")


def unused_work(state: FolderState, *, is_running: bool = False) -> dict[str, list[str]]:
    """Some names under each label."""
    found = defaultdict(list)
    for label, name in (*_cells(state), *_files(state, is_running), *_history(state)):
        found[label].append(name)
    return found


def _cells(state: FolderState) -> Iterator[tuple[str, str]]:
    if not (overrides := state.overrides):
        return
    if not overrides.state and (count := sum(map(len, state.history.cells.values()))):
        yield (
            f"{OVERRIDES_FILE} is missing. To take its cells back, save it without them. Cells that still count",
            f"{count:,}",
        )
    for name in overrides.own_columns:
        yield f"Not read, as a column of your own in {OVERRIDES_FILE}", name
    find, owners, withdrawn = name_finder(state.images()), RowOwners(state), state.folder.journal.read_withdrawn()
    for key, row in overrides.rows.items():
        place, image = f"{OVERRIDES_FILE}, row {row.number}, {row.name}", find(row.name)
        if withdrawn and (row.digest in withdrawn or (not image and key in withdrawn)):
            yield "Withdrawn, but back in your table; delete the row", place
        elif (image or row.name) in state.waiting:
            if state.record(image or row.name).digest or not image:
                yield "Not applied until `defnet segment` has read the photo", place
        elif record := state.record(image) if image else owners.of_row(key):
            for part in state.history.cells.get(key, {}):
                if cause := _why_not_in_force(state, key, part, record):
                    owner = owners.of(state.history.cells[key][part].entry)
                    stays = f" (it stays with {owner.image})" if owner and owner is not record else ""
                    yield f"Not applied, since {cause}", f"{place}, {part}{stays}"


def _why_not_in_force(state: FolderState, key: str, part: Part, record: Record) -> str:
    value, entry = state.history.cells[key][part]
    in_force = getattr(state.corrections(record), part)
    if value == in_force or (part == "reviewed" and bool(in_force) == (value == YES)):
        return ""
    if entry not in state.history.entries_for(record):
        return "it was entered for another photo of that name"
    return "a later edit has replaced it"


def _files(state: FolderState, is_running: bool) -> Iterator[tuple[str, str]]:
    ids = Path(unescaped(state.study.settings.ids)) if state.study and state.study.settings.ids else None
    for name in foreign_files(state, is_running=is_running):
        folder, last = name.partition("/")[0], posixpath.basename(name.rstrip("/"))
        if last.startswith(".") or last.lower() in _LITTER or (ids and (state.folder.path / name).resolve() == ids):
            continue
        if "overrid" in last.lower():
            yield f"Not read, since only {OVERRIDES_FILE} beside results.csv is", name
        elif folder in _CORRECTABLE_FOLDERS or folder == CORRECTIONS_FOLDER:
            yield "Not read; a correction needs its output's very name, such as masks/a.jpg.png", name
        else:
            yield "Not read, as a file of your own", name


def _history(state: FolderState) -> Iterator[tuple[str, str]]:
    for record in state.records.values() if state.history.entries and state.history.is_saved else ():
        for output, digest in state.corrections(record).drawings.items():
            if file_digest(state.folder.path / drawing_path(digest)) != digest:
                label = "Changed or missing; restore it, or save the correction again under its output's name"
                yield label, f"{drawing_path(digest)}, the {output} of {record.image}"
