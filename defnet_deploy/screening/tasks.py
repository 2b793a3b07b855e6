"""Runs tasks, and keeps each one's result as it comes."""

from collections.abc import Generator, Sequence
from contextlib import closing

from defnet_deploy.errors import Cause
from defnet_deploy.execution.executor import Executor
from defnet_deploy.results.delivery import Task, deliver
from defnet_deploy.results.records import Record
from defnet_deploy.results.shards import Shard
from defnet_deploy.results.state import FolderState
from defnet_deploy.screening.worker import Worker

_PASSING = (Cause.UNREADABLE, Cause.UNEXPECTED, Cause.TOO_LARGE)
"""Failures that say nothing about a photo which has given a result before."""


def run_tasks(
    tasks: Sequence[Task], state: FolderState, shard: Shard, executor: Executor
) -> Generator[tuple[Record, bool], None, None]:
    """Yields each new record, and whether it is of a withdrawn photo: then nothing of it is kept.

    The shard must be reserved.
    """
    folder, by_image = state.folder, {task.record.image: task for task in tasks}
    worker, withdrawn = Worker(state.run, folder.path, folder.scratch(shard)), folder.journal.read_withdrawn()
    with folder.journal.appending(shard) as append, closing(executor.run(worker, tasks)) as deliveries:
        for delivery in deliveries:
            record, task = delivery.record, by_image[delivery.record.image]
            # Only now are its pixels known. An identical photo that kept its own row has a stem.
            is_withdrawn = record.pixels in withdrawn and not task.record.stem
            if not (is_withdrawn or (record.result and record.failure and record.failure.cause in _PASSING)):
                record = state.records[record.image] = deliver(task, delivery, folder, append)
            yield record, is_withdrawn
