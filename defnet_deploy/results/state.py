"""A results folder in memory: its run, its records and the history of its corrections."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from defnet_deploy.errors import DefnetError
from defnet_deploy.results.columns import STUDY_COLUMNS
from defnet_deploy.results.corrections import Changes, Corrections
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.history import HISTORY_FILE, History, entry_for
from defnet_deploy.results.identities import link_photos
from defnet_deploy.results.naming import TABLE_FILE, name_digest
from defnet_deploy.results.overrides import Overrides
from defnet_deploy.results.records import FileState, Record
from defnet_deploy.results.rows import Row, rows_of
from defnet_deploy.results.runs import FORMAT, Run
from defnet_deploy.results.shards import Shard
from defnet_deploy.results.stages import Stages
from defnet_deploy.results.study.filing import Study
from defnet_deploy.results.study.store import Settings
from defnet_deploy.results.study.tables import StudyTables
from defnet_deploy.results.table import Watch, table_of

logger = logging.getLogger(__name__)


class FolderState:
    """Changes count at once, and reach the disk with `save`. Only one thread may use it at a time."""

    def __init__(self, folder: ResultsFolder, run: Run | None = None) -> None:
        """`run` stands in for the folder's own, which it may not have yet."""
        self.folder = folder
        self.revision = 0
        """It counts the times that other commands have changed the records."""
        self.remarks: dict[str, list[str]] = defaultdict(list)
        """What became of people's work, for the command to say: some names under each label."""
        self.read(run)

    def read(self, run: Run | None = None) -> None:
        """Reads all from the disk, and forgets whatever is not saved."""
        journal = self.folder.journal
        self._run_file, self._marks = FileState.of(journal.run_file), journal.marks()
        self.run = run or self.folder.read_run()
        self.records = journal.read()
        self.inventory = self.folder.read_inventory()
        self.history = History(self.folder.path)
        self.overrides: Overrides | None = None
        """As it was last adopted."""
        self.waiting: dict[str, Changes] = {}
        """Its cells for photos that no run has read yet, by name."""
        self._unsaved: dict[str, Record] = {}
        self._unlinked = set(self.records)
        self._names_by_digest: dict[str, list[str]] = defaultdict(list)
        for record in self.records.values() if self.is_of_old_format else ():
            self._names_by_digest[record.digest].append(record.image)
        self.read_study()
        self.tables: StudyTables | None = None
        """Those of its study, as they were last made."""
        self.revision += 1

    def read_study(self) -> None:
        store = self.folder.study
        self._study_marks = store.marks()
        self.study: Study | None = None
        if settings := store.read_settings():
            self.take_study(settings)

    def take_study(self, settings: Settings) -> Study:
        self.study = Study(settings, self.folder.study.read_pairs(), self.images(), self.records)
        return self.study

    @property
    def run(self) -> Run:
        return self.stages.run

    @run.setter
    def run(self, run: Run) -> None:
        self.stages = Stages(run)

    @property
    def is_of_old_format(self) -> bool:
        """Then saving upgrades the folder, which its own release can then no longer open."""
        return self.run.format != FORMAT

    def record(self, image: str) -> Record:
        return self.records.get(image) or Record.unprocessed(image)

    def corrections(self, record: Record) -> Corrections:
        found = self.history.corrections(record)
        waiting = None if record.digest else self.waiting.get(record.image)
        return found.changed(waiting) if waiting else found

    def row(self, image: str) -> Row:
        record = self.record(image)
        return Row(record, self.corrections(record), self.stages)

    def stated_eye(self, image: str) -> str:
        """The side that the study's pattern or table gives the photo, if any."""
        identifier = self.study.identifiers.get(image) if self.study else None
        return (identifier.eye or "") if identifier else ""

    def filed_row(self, image: str) -> Row:
        """With its `filing`, which takes all of its participant's rows."""
        if not (self.study and (identifier := self.study.identifiers.get(image))):
            return self.row(image)
        (participant,) = self.study.file(map(self.row, self.study.images_of[identifier.participant]))
        return next(row for row in participant.rows if row.record.image == image)

    def rows(self, watched: Watch = iter) -> list[Row]:
        """One for every photo that was found, with its `filing`."""
        rows = list(watched(rows_of(self.stages, self.records, self.inventory.images, self.corrections)))
        self.tables = StudyTables.of(self.study, self.run, rows, watched) if self.study else None
        return rows

    def images(self) -> set[str]:
        return {*self.inventory.images, *self.records}

    def count_away(self) -> int:
        """The number of photos that have corrections, and no row."""
        present = {digest for record in self.records.values() for digest in (record.identity, record.pixels)}
        return sum(present.isdisjoint(digests) for digests in self.history.corrected_photos())

    def enter(self, record: Record, by: str, changes: Changes, **more: object) -> None:
        """Adds an edit of that photo to the history, with any `more` of an entry's fields."""
        twins = self._names_by_digest[record.digest] if self.is_of_old_format and record.digest else ()
        not_for = tuple(name_digest(image) for image in twins if image != record.image)
        self.history.add(replace(entry_for(record, by, changes), not_for=not_for, **more))
        self._unlinked.add(record.image)

    def revise(self, record: Record) -> None:
        self.records[record.image] = self._unsaved[record.image] = record

    def expect_deletion_of(self, records: Iterable[Record]) -> None:
        """Notes that we are about to delete their files, which after a kill would else look like a person's doing."""
        for record in records:
            if any(file.drawing for file in record.files.values()):
                files = {output: replace(file, drawing="", fingerprint="") for output, file in record.files.items()}
                self.revise(record.revised(files=files))

    def forget_withdrawn(self, records: Sequence[Record], running: list[Shard]) -> None:
        """Takes out the rows of withdrawn photos that came back in other files, and remembers those files too."""
        journal, names = self.folder.journal, {record.image for record in records}
        if names.isdisjoint(self.images()):
            return
        journal.write_withdrawn(
            journal.read_withdrawn() | {each.digest: each.state.size for each in records if each.state}
        )
        if not names.isdisjoint(self.records):
            self.records = {image: record for image, record in self.records.items() if image not in names}
            journal.rewrite(self.records.values(), running)
        self.inventory.images = [image for image in self.inventory.images if image not in names]
        journal.write_inventory(self.inventory)

    def refresh(self) -> None:
        """Reads what other commands have changed. Needs the folder's lock."""
        journal, has_other_history = self.folder.journal, self.history.has_changed_on_disk()
        marks = journal.marks()
        added = journal.read_after(self._marks, marks) if FileState.of(journal.run_file) == self._run_file else None
        if added is None or (has_other_history and not self.history.is_saved):
            self.read()
            return
        self._marks = marks
        for record in added:
            if record.finished > self.record(record.image).finished:
                self.records[record.image] = record
                self._unlinked.add(record.image)
                self.revision += 1
        if has_other_history:
            self.history, self.overrides = History(self.folder.path), None
        if self.folder.study.marks() != self._study_marks:
            self.read_study()
            self.revision += 1

    def save(self, running: Sequence[Shard] = ()) -> None:
        """Needs the folder's lock. The history goes first, since a kill must not leave records that vouch for more."""
        journal = self.folder.journal
        if self.is_of_old_format and running:
            raise DefnetError(f"another run is writing to {self.folder.name}; wait for it")
        link_photos(self.history, map(self.record, sorted(self._unlinked)), self.run.input)
        self._unlinked.clear()
        if (lost := journal.read_history_length() - self.history.saved) > 0:
            logger.warning(
                "%s has lost %s edits, as if an older copy was put back; restore the newest", HISTORY_FILE, lost
            )
        self.history.save()
        if self.history.saved != journal.read_history_length():
            journal.write_history_length(self.history.saved)
        if self.is_of_old_format:
            inventory, self.run = self.folder.read_inventory(), replace(self.run, format=FORMAT)
            journal.rewrite(self.records.values(), [])
            journal.write_inventory(inventory)
            journal.write_run(self.run)
        elif self._unsaved:
            with journal.appending(None) as append:
                for record in self._unsaved.values():
                    append(record)
        self._unsaved.clear()

    def write_table(self, watched: Watch = iter) -> list[Row]:
        """Writes results.csv and any study's tables, and returns the rows. Needs the lock."""
        rows, columns = self.rows(watched), dict.fromkeys((*self.run.columns, *(STUDY_COLUMNS if self.study else ())))
        if "excluded" not in columns and any(row.corrections.excluded or row.corrections.reviewed for row in rows):
            columns |= dict.fromkeys(("excluded", "reviewed"))  # Releases before 0.4.0 had neither.
        tables = {TABLE_FILE: table_of(columns, watched(rows))} | (self.tables.by_file() if self.tables else {})
        self.folder.write_tables(
            self.run, tables, [image for image in self.inventory.images if image not in self.records]
        )
        return rows
