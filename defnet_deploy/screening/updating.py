"""Brings the photos that people have corrected up to date. `report` and `review` both do it this way."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from defnet_deploy.errors import blaming_the_photo
from defnet_deploy.execution.executor import Executor
from defnet_deploy.pipeline import Pipeline
from defnet_deploy.results import encoders
from defnet_deploy.results.delivery import Task
from defnet_deploy.results.identities import read_recorded
from defnet_deploy.results.naming import output_path
from defnet_deploy.results.photo_work import PhotoWork
from defnet_deploy.results.records import Record
from defnet_deploy.results.rows import Row
from defnet_deploy.results.shards import Shard
from defnet_deploy.results.state import FolderState
from defnet_deploy.screening.tasks import run_tasks


def corrected_photos(state: FolderState) -> list[str]:
    """All that have ever been corrected."""
    return [image for image, record in state.records.items() if state.history.entries_for(record)]


def tasks_for(state: FolderState, images: Iterable[str]) -> list[Task]:
    """One for each of these photos that has had a result, and lacks something or has failed.

    Their files must just have been adopted, so that any other in their places is known to be no correction.
    """
    tasks = []
    for row in map(state.row, images):
        if (record := row.record).result and (row.stale or row.failure):
            unknown = (output for output in row.stale.outputs if output not in record.files)
            in_the_way = tuple(each for each in unknown if state.folder.outputs.state(output_path(each, record.stem)))
            tasks.append(Task(record, record.stem, row.corrections, in_the_way=in_the_way))
    return tasks


def update(state: FolderState, tasks: Sequence[Task], executor: Executor) -> list[Record]:
    """Gives the records that have failed. Needs the folder's lock, with no run at work."""
    with state.folder.reserved(Shard()):
        return [record for record, _ in run_tasks(tasks, state, Shard(), executor) if record.failure]


def draw_overlay(row: Row, folder: Path, pipeline: Pipeline) -> bytes:
    """The overlay that `--save overlay` would give the row. Raises `PhotoError`."""
    work = PhotoWork(read_recorded(row.record, row.run.input), row.run, pipeline)
    with blaming_the_photo():
        return encoders.overlay(work.evaluator(row.graph, row.record, folder)[row.graph.anatomy])
