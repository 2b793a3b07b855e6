"""`defnet report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from defnet_deploy.cli.terminal import say, say_set_aside


def report(output: Annotated[Path, Argument(metavar="OUT", help="A results folder.")] = Path("defnet-out")) -> None:
    """Rebuild results.csv from all finished work, and write report.html."""
    from defnet_deploy.reporting.job import write_report
    from defnet_deploy.results.folder import ResultsFolder
    from defnet_deploy.results.naming import TABLE_FILE
    from defnet_deploy.results.records import FORMAT

    folder = ResultsFolder(output)
    written = write_report(folder)
    say(f"Model: {written.run.model_name}\nResults: {output / TABLE_FILE}, rows: {written.rows:,}")
    say(f"Report: {written.page}")
    say_set_aside(folder.custody.set_aside.taken_now())
    is_current = written.run.format == FORMAT
    remedy = "run `defnet segment` again" if is_current else "segment them into a new folder"
    if not is_current:
        say("An earlier release wrote this folder, and did not record which photos were left to do")
    if written.stale_masks:
        say(f"Masks that are no longer the ones measured: {written.stale_masks:,}; {remedy}")
    if written.unmeasured:
        say(f"Rows that are not measured yet, or not wholly: {written.unmeasured:,}; {remedy}")
    if written.unprocessed:
        say(f"Incomplete: {written.unprocessed:,} of {written.rows:,} photos are not processed; {remedy}")
        raise Exit(1)
