"""Carries out a withdrawal. After a kill at any point, the same command finishes it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from defnet_deploy.errors import DefnetError
from defnet_deploy.files import content_digest, delete_and_prune, file_digest, write_atomically
from defnet_deploy.results.foreign import foreign_files
from defnet_deploy.results.naming import (
    JOURNAL_FOLDER,
    OVERRIDES_FILE,
    REPORT_FILE,
    STUDY_FILES,
    TABLE_FILE,
    name_digest,
    paths_to,
)
from defnet_deploy.results.overrides import row_key
from defnet_deploy.results.records import Inventory
from defnet_deploy.results.state import FolderState
from defnet_deploy.sheets import Sheet
from defnet_deploy.text import spellings_of
from defnet_deploy.withdrawing.plan import Withdrawal


def erase(withdrawal: Withdrawal, state: FolderState) -> list[Path]:
    """Returns all files that may still hold them. Needs the folder's lock, with no run at work."""
    folder, journal = state.folder, state.folder.journal
    state.expect_deletion_of(withdrawal.leaving)
    state.save()
    withdrawn = journal.read_withdrawn()
    journal.write_withdrawn(
        withdrawn | {digest: size or withdrawn.get(digest, 0) for digest, size in withdrawal.digests.items()}
    )
    for name in (TABLE_FILE, REPORT_FILE, *(STUDY_FILES if state.study else ())):
        folder.documents.discard(name)
    for path in withdrawal.files:
        with suppress(PermissionError):
            delete_and_prune(path, folder.path)
    _clean_set_aside_tables(withdrawal, state)
    journal.write_history_length(len(withdrawal.history))
    state.history.rewrite(withdrawal.history)
    left = [path for path in withdrawal.files if path.exists()]
    # A killed withdrawal has named rows that the history no longer knows.
    rows = withdrawal.rows | (
        withdrawn.keys() - {row_key(image) for image in withdrawal.staying} if withdrawn else set()
    )
    if (path := folder.path / OVERRIDES_FILE).exists() and not _clean(path, lambda cell: row_key(cell) in rows):
        left.append(path)

    # The names go last, so that the same command can finish a killed one.
    gone = {record.image for record in withdrawal.leaving}
    images = sorted(state.images() - gone)
    emptied = {path for image in gone for path in paths_to(image)} - {
        path for image in images for path in paths_to(image)
    }
    _clean_study(withdrawal, state)
    journal.rewrite(withdrawal.staying.values(), [])
    journal.write_inventory(Inventory(images, [mount for mount in state.inventory.mounts if mount not in emptied]))
    journal.write_run(state.run)
    state.read()
    return sorted({*left, *unvouched_files(state)})


def unvouched_files(state: FolderState) -> list[Path]:
    """All files in the folder that we did not write as they are. We never search them, since no search is complete."""
    folder, digests = state.folder, {record.digest for record in state.records.values()}
    written = folder.documents.vouched()
    ours = {picture.path for picture in folder.set_aside.pictures() if picture.digest in digests}
    ours.update(path for path in folder.set_aside.documents() if file_digest(path) in written)
    ours.update(path for path in (folder.path / JOURNAL_FOLDER).iterdir() if folder.journal.is_own(path.name))
    edited = folder.edited_tables(has_study=bool(state.study))
    edited += filter(folder.documents.is_users, [REPORT_FILE])
    return sorted({folder.path / name for name in (*foreign_files(state, everywhere=True), *edited)} - ours)


def _clean_study(withdrawal: Withdrawal, state: FolderState) -> None:
    if study := state.study:
        kept = {record.pixels or record.digest for record in withdrawal.staying.values()}
        state.folder.study.rewrite_pairs(pair for photos, pair in study.pairs.items() if kept.issuperset(photos))
        gone = withdrawal.names.union(name_digest(record.image) for record in withdrawal.leaving)
        identifiers = {name: each for name, each in study.settings.identifiers.items() if name not in gone}
        state.folder.study.write_settings(msgspec.structs.replace(study.settings, identifiers=identifiers))


def _clean_set_aside_tables(withdrawal: Withdrawal, state: FolderState) -> None:
    """Each has the photos under the names that they had when it was set aside."""
    documents, renamed = state.folder.documents, [each for each in withdrawal.staying.values() if each.former_names]
    for path in (path for path in state.folder.set_aside.documents() if path.suffix == ".csv"):
        date, is_ours = path.parent.name.rstrip("+"), file_digest(path) in documents.vouched()
        names = {record.name_at(date) for record in withdrawal.leaving} | withdrawal.names
        names -= {record.name_at(date) for record in renamed}

        def is_theirs(cell: str, names: set[str] = names) -> bool:
            return not names.isdisjoint(map(name_digest, spellings_of(cell)))

        if not _clean(path, is_theirs, documents.vouch_for if is_ours else None) and is_ours:
            documents.disown(file_digest(path))


def _clean(path: Path, is_theirs: Callable[[str], bool], on_write: Callable[[str], None] | None = None) -> bool:
    """Takes rows out of a table by their `image` cells, and says whether it could. `on_write` gets the new digest."""
    try:
        sheet = Sheet.read(path)
        if "image" not in sheet.header:
            return not sheet.header
        column = sheet.header.index("image")
        gone = {row[column] for row in sheet.rows if row[column:] and row[column].strip() and is_theirs(row[column])}
        if gone:
            kept = (row for row in sheet.rows if gone.isdisjoint(row[column : column + 1]))
            content = replace(sheet, rows=[["" if cell in gone else cell for cell in row] for row in kept]).encode()
            if on_write:
                on_write(content_digest(content))
            write_atomically(path, content)
    except (DefnetError, PermissionError):
        return False
    return True
