"""A run over a folder: take a snapshot, plan, apply the plan, and keep every task's result as it comes."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace

from defnet_deploy.errors import Cause, DefnetError
from defnet_deploy.execution.executor import Executor
from defnet_deploy.results.apply import apply_plan
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.plan import Plan, make_plan
from defnet_deploy.results.records import Inventory, Record
from defnet_deploy.results.rows import Row
from defnet_deploy.results.shards import Shard
from defnet_deploy.results.snapshot import InputState, take_snapshot
from defnet_deploy.screening.cohort import read_input
from defnet_deploy.screening.joining import require_ours, settle_run
from defnet_deploy.screening.photos import Photos
from defnet_deploy.screening.request import Request
from defnet_deploy.screening.worker import Worker

logger = logging.getLogger(__name__)

_PASSING = (Cause.UNREADABLE, Cause.UNEXPECTED, Cause.TOO_LARGE)
"""Failures that say nothing about a photo which has given a result before."""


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
    """This and `outdated` count all rows."""
    outdated: int = 0
    interrupted: bool = False

    @property
    def total(self) -> int:
        return len(self.plan.own)

    @property
    def finished(self) -> int:
        return self.resumed + self.done + self.failed.total()

    def counts(self) -> dict[str, object]:
        names = "total", "done", "resumed", "poor", "unprocessed", "interrupted"
        return {name: getattr(self, name) for name in names} | {"failed": self.failed.total(), "causes": self.failed}

    def count(self, record: Record, *, resumed: bool) -> None:
        if record.failure:
            self.failed[record.failure.cause] += 1
        elif record.result:
            self.resumed += resumed
            self.done += not resumed
            self.poor += bool(record.result.quality.reason)
            self.edited += bool(record.corrections)


OnProgress = Callable[[Summary, Record | None], None]


def plan_run(request: Request, folder: ResultsFolder, running: Sequence[Shard] = ()) -> Plan:
    """Changes nothing."""
    busy = DefnetError(f"another run is writing to {folder.name}; wait for it, or use another -o")
    if any(request.shard.overlaps(other) for other in running):
        raise busy
    records, inventory = folder.journal.read(), folder.read_inventory()
    photos, withdrawn = Photos(request.listing.root, inventory.mounts), folder.journal.read_withdrawn()
    run, earlier = settle_run(request, folder, records, photos)
    if earlier and earlier.input == run.input:
        state = read_input(request, records, inventory, photos, withdrawn)
    else:
        state = replace(read_input(request, {}, Inventory(), photos, withdrawn), absent=set(records))
    plan = make_plan(take_snapshot(folder, run, earlier, records, inventory, state), replace(request.wishes, run=run))
    if running and earlier and (plan.replaces_table or run.conflict_with(earlier) or earlier.format != run.format):
        raise busy
    _require_at_rest(state, running, folder)
    return plan


def _require_at_rest(state: InputState, running: Sequence[Shard], folder: ResultsFolder) -> None:
    if any(shard.holds(image) for shard in running for names in state.renames.items() for image in names):
        raise DefnetError(f"photos were renamed while another run is writing to {folder.name}; wait for it")


def screen(
    request: Request, folder: ResultsFolder, executor_for: Callable[[Plan], Executor], on_progress: OnProgress
) -> Summary:
    """`executor_for` is asked before anything changes, so that a network which cannot run costs nothing."""
    require_ours(folder, overwrite=request.wishes.overwrite)
    with ExitStack() as held:
        with folder.locked() as running:
            plan = plan_run(request, folder, running)
            executor = executor_for(plan) if plan.tasks else None
            for warning in plan.warnings:
                logger.warning("%s", warning)
            apply_plan(plan, folder, running)
            # Now as well as at the end, so that even a killed run leaves a table of the whole cohort.
            rows = folder.write_table(plan.run, plan.records, plan.inventory.images, plan.overrides)
            held.enter_context(folder.reserved(request.shard))
        summary = Summary(plan)
        to_do = {task.record.image for task in plan.tasks}
        for record in (plan.records[image] for image in plan.own if image not in to_do):
            summary.count(record, resumed=True)
        on_progress(summary, None)
        if executor:
            rows = _work(summary, folder, request.shard, executor, on_progress)
    summary.other_rows = len(rows) - summary.total
    summary.unprocessed = sum(row.is_unprocessed for row in rows)
    summary.outdated = sum(row.is_outdated for row in rows)
    return summary


def _work(
    summary: Summary, folder: ResultsFolder, shard: Shard, executor: Executor, on_progress: OnProgress
) -> list[Row]:
    plan = summary.plan
    worker = Worker(plan.run, folder.outputs, folder.scratch(shard))
    try:
        with folder.journal.appending(shard) as append, closing(executor.run(worker, plan.tasks)) as deliveries:
            for delivery in deliveries:
                record = delivery.record
                if not (record.result and record.failure and record.failure.cause in _PASSING):
                    record = folder.outputs.deliver(delivery, append)
                summary.count(record, resumed=False)
                on_progress(summary, record)
    except KeyboardInterrupt:
        summary.interrupted = True
        on_progress(summary, None)
    except (OSError, DefnetError) as error:
        with suppress(DefnetError):
            _rebuild_table(folder, plan)
        cause = (
            f"cannot write to {error.filename2 or folder.name}: {error.strerror}"
            if isinstance(error, OSError)
            else error
        )
        raise DefnetError(f"{cause}. Finished photos are kept; the same command goes on from there") from None
    return _rebuild_table(folder, plan)


def _rebuild_table(folder: ResultsFolder, plan: Plan) -> list[Row]:
    """Other shards, and the user, may have changed things meanwhile."""
    with folder.locked():
        run, records, images, overrides = (
            folder.read_run(),
            folder.journal.read(),
            folder.read_inventory().images,
            plan.overrides,
        )
        try:
            overrides = folder.read_overrides({*images, *records}, run.input)
        except DefnetError as error:
            logger.warning("The table has the overrides that the run began with, since %s", error)
        return folder.write_table(run, records, images, overrides)
