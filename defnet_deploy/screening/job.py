"""A run over a folder: take a snapshot, plan, apply the plan, and do its tasks."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace

from defnet_deploy.errors import DefnetError
from defnet_deploy.execution.executor import Executor
from defnet_deploy.results.apply import apply_plan
from defnet_deploy.results.delivery import Task
from defnet_deploy.results.edited_outputs import adopt_outputs
from defnet_deploy.results.edited_overrides import adopt_overrides
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.plan import Plan, make_plan
from defnet_deploy.results.records import Inventory, Record
from defnet_deploy.results.rows import Row
from defnet_deploy.results.shards import Shard
from defnet_deploy.results.snapshot import InputState, take_snapshot
from defnet_deploy.results.state import FolderState
from defnet_deploy.screening.cohort import read_input
from defnet_deploy.screening.joining import earlier_run, require_ours, settle_run
from defnet_deploy.screening.photos import Photos
from defnet_deploy.screening.request import Request
from defnet_deploy.screening.tasks import run_tasks
from defnet_deploy.screening.updating import tasks_for

logger = logging.getLogger(__name__)


@dataclass
class Summary:
    """How far a run has got."""

    plan: Plan
    state: FolderState
    made: dict[str, Record] = field(default_factory=dict)
    """The latest record of each photo that this run has worked on."""
    failed: Counter[str] = field(default_factory=Counter)
    withdrawn: list[Record] = field(default_factory=list)
    """The photos that turned out to be withdrawn ones with other tags."""
    rows: list[Row] = field(default_factory=list)
    """The whole table, as it was last written."""
    has_company: bool = False
    """Whether other shards were running then."""
    interrupted: bool = False
    resumed: int = 0

    @property
    def total(self) -> int:
        return len(self.plan.own) - len(self.withdrawn)

    @property
    def finished(self) -> int:
        return self.resumed + len(self.made)

    @property
    def done(self) -> int:
        return len(self.made) - self.failed.total()

    def own_rows(self) -> list[Row]:
        own = set(self.plan.own)
        return [row for row in self.rows if row.record.image in own]

    def counts(self) -> dict[str, object]:
        counts = {name: getattr(self, name) for name in ("total", "done", "resumed")}
        counts["poor"] = sum(bool(row.quality and row.quality.reason) for row in self.own_rows())
        counts["unprocessed"] = sum(row.is_unprocessed for row in self.rows)
        return counts | {"interrupted": self.interrupted, "failed": self.failed.total(), "causes": self.failed}

    def count(self, record: Record) -> None:
        if (earlier := self.made.get(record.image)) and earlier.failure:
            self.failed -= Counter([earlier.failure.cause])
        if record.failure:
            self.failed[record.failure.cause] += 1
        self.made[record.image] = record


OnProgress = Callable[[Summary, Record | None], None]


def plan_run(request: Request, folder: ResultsFolder, running: Sequence[Shard] = ()) -> tuple[Plan, FolderState]:
    """Writes nothing. The state has taken in people's new work."""
    busy = DefnetError(f"another run is writing to {folder.name}; wait for it, or use another -o")
    if any(request.shard.overlaps(other) for other in running):
        raise busy
    earlier = earlier_run(folder)
    state = FolderState(folder, earlier or request.options.run)
    photos, withdrawn = Photos(request.listing.root, state.inventory.mounts), folder.journal.read_withdrawn()
    run, earlier = settle_run(request, folder, earlier, state.records, photos)
    state.run = earlier or run
    if earlier and earlier.input == run.input:
        found = read_input(request, state.records, state.inventory, photos, withdrawn)
    else:
        found = replace(read_input(request, {}, Inventory(), photos, withdrawn), absent=set(state.records))
    plan = make_plan(take_snapshot(state, earlier, found), replace(request.options, run=run))
    if running and earlier and (plan.replaces_table or run.conflict_with(earlier) or state.is_of_old_format):
        raise busy
    _require_at_rest(found, running, folder)
    return plan, state


def _require_at_rest(found: InputState, running: Sequence[Shard], folder: ResultsFolder) -> None:
    if any(shard.holds(image) for shard in running for names in found.renames.items() for image in names):
        raise DefnetError(f"photos were renamed while another run is writing to {folder.name}; wait for it")


def screen(
    request: Request, folder: ResultsFolder, executor_for: Callable[[Plan], Executor], on_progress: OnProgress
) -> Summary:
    """`executor_for` is asked before anything changes, so that a network which cannot run costs nothing."""
    require_ours(folder, overwrite=request.options.overwrite)
    with ExitStack() as held:
        with folder.locked() as running:
            plan, state = plan_run(request, folder, running)
            executor = executor_for(plan) if plan.tasks else None
            apply_plan(plan, state, running)
            # Now as well as at the end, so that even a killed run leaves a table of the whole cohort.
            summary = Summary(plan, state, rows=state.write_table(), has_company=bool(running))
            held.enter_context(folder.reserved(request.shard))
        summary.resumed = len(plan.own) - len(plan.tasks)
        on_progress(summary, None)
        if executor:
            _work(summary, request.shard, executor, on_progress)
    return summary


def _work(summary: Summary, shard: Shard, executor: Executor, on_progress: OnProgress) -> None:
    """A photo that has come back is known only once its pixels are read, so its corrections take a second round."""
    state, tasks, started = summary.state, summary.plan.tasks, dict[str, Task]()
    while tasks and not summary.interrupted:
        started |= {task.record.image: task for task in tasks}
        summary.resumed = len(summary.plan.own) - len(started)
        try:
            _do_round(tasks, summary, shard, executor, on_progress)
        except (OSError, DefnetError) as error:
            with suppress(DefnetError):
                _end_round(summary)
            cause = error
            if isinstance(error, OSError):
                cause = DefnetError(f"cannot write to {error.filename2 or state.folder.name}: {error.strerror}")
            raise DefnetError(f"{cause}. Finished photos are kept; the same command goes on from there") from None
        _end_round(summary)
        tasks = _next_tasks(summary, started)


def _do_round(tasks: list[Task], summary: Summary, shard: Shard, executor: Executor, on_progress: OnProgress) -> None:
    try:
        with closing(run_tasks(tasks, summary.state, shard, executor)) as outcomes:
            for record, is_withdrawn in outcomes:
                if is_withdrawn:
                    summary.withdrawn.append(record)
                else:
                    summary.count(record)
                    on_progress(summary, record)
    except KeyboardInterrupt:
        summary.interrupted = True
        on_progress(summary, None)


def _end_round(summary: Summary) -> None:
    """Writes the table. Other shards, and people, may have changed things meanwhile."""
    state, folder = summary.state, summary.state.folder
    with folder.locked() as running:
        state.read()
        state.forget_withdrawn(summary.withdrawn, running)
        try:
            adopt_outputs(state, summary.plan.own)
            adopt_overrides(state)
        except DefnetError as error:
            logger.warning("The table lacks what was saved during the run, since %s", error)
        state.save()
        summary.rows, summary.has_company = state.write_table(), len(running) > 1


def _next_tasks(summary: Summary, started: dict[str, Task]) -> list[Task]:
    """Those of the photos whose corrections are not the ones with which they were made."""
    tasks, others = [], []
    for row in (row for row in summary.own_rows() if row.stale or row.failure):
        now, done = row.corrections, started.get(row.record.image)
        if not done:
            others.append(row.record.image)
        elif (now.drawings, now.fovea) != (done.corrections.drawings, done.corrections.fovea):
            tasks.append(done._replace(record=row.record, corrections=now, in_the_way=()))
    return tasks + tasks_for(summary.state, others)
