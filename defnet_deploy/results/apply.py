"""Makes a plan's changes to the folder, all but its tasks. After a kill at any point, the next plan finishes them."""

from contextlib import suppress

from defnet_deploy.files import delete_and_prune
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.naming import COLUMNS_FILE, REPORT_FILE, TABLE_FILE, output_path
from defnet_deploy.results.plan import Plan
from defnet_deploy.results.shards import Shard
from defnet_deploy.results.state import FolderState


def apply_plan(plan: Plan, state: FolderState, running: list[Shard]) -> None:
    """Needs the folder's lock. People's work is saved first, and files go before the records that know them."""
    folder = state.folder
    state.expect_deletion_of(plan.released)
    state.save(running)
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

    if plan.moves:
        folder.moves.make(plan.moves, running)
    if plan.changes_journal:
        folder.journal.rewrite(plan.records.values(), running)
    folder.journal.write_inventory(plan.inventory)
    folder.journal.write_run(plan.run)
    state.run, state.records, state.inventory = plan.run, plan.records, plan.inventory


def files_to_set_aside(plan: Plan, folder: ResultsFolder) -> list[str]:
    """All that the plan, its table and its tasks will set aside, but for any that a task makes just the same."""
    documents, unrecorded = folder.documents, [image for image in plan.inventory.images if image not in plan.records]
    is_set_aside = {
        TABLE_FILE: plan.replaces_table
        or documents.is_users(TABLE_FILE)
        or (not plan.to_delete and folder.table_has_results_of(unrecorded)),
        COLUMNS_FILE: documents.is_users(COLUMNS_FILE),
        REPORT_FILE: plan.outdates_report and documents.is_users(REPORT_FILE),
    }
    in_the_way = (output_path(output, task.stem) for task in plan.tasks for output in task.in_the_way)
    return [*filter(is_set_aside.get, is_set_aside), *(name for name, _ in plan.to_set_aside), *in_the_way]
