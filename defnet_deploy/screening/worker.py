"""One task's way from its photo to a new record, and to files that wait in the scratch folder."""

import time
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from defnet_deploy.errors import Cause, DefnetError, PhotoError
from defnet_deploy.execution.executor import Execute
from defnet_deploy.files import file_digest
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
        source, outputs = Path(self.run.input, task.record.image), self.outputs
        # States are taken before reading, so that a file that is still being written counts as changed next time.
        in_the_way, state = outputs.states(task.stem, tuple(self.run.save)), FileState.of(source)
        record, digest = outputs.look(task.record, outputs.in_use()), file_digest(source)
        record = replace(record, finished=max(time.time(), record.revised().finished))
        try:
            if record.stem and digest and digest != record.digest:
                raise PhotoError(Cause.NOT_PROCESSED, "the photo has changed; run `defnet segment`")
            record = replace(record, state=state, digest=digest) if digest or not record.stem else record
            if task.obstacle:
                raise PhotoError(Cause.GIVEN, task.obstacle)
            result, contents = execute(Making(source, self.run, record, task.fovea, outputs))
        except PhotoError as error:
            return Delivery(replace(record, failure=Failure(error.cause.value, error.detail)))
        record = replace(record, stem=task.stem, result=result, failure=None)
        return outputs.prepare(Delivery(record, in_the_way=in_the_way), contents, self.scratch)
