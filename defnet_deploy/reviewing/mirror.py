"""A results folder in memory. It follows other commands and the user's hand by reading only what has changed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from defnet_deploy.errors import DefnetError
from defnet_deploy.files import sha256
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.naming import OVERRIDES_FILE, Output, output_path
from defnet_deploy.results.overrides import Override, Overrides
from defnet_deploy.results.records import FileState, Record
from defnet_deploy.results.rows import Row
from defnet_deploy.results.shards import Shard
from defnet_deploy.results.stages import Stages
from defnet_deploy.reviewing.refusals import UnknownPhoto

_LONGEST_LINE = 2**16  # The journal's last line may have been half written when it was read.


class Change(NamedTuple):
    """What an edit writes for one photo."""

    override: Override
    files: dict[Output, bytes | None]
    """None deletes."""


class _States(NamedTuple):
    run: FileState | None
    """Every command that changes the inventory writes this file too."""
    overrides: FileState | None
    journal: dict[Path, FileState | None]


def photo_id(image: str) -> str:
    """An id stands for a name in addresses, which browsers remember."""
    return sha256(os.fsencode(image))[:20]


def version_of(row: Row) -> str:
    """The version changes with all that a grader's judgement rests on, and not when the outputs catch up."""
    inputs = Stages(row.run).expected(row.record, row.override.fovea).stages
    return sha256(repr((row.record.digest, inputs, row.override)).encode())[:16]


class Mirror:
    """Only one thread may use it at a time."""

    overrides: Overrides

    def __init__(self, folder: ResultsFolder) -> None:
        self.folder, self.run = folder, folder.read_run()
        self.records: dict[str, Record] = {}
        self.images: dict[str, str] = {}
        """Each photo's name, by its id."""
        self.revision = 0
        """It counts the times that other commands have changed the records."""
        self._seen = _States(None, None, {})
        self.refresh()

    def refresh(self) -> None:
        if self._states() != self._seen:
            with self.locked():
                pass

    @contextmanager
    def locked(self) -> Iterator[list[Shard]]:
        """Takes the folder's lock, catches up with the disk, and yields the shards that are running."""
        with self.folder.locked() as running:
            now, seen = self._states(), self._seen
            is_other_cohort = self._follow_journal(now.journal) or now.run != seen.run
            if is_other_cohort:
                self.run = self.folder.read_run()
                self.images = {
                    photo_id(image): image for image in {*self.folder.read_inventory().images, *self.records}
                }
            self.revision += is_other_cohort or now.journal != seen.journal
            # Should overrides.csv be faulty, it is tried again each time, without all the rest.
            self._seen = now._replace(overrides=FileState(-1, -1))
            if is_other_cohort or now.overrides != seen.overrides:
                self.overrides = self.folder.read_overrides(set(self.images.values()), self.run.input)
            self._seen = now
            yield running

    def row(self, photo: str) -> Row:
        """Gives the row of the photo with that id, with its files as they are now."""
        if (image := self.images.get(photo)) is None:
            raise UnknownPhoto
        outputs, record = self.folder.outputs, self.records.get(image) or Record.unprocessed(image)
        return Row(outputs.look(record, outputs.in_use()), self.overrides[image], Stages(self.run))

    def save(self, record: Record, change: Change) -> None:
        """Writes all of the change, or none. Needs the lock."""
        contents = {output_path(output, record.stem): content for output, content in change.files.items()}
        overrides = self.overrides.with_override(record.image, change.override)
        if overrides is not self.overrides:
            contents[OVERRIDES_FILE] = overrides.sheet.encode()
        if self._states().overrides != self._seen.overrides:  # A spreadsheet takes no lock.
            raise DefnetError(f"{OVERRIDES_FILE} was saved at the same moment; try again")
        self.folder.transaction.commit(contents)
        if OVERRIDES_FILE in contents:
            self.overrides, self._seen = overrides, self._seen._replace(overrides=self._states().overrides)

    def journal(self, record: Record) -> None:
        """Needs the lock, and that no running shard holds the photo."""
        with self.folder.journal.appending(Shard()) as append:
            append(record)
        self._follow_journal(states := self._states().journal)
        self._seen = self._seen._replace(journal=states)

    def _states(self) -> _States:
        journal = self.folder.journal
        files = {path: FileState.of(path) for path in journal.files()}
        return _States(FileState.of(journal.run_file), FileState.of(self.folder.path / OVERRIDES_FILE), files)

    def _follow_journal(self, now: dict[Path, FileState | None]) -> bool:
        """Says whether the journal had to be read from its start."""
        journal, seen = self.folder.journal, self._seen.journal
        changed = [path for path in now.keys() | seen.keys() if now.get(path) != seen.get(path)]
        if not seen or not all(_has_grown(path, seen.get(path), now.get(path)) for path in changed):
            self.records = journal.read()
            return True
        for path in changed:
            from_byte = max(0, state.size - _LONGEST_LINE) if (state := seen.get(path)) else 0
            for record in journal.records_in(path, from_byte):
                if not (known := self.records.get(record.image)) or record.finished >= known.finished:
                    self.records[record.image] = record
        return False


def _has_grown(path: Path, before: FileState | None, now: FileState | None) -> bool:
    """Shards append to their files; the merged one is only ever replaced."""
    is_a_shards = path.name[0].isdigit()
    return bool(is_a_shards and now and (not before or (now.inode == before.inode and now.size > before.size)))
