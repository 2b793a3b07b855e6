"""Makes a plan's changes to the folder, all but its tasks. After a kill at any point, the next plan finishes them."""

from contextlib import suppress

from defnet_deploy.files import delete_and_prune
from defnet_deploy.results.naming import REPORT_FILE, STUDY_FILES, TABLE_FILE, output_path
from defnet_deploy.results.plan import Plan
from defnet_deploy.results.shards import Shard
from defnet_deploy.results.state import FolderState


def apply_plan(plan: Plan, state: FolderState, running: list[Shard]) -> None:
    """Needs the folder's lock. People's work is saved first, and files go before the records that know them."""
    folder = state.folder
    state.expect_deletion_of(plan.released)
    state.save(running)
    for name in _tables(state) if plan.replaces_table or plan.to_delete else ():
        folder.documents.discard(name, keep=plan.replaces_table)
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
    state.read_study()


def files_to_set_aside(plan: Plan, state: FolderState) -> list[str]:
    """All that the plan, its tables and its tasks will set aside, but for any that a task makes just the same."""
    folder, unrecorded = state.folder, [image for image in plan.inventory.images if image not in plan.records]
    names = folder.edited_tables(has_study=bool(state.study))
    if plan.replaces_table:
        names += _tables(state)
    if not plan.to_delete and folder.table_has_results_of(unrecorded):
        names.append(TABLE_FILE)
    if plan.outdates_report and folder.documents.is_users(REPORT_FILE):
        names.append(REPORT_FILE)
    names += (name for name, _ in plan.to_set_aside)
    names += (output_path(output, task.stem) for task in plan.tasks for output in task.in_the_way)
    return list(dict.fromkeys(names))


def _tables(state: FolderState) -> list[str]:
    return [TABLE_FILE, *(STUDY_FILES if state.study else ())]
