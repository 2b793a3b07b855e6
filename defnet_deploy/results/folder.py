"""A results folder: whose it is, who is writing to it, and what it holds."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import filelock

from defnet_deploy.errors import DefnetError
from defnet_deploy.files import write_atomically
from defnet_deploy.results.journal import read_journals, read_run, write_run
from defnet_deploy.results.naming import JOURNAL_FOLDER, REPORT_FILE, RESULT_NAMES, RUN_FILE, TABLE_FILE, output_path
from defnet_deploy.results.records import Outcome, Record, Result, Run
from defnet_deploy.results.shards import Shard
from defnet_deploy.results.table import write_table


@dataclass(frozen=True)
class Destination:
    """Where one run's outcomes go."""

    run: Run
    folder: "ResultsFolder"
    shard: Shard


class ResultsFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._journals = path / JOURNAL_FOLDER

    def journal(self, shard: Shard) -> Path:
        return self._journals / f"{shard.name}.jsonl"

    def scratch(self, shard: Shard) -> Path:
        """Where a shard's files are until they are whole."""
        return self._journals / f"{shard.name}.scratch"

    def read_run(self) -> Run:
        if not (path := self.path / RUN_FILE).exists():
            raise DefnetError(f"{self.path} holds no results of `defnet segment`")
        return read_run(path)

    def read_records(self) -> dict[str, Record]:
        return read_journals(self._journals)

    def store(self, outcome: Outcome, shard: Shard) -> Record:
        """Write a photo's outputs. Safe from any thread or machine."""
        if result := outcome.record.result:
            for output, content in outcome.contents.items():
                write_atomically(self.path / output_path(output, result.stem), content, self.scratch(shard))
        return outcome.record

    def is_whole(self, result: Result) -> bool:
        """Sizes are compared because a power cut can leave a renamed file empty."""
        try:
            return all(
                os.stat(f"{self.path}/{output_path(output, result.stem)}").st_size == size
                for output, size in result.sizes.items()
            )
        except OSError:
            return False

    def remove_outputs(self, result: Result, unless_in: Result | None = None) -> None:
        kept = unless_in.sizes if unless_in and unless_in.stem == result.stem else {}
        for output in result.sizes.keys() - kept.keys():
            (self.path / output_path(output, result.stem)).unlink(missing_ok=True)

    def rebuild_table(self) -> list[Record]:
        """Merge all shards' work into results.csv, and return its rows. A bad file that has gone leaves no row."""
        with self._folder_lock():
            run = self.read_run()
            if not any(self._journals.glob("*.jsonl")):
                raise DefnetError(f"{self._journals} is missing or empty, and results.csv is rebuilt from it")
            root = Path(run.input)
            is_mounted = root.is_dir()
            records = [
                record
                for record in self.read_records().values()
                if record.result or not is_mounted or os.path.lexists(root / record.image)
            ]
            records.sort(key=lambda record: record.image)
            write_table(self.path / TABLE_FILE, run, records)
            return records

    @contextmanager
    def claim(self, run: Run, shard: Shard, *, overwrite: bool) -> Iterator[Run]:
        """Reserve a shard of the folder for `run`, and yield the settings in force there."""
        taken = [name for name in RESULT_NAMES if (self.path / name).exists()]
        if taken and not (overwrite or (self.path / RUN_FILE).exists()):
            raise DefnetError(f"{self.path} already has a {taken[0]}; choose another -o, or use --overwrite")
        with ExitStack() as held:
            try:
                self._journals.mkdir(parents=True, exist_ok=True)
                with self._folder_lock():
                    running = self._running_shards()
                    if any(shard.overlaps(other) for other in running):
                        raise DefnetError(f"another run is writing to {self.path}; wait for it, or use another -o")
                    run = self._reconcile(run, overwrite=overwrite, is_busy=bool(running))
                    write_run(self.path / RUN_FILE, run)
                    held.enter_context(filelock.FileLock(self._journals / f"{shard.name}.lock"))
                    shutil.rmtree(self.scratch(shard), ignore_errors=True)
                    self.scratch(shard).mkdir(exist_ok=True)
                    held.callback(shutil.rmtree, self.scratch(shard), ignore_errors=True)
            except OSError as error:
                raise DefnetError(f"cannot write to {self.path}: {error.strerror}") from None
            yield run

    def _folder_lock(self) -> filelock.BaseFileLock:
        return filelock.FileLock(self._journals / "folder.lock")

    def _running_shards(self) -> list[Shard]:
        """The system drops a lock when its process dies, so a killed run blocks nobody."""
        running = []
        for path in self._journals.glob("*-of-*.lock"):
            try:
                with filelock.FileLock(path, timeout=0):
                    pass
            except filelock.Timeout:
                running.append(Shard.parse(path.stem))
        return running

    def check_apart_from(self, root: Path, images: list[str]) -> None:
        """Refuse a folder where outputs could land among the inputs."""
        path = self.path.resolve()
        if path.is_relative_to(root):
            prefix = "".join(f"{part}/" for part in path.relative_to(root).parts)
            holds_photos = any(image.startswith(prefix) for image in images)
        else:
            holds_photos = any(root.is_relative_to(path / name) for name in RESULT_NAMES)
        if holds_photos:
            raise DefnetError(f"{self.path} holds some of the photos; give the results their own folder with -o")

    def _reconcile(self, run: Run, *, overwrite: bool, is_busy: bool) -> Run:
        if (self.path / RUN_FILE).exists():
            try:
                earlier = self.read_run()
            except DefnetError:
                if not overwrite:
                    raise
                conflict: str | None = "an unknown run"
            else:
                if not (conflict := run.conflict_with(earlier)):
                    return run if overwrite and not is_busy else run.continuing(earlier)
        elif any(self._journals.glob("*.jsonl")):
            conflict = "an unknown run"
        else:
            return run

        if not overwrite or is_busy:
            raise DefnetError(f"{self.path} holds results from {conflict}; choose another -o, or use --overwrite")
        for record in self.read_records().values():
            if record.result:
                self.remove_outputs(record.result)
        for path in (*self._journals.glob("*.jsonl"), self.path / TABLE_FILE, self.path / REPORT_FILE):
            path.unlink(missing_ok=True)
        return run
