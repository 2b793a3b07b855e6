"""Makes a plan's changes to the folder, all but its tasks. After a kill at any point, the next plan finishes them."""

from contextlib import suppress

from defnet_deploy.files import delete_and_prune, write_atomically
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.naming import OVERRIDES_FILE, REPORT_FILE, TABLE_FILE
from defnet_deploy.results.plan import Plan
from defnet_deploy.results.shards import Shard


def apply_plan(plan: Plan, folder: ResultsFolder, running: list[Shard]) -> None:
    """Needs the folder's lock. Files go before the records that know them."""
    if plan.replaces_table or plan.to_delete:
        folder.documents.discard(TABLE_FILE, keep=plan.replaces_table)
    if plan.outdates_report:
        folder.documents.discard(REPORT_FILE)
    for name, digest in plan.to_set_aside:
        with suppress(FileNotFoundError):
            folder.set_aside.take_picture(name, digest)
        delete_and_prune(folder.path / name, folder.path)
    for name in plan.to_delete:
        delete_and_prune(folder.path / name, folder.path)
    if plan.withdrawn:
        staying = {record.digest: record.stem for record in plan.records.values() if record.stem}
        folder.set_aside.withdraw({stem: record.digest for stem, record in plan.withdrawn.items()}, staying)

    overrides = plan.overrides.sheet.encode() if plan.changes_overrides else None
    if plan.drops_overrides:
        folder.set_aside.copy_document(OVERRIDES_FILE)
    if plan.moves:
        folder.moves.make(plan.moves, overrides, running)
    elif overrides is not None:
        write_atomically(folder.path / OVERRIDES_FILE, overrides, folder.journal.folder)
    if plan.changes_journal:
        folder.journal.rewrite(plan.records.values(), running)
    folder.journal.write_inventory(plan.inventory)
    folder.journal.write_run(plan.run)
