"""A results folder: its parts, its locks and its table."""

import re
import shutil
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from defnet_deploy.errors import DefnetError
from defnet_deploy.files import PARTIAL_PATTERN
from defnet_deploy.locks import LockedError, holding
from defnet_deploy.results.documents import Documents
from defnet_deploy.results.journal import Journal
from defnet_deploy.results.moves import Moves
from defnet_deploy.results.naming import COLUMNS_FILE, REPORT_FILE, STUDY_FILES, TABLE_FILE
from defnet_deploy.results.outputs import Outputs
from defnet_deploy.results.records import Inventory
from defnet_deploy.results.runs import DEFINITIONS, Run
from defnet_deploy.results.set_aside import SetAside
from defnet_deploy.results.shards import Shard
from defnet_deploy.results.study.store import StudyStore
from defnet_deploy.results.table import Table, definitions_of, read_statuses, write_table
from defnet_deploy.text import spreadsheet_text


class ResultsFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.name = str(path)
        self.journal, self.set_aside = Journal(self.path), SetAside(self.path)
        self.outputs, self.documents = Outputs(self.path), Documents(self.path, self.set_aside)
        self.moves = Moves(self.journal, self.outputs, self.set_aside)
        self.study = StudyStore(self.path)

    def has_run(self) -> bool:
        return self.journal.run_file.exists()

    def read_run(self) -> Run:
        if not self.has_run():
            raise DefnetError(f"{self.name} holds no results of `defnet segment`")
        return self.journal.read_run()

    def require_journal(self) -> None:
        if not (self.journal.files() or self.journal.read_inventory()):
            raise DefnetError(f"{self.journal.folder} is missing or empty, and results.csv is rebuilt from it")

    def read_inventory(self) -> Inventory:
        """Where there is none, the table is the best witness of what was found."""
        if inventory := self.journal.read_inventory():
            return inventory
        known = {spreadsheet_text(image) for image in self.journal.read()}
        return Inventory([cell.removeprefix("'") for cell in self._statuses() if cell not in known])

    @contextmanager
    def locked(self) -> Iterator[list[Shard]]:
        """All changes but a shard's own results need this. It yields the shards that are running."""
        try:
            self.journal.folder.mkdir(parents=True, exist_ok=True)
            with holding(self.journal.folder / "folder.lock"):
                running = self._running_shards()
                for leftover in self.journal.folder.glob(PARTIAL_PATTERN):
                    leftover.unlink()
                self.moves.finish(running)
                yield running
        except OSError as error:
            raise DefnetError(f"cannot write to {self.name}: {error.strerror}") from None

    @contextmanager
    def reserved(self, shard: Shard) -> Iterator[None]:
        """Enter this while `locked`, which has cleared away what killed runs left."""
        with ExitStack() as held:
            held.enter_context(holding(self._lock(shard)))
            self.scratch(shard).mkdir(exist_ok=True)
            held.callback(shutil.rmtree, self.scratch(shard), ignore_errors=True)
            yield

    def scratch(self, shard: Shard) -> Path:
        """Where a shard's files are until they are journalled."""
        return self.journal.folder / f"{shard.name}.scratch"

    def write_tables(self, run: Run, tables: Mapping[str, Table], unrecorded: list[str]) -> None:
        """`unrecorded` has the photos that the journal lacks. Needs the lock."""
        if run.definitions == DEFINITIONS:
            tables = {**tables, COLUMNS_FILE: definitions_of(tables)}
        for name, table in tables.items():
            keep_old = name == TABLE_FILE and self.table_has_results_of(unrecorded)
            with self.documents.replacing(name, keep_old=keep_old) as temporary:
                write_table(temporary, table)

    def edited_tables(self, *, has_study: bool) -> list[str]:
        """Those that the next writing will set aside."""
        return list(filter(self.documents.is_users, (TABLE_FILE, COLUMNS_FILE, *(STUDY_FILES if has_study else ()))))

    def table_has_results_of(self, images: list[str]) -> bool:
        """If the journal has lost them, the table must be kept."""
        statuses = self._statuses() if images else {}
        return bool(statuses) and any(statuses.get(spreadsheet_text(image)) == "ok" for image in images)

    def write_report(self, page: str) -> Path:
        with self.locked(), self.documents.replacing(REPORT_FILE) as temporary:
            temporary.write_text(page, encoding="utf-8")
        return Path(self.name, REPORT_FILE)

    def _statuses(self) -> dict[str, str]:
        return read_statuses(self.path / TABLE_FILE) if self.has_run() else {}

    def _lock(self, shard: Shard) -> Path:
        return self.journal.folder / f"{shard.name}.lock"

    def _running_shards(self) -> list[Shard]:
        """All are asked at once, since one on another node may take a while to show that it lives."""
        names = (path.stem for path in self.journal.folder.glob("*.scratch"))
        shards = [Shard.parse(name) for name in names if re.fullmatch(r"\d+-of-\d+", name)]
        with ThreadPoolExecutor(len(shards) or 1) as pool:
            cleared = pool.map(self._clear_if_dead, shards)
            return [shard for shard, is_cleared in zip(shards, cleared, strict=True) if not is_cleared]

    def _clear_if_dead(self, shard: Shard) -> bool:
        try:
            with holding(self._lock(shard), wait=False):
                shutil.rmtree(self.scratch(shard), ignore_errors=True)
        except LockedError:
            return False
        return True
