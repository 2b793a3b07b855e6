"""What `segment`, `measure` and `redo` share: running a request, and saying what it did or would do."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from defnet_deploy.backends.options import Options
from defnet_deploy.cli import studying
from defnet_deploy.cli.interrupts import INTERRUPTED
from defnet_deploy.cli.terminal import STANDARD_OUTPUT, progress_bar, save_json, say, say_files, say_set_aside, warn
from defnet_deploy.execution.executor import Executor
from defnet_deploy.execution.threads import Threads
from defnet_deploy.extras import require_extra
from defnet_deploy.model.model_set import ModelSet
from defnet_deploy.results.apply import files_to_set_aside
from defnet_deploy.results.edited_outputs import ADOPTED, DROPPED
from defnet_deploy.results.edited_overrides import TAKEN_BACK
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.naming import TABLE_FILE
from defnet_deploy.results.plan import Plan
from defnet_deploy.results.records import Record
from defnet_deploy.results.runs import Run
from defnet_deploy.results.state import FolderState
from defnet_deploy.results.unused import unused_work
from defnet_deploy.screening.job import Summary, plan_run, screen
from defnet_deploy.screening.joining import require_ours
from defnet_deploy.screening.measuring import Remeasuring
from defnet_deploy.screening.request import Request
from defnet_deploy.screening.upgrading import require_photos
from defnet_deploy.text import printable

_FAILURES_SHOWN = 20


@dataclass(frozen=True)
class Machines:
    """Where the work is to run."""

    models: ModelSet
    workers: int | None = None
    ray: str | None = None

    def open(self, options: Options, held: ExitStack, *, anatomy: bool) -> Executor:
        executor: Executor
        if self.ray is None:
            model, *others = self.models.values()
            executor = Threads(model, options, self.workers, anatomy=others)
        else:
            require_extra("ray", "--ray")
            from defnet_deploy.execution.cluster import Cluster

            executor = Cluster(self.ray, self.models, options, self.workers, lambda each: say(f"Actors run {each}"))
        held.enter_context(closing(executor))
        executor.open(anatomy=anatomy)
        say(f"Backend: {executor}")
        return executor

    def opener(self, options: Options, held: ExitStack, *, anatomy: bool = True) -> Callable[[], Executor]:
        """Opens them when it is first called."""
        return cache(lambda: self.open(options, held, anatomy=anatomy))


def opened_for(plan: Plan, asked: Run, executor: Executor) -> Executor:
    """The folder may keep anatomy on, although the command did not ask for it."""
    if plan.run.has_anatomy and not asked.has_anatomy:
        executor.open(anatomy=True)
    return executor


@contextmanager
def saying_what_is_set_aside(folder: ResultsFolder) -> Iterator[None]:
    """It says so also if the command then fails."""
    try:
        yield
    finally:
        say_set_aside(folder.set_aside.taken_now())


def run_request(
    request: Request, folder: ResultsFolder, executor_for: Callable[[Plan], Executor], label: str
) -> Summary:
    """`executor_for` must give the same executor each time."""
    with progress_bar(label) as advance:

        def show(summary: Summary, record: Record | None) -> None:
            if record and record.failure and summary.failed.total() <= _FAILURES_SHOWN:
                warn(f"Failed: {record.image}: {record.failure}")
            if summary.interrupted:
                command = "the same command without --overwrite" if request.options.overwrite else "the same command"
                say(f"Interrupted with {summary.total - summary.finished:,} to go; {command} resumes")
            advance(summary.finished / max(summary.total, 1), f"{summary.finished:,} of {summary.total:,}")

        summary = screen(request, folder, executor_for, show)
    if request.shard.total == 1 and not summary.interrupted and summary.plan.run.measure:
        studying.follow(summary.state, lambda: executor_for(summary.plan))
    return summary


def remake(
    request: Request,
    folder: ResultsFolder,
    again: Remeasuring,
    machines: Machines,
    backend: str,
    is_dry: bool,
    json_file: Path | None,
    started: float,
) -> int:
    """Runs `measure` or `redo`, and gives the exit status."""

    def options_for(plan: Plan) -> Options:
        if request.options.redo:
            require_photos(plan)
        return again.options(backend, needs_network=plan.needs_network)

    if is_dry:
        options_for(dry_run(request, folder, json_file))
        return 0
    opened: list[Executor] = []

    def executor_for(plan: Plan) -> Executor:
        if not opened:
            opened.append(machines.open(options_for(plan), held, anatomy=plan.run.has_anatomy))
        return opened[0]

    with saying_what_is_set_aside(folder), ExitStack() as held:
        summary = run_request(request, folder, executor_for, "Redoing" if request.options.redo else "Measuring")
    return conclude(summary, request, folder, started, json_file)


def say_what_became_of_work(state: FolderState, *, is_running: bool = False) -> None:
    """Names what was taken into the history, and all that people have put into the folder and that does not count."""
    remarks = {} if state.is_of_old_format else state.remarks  # Nothing has been saved in such a folder.
    for label, names in (remarks | unused_work(state, is_running=is_running)).items():
        say_files(label, list(dict.fromkeys(names)))


def conclude(summary: Summary, request: Request, folder: ResultsFolder, started: float, json_file: Path | None) -> int:
    """Prints the summary, and gives the exit status."""
    plan, seconds, skipped = summary.plan, time.monotonic() - started, request.listing.skipped
    counts, own = summary.counts(), summary.own_rows()
    if plan.run.has_anatomy:
        say(f"Anatomy: {' and '.join(plan.run.anatomy_names)}")
    failed = f"{summary.failed.total():,} failed" + (f" ({_itemised(summary.failed)})" if summary.failed else "")
    speed = f"{summary.done / seconds:.1f} photos per second"
    say(f"{summary.done:,} done, {summary.resumed:,} resumed, {failed} in {seconds:.1f} s; {speed}")
    if skipped:
        say(f"Skipped {_itemised(skipped)}")
    for count, remark in (
        (counts["poor"], "Poor quality: {:,}; `defnet report` shows them"),
        (
            sum(bool(row.result and row.corrections.drawings) for row in own),
            "Photos with corrections, kept and measured: {:,}",
        ),
        (sum(row.review_has_lapsed for row in own), "Reviewed only with an earlier result, and so waiting again: {:,}"),
        (len(plan.moves), "Recognised under a new name: {:,}"),
        (len(plan.removed), "Rows dropped, since their photos have left: {:,}"),
        (
            summary.state.count_away(),
            "Corrected photos that are not in the table: {:,}; their corrections stay until `defnet withdraw`",
        ),
        (plan.passed_over + len(summary.withdrawn), "Withdrawn earlier, and so left out: {:,}"),
        (
            plan.other_pixel_size,
            "Finished rows that keep another pixel size: {:,}; --overwrite or overrides.csv changes it",
        ),
        (len(summary.rows) - len(own), "Other rows in the table: {:,}"),
        (counts["unprocessed"], "Rows that are not processed yet: {:,}"),
        (
            sum(row.is_outdated for row in summary.rows),
            "Rows that lack values or files: {:,}; `defnet measure` makes them",
        ),
    ):
        if count:
            say(remark.format(count))
    say_what_became_of_work(summary.state, is_running=summary.has_company)
    if "dicom" in plan.run.save:
        say("The DICOM results carry the patients' identifiers")
    say(f"Results: {(table := Path(folder.name, TABLE_FILE))}")
    if json_file:
        about = {"results": printable(str(table)), "model": plan.run.model, "version": plan.run.version}
        save_json(json_file, about | {"seconds": round(seconds, 2)} | counts | {"skipped": skipped})
    return INTERRUPTED if summary.interrupted else 1 if summary.failed else 0


def dry_run(request: Request, folder: ResultsFolder, json_file: Path | None) -> Plan:
    require_ours(folder, overwrite=request.options.overwrite)
    plan, state = plan_run(request, folder)
    steps: dict[str, list[str]] = defaultdict(list)
    for task in plan.tasks:
        steps["make" if task.reason == "new" else f"redo ({task.reason})"].append(task.record.image)
    steps["follow to a new name"] = [f"{move.old_image} to {move.record.image}" for move in plan.moves]
    steps["keep in corrections/"] = state.remarks.pop(ADOPTED, [])
    steps["drop the correction"] = state.remarks.pop(DROPPED, [])
    steps["take back"] = state.remarks.pop(TAKEN_BACK, [])
    steps["set aside"] = files_to_set_aside(plan, state)
    steps["drop the row of"] = plan.removed
    steps["delete, or make again"] = plan.to_delete
    for step, names in () if str(json_file) == STANDARD_OUTPUT else steps.items():
        say_files(f"Would {step}", names)
    say_what_became_of_work(state, is_running=True)
    say(f"Dry run: {len(plan.tasks):,} of {len(plan.own):,} photos to do; nothing was written")
    if json_file:
        save_json(json_file, {step: list(map(printable, names)) for step, names in steps.items() if names})
    return plan


def _itemised(counts: Counter[str]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in counts.most_common())
