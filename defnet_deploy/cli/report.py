"""`defnet report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from defnet_deploy.cli.terminal import say


def report(output: Annotated[Path, Argument(metavar="OUT", help="A results folder.")] = Path("defnet-out")) -> None:
    """Rebuild results.csv from all finished work, and write report.html."""
    from defnet_deploy.reporting.page import write_report
    from defnet_deploy.results.folder import ResultsFolder
    from defnet_deploy.results.naming import TABLE_FILE

    folder = ResultsFolder(output)
    run = folder.read_run()
    records = folder.rebuild_table()
    say(f"Model: {run.model_name}\nResults: {output / TABLE_FILE}, rows: {len(records):,}")
    say(f"Report: {write_report(folder, run, records)}")
