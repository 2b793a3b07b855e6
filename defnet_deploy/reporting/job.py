"""Rebuilds the table and the page from all finished work."""

from dataclasses import dataclass
from pathlib import Path

from defnet_deploy.reporting.page import render_page
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.rows import Row
from defnet_deploy.results.runs import Run


@dataclass(frozen=True)
class Table:
    run: Run
    rows: list[Row]
    corrected: list[str]
    """The photos whose corrections or fovea have changed since they were last worked on."""


def rebuild_table(folder: ResultsFolder) -> Table:
    folder.read_run()
    folder.require_journal()
    with folder.locked() as running:
        run, stored, images = folder.read_run(), folder.journal.read(), folder.read_inventory().images
        overrides, in_use = folder.read_overrides({*images, *stored}, run.input), folder.outputs.in_use()
        records = {
            image: record if any(shard.holds(image) for shard in running) else folder.outputs.look(record, in_use)
            for image, record in stored.items()
        }
        rows = folder.write_table(run, records, images, overrides)

    def has_new_corrections(row: Row) -> bool:
        record = row.record
        has_changed = record.stem and record.corrections != stored[record.image].corrections
        return bool(has_changed or (row.is_outdated and (record.corrections or row.override.fovea)))

    return Table(run, rows, [] if running else [row.record.image for row in rows if has_new_corrections(row)])


def write_report(folder: ResultsFolder, table: Table) -> Path:
    return folder.write_report(render_page(folder.outputs, table.run, table.rows))
