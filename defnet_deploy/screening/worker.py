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
from defnet_deploy.results.delivery import Delivery, Task, prepare_delivery
from defnet_deploy.results.photo_work import PhotoWork
from defnet_deploy.results.records import Failure, FileState, Record
from defnet_deploy.results.runs import Run
from defnet_deploy.results.stages import Stages


@dataclass(frozen=True)
class Worker:
    """Does tasks of one run, in any thread, process or machine."""

    run: Run
    folder: Path
    scratch: Path

    def __call__(self, task: Task, execute: Execute) -> Delivery:
        """A bad photo gives a failed record. A bad backend raises, since it would fail all others too."""
        if not self.scratch.is_dir():
            raise DefnetError(f"a worker cannot see {self.folder}; on a cluster it must be on a shared disk")
        try:
            delivery: Delivery | OSError = execute(partial(self._make, task))
        except PhotoError as error:  # Its process was lost, and with it what `_make` had seen.
            return Delivery(_failed(self._look(task), error))
        if isinstance(delivery, OSError):
            raise delivery
        return delivery

    def _make(
        self, task: Task, pipeline: Pipeline, on_step: Callable[[str], None] = lambda step: None
    ) -> Delivery | OSError:
        """The job. A full disk is returned, since an error that a job raises counts against its photo."""
        if (record := self._look(task)).failure:
            return Delivery(record)
        graph = Stages(self.run).of(record, task.corrections)
        try:
            with blaming_the_photo():
                work = PhotoWork(Path(self.run.input, record.image), self.run, pipeline)
                record = replace(record, pixels=record.pixels or work.canvas.photo.digest())
                on_step("read and enhance")
                result, contents = work.make(graph, record, self.folder, on_step=on_step)
        except PhotoError as error:
            return Delivery(_failed(record, error))
        try:
            return prepare_delivery(replace(record, stem=task.stem, result=result), graph, contents, self.scratch)
        except OSError as error:
            return error

    def _look(self, task: Task) -> Record:
        """The record with the photo's file as it is now. It has a failure if the work cannot begin."""
        record, source = task.record, Path(self.run.input, task.record.image)
        # The state is taken before reading, so that a file that is still being written counts as changed next time.
        state, digest = FileState.of(source), file_digest(source)
        record = replace(record, finished=max(time.time(), record.revised().finished), failure=None)
        if record.stem and digest and digest != record.digest:
            return _failed(record, PhotoError(Cause.NOT_PROCESSED, "the photo has changed; run `defnet segment`"))
        if digest or not record.stem:
            record = replace(
                record, state=state, digest=digest, pixels=record.pixels if digest == record.digest else ""
            )
        return _failed(record, PhotoError(Cause.GIVEN, task.obstacle)) if task.obstacle else record


def _failed(record: Record, error: PhotoError) -> Record:
    return replace(record, failure=Failure(error.cause.value, error.detail))
