"""One task's way from its photo to a new record, and to files that wait in the scratch folder."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from defnet_deploy.errors import Cause, DefnetError, PhotoError, blaming_the_photo
from defnet_deploy.execution.executor import Execute
from defnet_deploy.files import file_digest
from defnet_deploy.pipeline import Pipeline
from defnet_deploy.results.making import Making
from defnet_deploy.results.outputs import Delivery, Outputs
from defnet_deploy.results.plan import Task
from defnet_deploy.results.records import Failure, FileState
from defnet_deploy.results.runs import Run


@dataclass(frozen=True)
class Worker:
    run: Run
    outputs: Outputs
    scratch: Path

    def __call__(self, task: Task, execute: Execute) -> Delivery:
        """A bad photo gives a failed record. A bad backend raises, since it would fail all others too."""
        if not self.scratch.is_dir():
            raise DefnetError(f"a worker cannot see {self.outputs.folder}; on a cluster it must be on a shared disk")
        try:
            delivery: Delivery | OSError = execute(partial(self._make, task))
        except PhotoError as error:  # Its process was lost, and with it what `_make` had seen.
            return _failed(self._look(task), error)
        if isinstance(delivery, OSError):
            raise delivery
        return delivery

    def _make(
        self, task: Task, pipeline: Pipeline, on_stage: Callable[[str], None] = lambda stage: None
    ) -> Delivery | OSError:
        """The job. A full disk is returned, since an error that a job raises counts against its photo."""
        seen = self._look(task)
        if seen.record.failure:
            return seen
        try:
            with blaming_the_photo():
                making = Making(self._source(task), self.run, seen.record, task.fovea, self.outputs)
                result, contents = making(pipeline, on_stage)
        except PhotoError as error:
            return _failed(seen, error)
        made = seen._replace(record=replace(seen.record, stem=task.stem, result=result))
        try:
            return self.outputs.prepare(made, contents, self.scratch)
        except OSError as error:
            return error

    def _source(self, task: Task) -> Path:
        return Path(self.run.input, task.record.image)

    def _look(self, task: Task) -> Delivery:
        """The record with the photo and its files as they are now. It has a failure if the work cannot begin."""
        source, outputs = self._source(task), self.outputs
        # States are taken before reading, so that a file that is still being written counts as changed next time.
        in_the_way, state = outputs.states(task.stem, tuple(self.run.save)), FileState.of(source)
        record, digest = outputs.look(task.record, outputs.in_use() if task.record.stem else []), file_digest(source)
        record = replace(record, finished=max(time.time(), record.revised().finished), failure=None)
        if record.stem and digest and digest != record.digest:
            changed = PhotoError(Cause.NOT_PROCESSED, "the photo has changed; run `defnet segment`")
            return _failed(Delivery(record), changed)
        record = replace(record, state=state, digest=digest) if digest or not record.stem else record
        seen = Delivery(record, in_the_way=in_the_way)
        return _failed(seen, PhotoError(Cause.GIVEN, task.obstacle)) if task.obstacle else seen


def _failed(seen: Delivery, error: PhotoError) -> Delivery:
    return Delivery(replace(seen.record, failure=Failure(error.cause.value, error.detail)))
