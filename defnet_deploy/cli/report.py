"""`defnet report`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Exit

from defnet_deploy.cli.options import Results
from defnet_deploy.cli.terminal import say, warn
from defnet_deploy.errors import DefnetError

if TYPE_CHECKING:
    from defnet_deploy.results.folder import ResultsFolder


def report(output: Results = Path("defnet-out")) -> None:
    """Rebuild results.csv from all finished work, and write report.html."""
    from defnet_deploy.cli.running import saying_what_is_set_aside
    from defnet_deploy.reporting.job import rebuild_table, write_report
    from defnet_deploy.results.folder import ResultsFolder
    from defnet_deploy.results.naming import TABLE_FILE
    from defnet_deploy.results.runs import DEFINITIONS
    from defnet_deploy.screening.upgrading import update_command

    folder = ResultsFolder(output)
    with saying_what_is_set_aside(folder):
        table = rebuild_table(folder)
        is_current = table.run.definitions == DEFINITIONS and not table.run.is_superseded
        if table.corrected and is_current and _measure(folder, table.corrected):
            table = rebuild_table(folder)
        page = write_report(folder, table)
    say(f"Model: {table.run.model_name}\nResults: {output / TABLE_FILE}, rows: {len(table.rows):,}\nReport: {page}")
    is_resumable = table.run.is_resumable
    if not is_resumable:
        say("An earlier release wrote this folder, and did not record which photos were left to do")
    if outdated := sum(row.is_outdated for row in table.rows):
        remedy = f"run {update_command(folder, table.run)}" if is_resumable else "segment them into a new folder"
        say(f"Rows that are not measured yet, or not wholly: {outdated:,}; {remedy}")
    if unprocessed := sum(row.is_unprocessed for row in table.rows):
        remedy = "run `defnet segment` again" if is_resumable else "segment them into a new folder"
        say(f"Incomplete: {unprocessed:,} of {len(table.rows):,} photos are not processed; {remedy}")
        raise Exit(1)


def _measure(folder: "ResultsFolder", images: list[str]) -> bool:
    """Brings corrected photos up to date if it can. Otherwise their rows stay empty where they would be stale."""
    from defnet_deploy.cli.running import Machines
    from defnet_deploy.results.plan import Wishes
    from defnet_deploy.screening.job import screen
    from defnet_deploy.screening.measuring import Remeasuring

    try:
        again = Remeasuring(folder)
        if (run := again.run).has_anatomy and run.anatomy != folder.read_run().anatomy:
            return False
        with ExitStack() as held:
            machines, request = Machines(again.models), again.request(Wishes(run, adds_photos=False), images)
            summary = screen(
                request,
                folder,
                lambda plan: machines.open(again.options(plan, "auto"), held, anatomy=run.has_anatomy),
                lambda _, record: (
                    warn(f"Failed: {record.image}: {record.failure}") if record and record.failure else None
                ),
            )
    except DefnetError as error:
        warn(f"The latest corrections are not measured: {error}")
        return False
    if summary.interrupted:
        raise KeyboardInterrupt
    return True
