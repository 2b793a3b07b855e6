"""`defnet report`."""

import threading
from contextlib import ExitStack, closing, suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Exit

from defnet_deploy.cli.options import Results
from defnet_deploy.cli.terminal import say, warn
from defnet_deploy.errors import DefnetError

if TYPE_CHECKING:
    from collections.abc import Callable

    from defnet_deploy.execution.threads import Threads
    from defnet_deploy.reporting.page import Extras
    from defnet_deploy.results.rows import Row
    from defnet_deploy.results.state import FolderState


def report(output: Results = Path("defnet-out")) -> None:
    """Rebuild results.csv from all finished work, and write report.html."""
    from defnet_deploy.cli import studying
    from defnet_deploy.cli.running import say_what_became_of_work, saying_what_is_set_aside
    from defnet_deploy.reporting.page import render_page
    from defnet_deploy.results.adoption import up_to_date
    from defnet_deploy.results.folder import ResultsFolder
    from defnet_deploy.results.naming import TABLE_FILE
    from defnet_deploy.results.state import FolderState
    from defnet_deploy.screening.upgrading import update_command

    folder = ResultsFolder(output)
    folder.read_run()
    folder.require_journal()
    state = FolderState(folder)
    with saying_what_is_set_aside(folder), ExitStack() as held:
        open_executor = cache(partial(_open_networks, state, held))
        with up_to_date(state) as running:
            rows = state.write_table()
            if not running and _has_measured_corrections(state, open_executor):
                rows = state.write_table()
        if not running and _is_current(state) and (summary := studying.follow(state, open_executor)):
            rows = summary.rows
        page = folder.write_report(render_page(folder.path, state.run, rows, _extras(state, rows, open_executor)))
    say_what_became_of_work(state, is_running=bool(running))
    say(f"Model: {state.run.model_name}\nResults: {output / TABLE_FILE}, rows: {len(rows):,}\nReport: {page}")
    is_resumable = state.run.is_resumable
    if not is_resumable:
        say("An earlier release wrote this folder, and did not record which photos were left to do")
    if outdated := sum(row.is_outdated for row in rows):
        remedy = f"run {update_command(folder, state.run)}" if is_resumable else "segment them into a new folder"
        say(f"Rows that are not measured yet, or not wholly: {outdated:,}; {remedy}")
    if unprocessed := sum(row.is_unprocessed for row in rows):
        remedy = "run `defnet segment` again" if is_resumable else "segment them into a new folder"
        say(f"Incomplete: {unprocessed:,} of {len(rows):,} photos are not processed; {remedy}")
        raise Exit(1)


def _extras(state: "FolderState", rows: "list[Row]", open_executor: "Callable[[], Threads]") -> "Extras":
    from defnet_deploy.reporting.page import Extras
    from defnet_deploy.reporting.study import StudyFigures
    from defnet_deploy.screening.updating import draw_overlay

    lock = threading.Lock()

    def overlay_of(row: "Row") -> bytes | None:
        with suppress(DefnetError), lock:
            return (
                draw_overlay(row, state.folder.path, open_executor().segmenter.pipeline) if _is_current(state) else None
            )
        return None

    study = StudyFigures(state.study, state.tables, rows) if state.study and state.tables else None
    return Extras(study, lambda row: state.history.is_blind(row.record), overlay_of)


def _is_current(state: "FolderState") -> bool:
    """Whether this release would make the folder's results just as they were made."""
    from defnet_deploy.results.runs import DEFINITIONS

    return state.run.definitions == DEFINITIONS and not state.run.is_superseded


def _open_networks(state: "FolderState", held: ExitStack) -> "Threads":
    from defnet_deploy.execution.threads import Threads
    from defnet_deploy.screening.measuring import Remeasuring

    again, run = Remeasuring(state.folder), state.run
    if run.has_anatomy and again.run.anatomy != run.anatomy:
        raise DefnetError("this release has other anatomy models; run `defnet measure`")
    model, *anatomy = again.models.values()
    threads = held.enter_context(closing(Threads(model, again.options_if_possible("auto"), anatomy=anatomy)))
    threads.open(anatomy=run.has_anatomy)
    return threads


def _has_measured_corrections(state: "FolderState", open_executor: "Callable[[], Threads]") -> bool:
    """Brings corrected photos up to date if it can. Otherwise their rows stay empty where they would be stale."""
    from defnet_deploy.screening.updating import corrected_photos, tasks_for, update

    if not (tasks := tasks_for(state, corrected_photos(state))) or not _is_current(state):
        return False
    try:
        for record in update(state, tasks, open_executor()):
            warn(f"Failed: {record.image}: {record.failure}")
    except DefnetError as error:
        warn(f"The latest corrections are not measured: {error}")
    return True
