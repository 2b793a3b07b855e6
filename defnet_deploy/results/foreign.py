"""Finds the files in a results folder that defnet neither wrote nor reads."""

import os
from collections.abc import Iterator
from pathlib import Path

from defnet_deploy.results.history import HISTORY_FILE, drawing_path, drawings_in
from defnet_deploy.results.naming import (
    CORRECTIONS_FOLDER,
    DOCUMENTS,
    JOURNAL_FOLDER,
    OUTPUTS,
    SET_ASIDE_FOLDER,
    STUDY_FILES,
    stem_namer,
)
from defnet_deploy.results.state import FolderState

_SUFFIXES = dict(OUTPUTS.values())
_KEPT_BY_US = JOURNAL_FOLDER, SET_ASIDE_FOLDER


def foreign_files(state: FolderState, *, is_running: bool = False, everywhere: bool = False) -> list[str]:
    """Their paths from the results folder. With `is_running`, a photo's outputs may be ahead of its record.

    Without `everywhere`, the user's own folders are given whole, and the journal and set-aside/ are passed over.
    """
    root, images, photos = state.folder.path, state.images(), Path(state.run.input)
    stems = {record.stem for record in state.records.values()}
    if is_running:
        stems.update(map(stem_namer(list(images)), images))
    ours = {HISTORY_FILE, *map(drawing_path, drawings_in(state.history.entries))}
    if photos.is_relative_to(real := root.resolve()):
        ours.update((photos.relative_to(real) / image).as_posix() for image in images)
    names = [name for name in DOCUMENTS if (root / name).exists() and (state.study or name not in STUDY_FILES)]
    documents = {os.stat(root / name).st_ino for name in names}

    def is_ours(name: str) -> bool:
        folder, _, rest = name.partition("/")
        suffix = _SUFFIXES.get(folder)
        return name in ours or bool(suffix and rest.endswith(suffix) and rest.removesuffix(suffix) in stems)

    found: list[str] = []
    for entry in os.scandir(root) if root.is_dir() else ():
        if not entry.is_dir():  # Some disks take Overrides.csv for overrides.csv.
            is_document = entry.name.lower() in names and os.path.exists(entry) and os.stat(entry).st_ino in documents
            found += () if is_document else (entry.name,)
        elif entry.name in (*_SUFFIXES, CORRECTIONS_FOLDER) or (everywhere and not entry.is_symlink()):
            found += _files_in(root, entry.name)
        elif entry.name not in _KEPT_BY_US and not photos.is_relative_to(real / entry.name):
            found.append(f"{entry.name}/")
    return sorted(name for name in found if not is_ours(name))


def _files_in(root: Path, folder: str) -> Iterator[str]:
    for parent, _, names in os.walk(root / folder):
        prefix = Path(parent).relative_to(root).as_posix()
        yield from (f"{prefix}/{name}" for name in names)
