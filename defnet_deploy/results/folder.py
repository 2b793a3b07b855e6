"""A results folder. Nothing else writes to one."""

import re
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from defnet_deploy.errors import DefnetError
from defnet_deploy.files import PARTIAL_PATTERN
from defnet_deploy.locks import LockedError, holding
from defnet_deploy.results.custody import Custody
from defnet_deploy.results.journal import Journal, read_run, write_run
from defnet_deploy.results.moves import finish_moves
from defnet_deploy.results.naming import JOURNAL_FOLDER, REPORT_FILE, RUN_FILE, TABLE_FILE, output_path
from defnet_deploy.results.records import Inventory, Outcome, Record, Run, Task
from defnet_deploy.results.shards import Shard
from defnet_deploy.results.table import read_statuses, write_table
from defnet_deploy.text import spreadsheet_text


class ResultsFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.name = str(path)
        self.journal = Journal(self.path / JOURNAL_FOLDER)
        self.custody = Custody(self.path)

    def has_run(self) -> bool:
        return (self.path / RUN_FILE).exists()

    def read_run(self) -> Run:
        if not self.has_run():
            raise DefnetError(f"{self.name} holds no results of `defnet segment`")
        return read_run(Path(self.name, RUN_FILE))

    def write_run(self, run: Run) -> None:
        write_run(self.path / RUN_FILE, run)

    def read_inventory(self) -> Inventory:
        """Where there is none, the table is the best witness of what was found."""
        if inventory := self.journal.read_inventory():
            return inventory
        known = {spreadsheet_text(image) for image in self.journal.read()}
        return Inventory([cell.removeprefix("'") for cell in self._statuses() if cell not in known])

    @contextmanager
    def locked(self) -> Iterator[list[Shard]]:
        """For all changes but a shard's own results. Yields the shards that are running."""
        try:
            self.journal.folder.mkdir(parents=True, exist_ok=True)
            with holding(self.journal.folder / "folder.lock"):
                running = self._running_shards()
                for leftover in self.journal.folder.glob(PARTIAL_PATTERN):
                    leftover.unlink()
                finish_moves(self.journal, self.custody, running)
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
        """Where a shard's files are until they are whole."""
        return self.journal.folder / f"{shard.name}.scratch"

    def store(self, task: Task, outcome: Outcome, shard: Shard) -> Record:
        """Write a photo's outputs. Safe from any thread or machine."""
        if not (result := outcome.record.result):
            return outcome.record
        earlier = task.earlier.result.files if task.earlier and task.earlier.result else {}
        written = {
            output: self.custody.write(
                output_path(output, task.stem), content, earlier.get(output), outcome.record.digest, self.scratch(shard)
            )
            for output, content in outcome.contents.items()
        }
        return outcome.record.with_result(files=result.files | written)

    def write_table(self, run: Run, records: dict[str, Record], inventory: Inventory) -> list[Record]:
        """One row for every photo that was found. Returns them; needs the lock."""
        missing = {image: Record.unprocessed(image) for image in inventory.images if image not in records}
        rows = [record for _, record in sorted((records | missing).items())]
        statuses = self._statuses() if missing else {}
        has_lost_rows = any(statuses.get(spreadsheet_text(image)) == "ok" for image in missing)
        with self.custody.replacing_document(TABLE_FILE, keep_old=has_lost_rows) as temporary:
            write_table(temporary, run, rows)
        return rows

    def write_report(self, page: str) -> Path:
        with self.locked(), self.custody.replacing_document(REPORT_FILE) as temporary:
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


@dataclass(frozen=True)
class Destination:
    """Where one run's outcomes go."""

    run: Run
    folder: ResultsFolder
    shard: Shard
