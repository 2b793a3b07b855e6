"""Rebuilds the table and the page from all finished work."""

from dataclasses import dataclass
from pathlib import Path

from defnet_deploy.errors import DefnetError
from defnet_deploy.reporting.page import render_page
from defnet_deploy.results.corrections import is_stale, reviewed
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.records import Run


@dataclass(frozen=True)
class Report:
    run: Run
    page: Path
    rows: int
    unprocessed: int
    unmeasured: int
    stale_masks: int
    """Missing, broken, or changed in a way that the row does not reflect."""


def write_report(folder: ResultsFolder) -> Report:
    run = folder.read_run()
    if not (folder.journal.files() or folder.journal.read_inventory()):
        raise DefnetError(f"{folder.journal.folder} is missing or empty, and results.csv is rebuilt from it")
    with folder.locked() as running:
        records = folder.journal.read()
        at_rest = (record for record in records.values() if not any(shard.holds(record.image) for shard in running))
        reviews = {record.image: reviewed(record, folder.custody) for record in at_rest}
        stale = sum(not new or is_stale(new, folder.custody) for new in reviews.values())
        if corrected := {image: new for image, new in reviews.items() if new and new is not records[image]}:
            records |= corrected
            folder.journal.rewrite(records.values(), running)
        rows = folder.write_table(run, records, folder.read_inventory())
    unprocessed = sum(row.is_unprocessed for row in rows)
    unmeasured = sum(not row.result.is_measured(run) for row in rows if row.result and not row.problem)
    page = folder.write_report(render_page(folder.custody, run, rows, unprocessed))
    return Report(run, page, len(rows), unprocessed, unmeasured, stale)
