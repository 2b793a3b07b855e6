"""`defnet report`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Exit

from defnet_deploy.cli.options import Results
from defnet_deploy.cli.terminal import say, warn
from defnet_deploy.errors import DefnetError

if TYPE_CHECKING:
    from defnet_deploy.results.state import FolderState


def report(output: Results = Path("defnet-out")) -> None:
    """Rebuild results.csv from all finished work, and write report.html."""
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
    with saying_what_is_set_aside(folder):
        with up_to_date(state) as running:
            rows = state.write_table()
            if not running and _has_measured_corrections(state):
                rows = state.write_table()
        page = folder.write_report(render_page(folder.path, state.run, rows))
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


def _has_measured_corrections(state: "FolderState") -> bool:
    """Brings corrected photos up to date if it can. Otherwise their rows stay empty where they would be stale."""
    from defnet_deploy.cli.running import Machines
    from defnet_deploy.results.runs import DEFINITIONS
    from defnet_deploy.screening.measuring import Remeasuring
    from defnet_deploy.screening.updating import corrected_photos, needs_network, tasks_for, update

    run = state.run
    tasks = tasks_for(state, corrected_photos(state)) if run.definitions == DEFINITIONS else []
    if not tasks or run.is_superseded:
        return False
    try:
        again = Remeasuring(state.folder)
        if run.has_anatomy and again.run.anatomy != run.anatomy:
            return False
        with ExitStack() as held:
            options = again.options("auto", needs_network=needs_network(state, tasks))
            executor = Machines(again.models).open(options, held, anatomy=run.has_anatomy)
            for record in update(state, tasks, executor):
                warn(f"Failed: {record.image}: {record.failure}")
    except DefnetError as error:
        warn(f"The latest corrections are not measured: {error}")
    return True
