"""A run over a folder: find what is left to do, do it, and keep every result as it comes."""

from collections import Counter
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from typing import Protocol

from defnet_deploy.errors import DefnetError
from defnet_deploy.results.folder import Destination, ResultsFolder
from defnet_deploy.results.records import Record, Run, Task
from defnet_deploy.screening.joining import Request, require_ours
from defnet_deploy.screening.planning import Plan, Planner


class Executor(Protocol):
    def open(self, run: Run) -> None:
        """Opens every network that the run needs, so that one which cannot run stops it before a result is replaced."""

    def run(self, tasks: list[Task], destination: Destination) -> Generator[Record, None, None]: ...

    def close(self) -> None: ...


@dataclass
class Summary:
    plan: Plan
    resumed: int = 0
    done: int = 0
    poor: int = 0
    edited: int = 0
    failed: Counter[str] = field(default_factory=Counter)
    other_rows: int = 0
    """Rows in results.csv from other shards, or for photos that were not among this run's inputs."""
    unprocessed: int = 0
    """Of all rows."""
    interrupted: bool = False

    @property
    def total(self) -> int:
        return len(self.plan.own)

    @property
    def finished(self) -> int:
        return self.resumed + self.done + self.failed.total()

    def counts(self) -> dict[str, object]:
        counts = {
            name: getattr(self, name) for name in ("total", "done", "resumed", "poor", "unprocessed", "interrupted")
        }
        return counts | {"failed": self.failed.total(), "causes": self.failed}

    def count(self, record: Record, *, resumed: bool) -> None:
        if problem := record.problem:
            self.failed[problem.cause] += 1
        elif record.result:
            self.resumed += resumed
            self.done += not resumed
            self.poor += bool(record.result.quality.reason)
            self.edited += bool(record.result.edit)


OnProgress = Callable[[Summary, Record | None], None]


def screen(request: Request, folder: ResultsFolder, executor: Executor, on_progress: OnProgress) -> Summary:
    require_ours(folder, overwrite=request.overwrite)
    with ExitStack() as held:
        with folder.locked() as running:
            plan = Planner(request, folder, running).plan(before_changes=executor.open)
            # Now as well as at the end, so that even a killed run leaves a table of the whole cohort.
            rows = folder.write_table(plan.run, plan.records, plan.inventory)
            held.enter_context(folder.reserved(request.shard))
        summary = Summary(plan)
        to_do = {task.image for task in plan.tasks}
        for record in (plan.records[image] for image in plan.own if image not in to_do):
            summary.count(record, resumed=True)
            if record.problem:
                on_progress(summary, record)
        on_progress(summary, None)
        if plan.tasks:
            rows = _work(summary, Destination(plan.run, folder, request.shard), executor, on_progress)
    summary.other_rows = len(rows) - summary.total
    summary.unprocessed = sum(row.is_unprocessed for row in rows)
    return summary


def _work(summary: Summary, destination: Destination, executor: Executor, on_progress: OnProgress) -> list[Record]:
    plan, folder = summary.plan, destination.folder
    try:
        with (
            folder.journal.appending(destination.shard) as append,
            closing(executor.run(plan.tasks, destination)) as records,
        ):
            for record in records:
                earlier = plan.records.get(record.image)
                if not _still_stands(earlier, record):
                    append(record)
                    if earlier:
                        folder.custody.discard(earlier, but=record.result.outputs if record.result else ())
                summary.count(record, resumed=False)
                on_progress(summary, record)
    except KeyboardInterrupt:
        summary.interrupted = True
        on_progress(summary, None)
    except (OSError, DefnetError) as error:
        with suppress(DefnetError):
            _rebuild_table(folder)
        cause = f"cannot write to {folder.name}: {error.strerror}" if isinstance(error, OSError) else error
        raise DefnetError(f"{cause}. Finished photos are kept; the same command goes on from there") from None
    return _rebuild_table(folder)


def _rebuild_table(folder: ResultsFolder) -> list[Record]:
    with folder.locked():
        return folder.write_table(folder.read_run(), folder.journal.read(), folder.read_inventory())


def _still_stands(earlier: Record | None, record: Record) -> bool:
    """A photo that is out of reach, or fails although it has not changed, does not lose its good result."""
    return bool(not record.result and earlier and earlier.result and record.digest in ("", earlier.digest))
