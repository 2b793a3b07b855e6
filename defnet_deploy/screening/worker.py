"""One photo's way from its file to a record and its outputs' bytes. It writes nothing."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from defnet_deploy.errors import Cause, DefnetError, PhotoError
from defnet_deploy.results.encoders import ENCODERS
from defnet_deploy.results.records import Failure, FileState, Outcome, Record, Result, Run
from defnet_deploy.segmenter import Segmenter


class Task(NamedTuple):
    image: str
    stem: str


def process(
    task: Task, run: Run, segmenter: Segmenter, on_stage: Callable[[str], None] = lambda stage: None
) -> Outcome:
    """A bad photo gives a failed record. A bad backend raises, since it would fail all others too."""
    source = Path(run.input, task.image)
    # Taken before reading, so that a photo that is still being copied counts as changed next time.
    state = FileState.of(source)
    try:
        canvas = segmenter.prepare(source)
        on_stage("read and enhance")
        segmentation = segmenter.predict(canvas)
        on_stage("network")
        quality = segmentation.quality
        on_stage("quality")
        contents = {output: ENCODERS[output](segmentation) for output in sorted(run.save)}
        on_stage("resize and encode")
        measurements = segmentation.measurements if run.measure else None
        on_stage("measure")
    except PhotoError as error:
        return Outcome(Record(task.image, state, time.time(), failure=Failure(error.cause.value, error.detail)), {})
    except DefnetError:
        raise
    except Exception as error:  # One odd photo must not end a run of 100,000.
        return Outcome(
            Record(task.image, state, time.time(), failure=Failure(Cause.UNEXPECTED.value, ascii(error))), {}
        )

    result = Result(
        stem=task.stem,
        sizes={output: len(content) for output, content in contents.items()},
        width=canvas.photo.shape[1],
        height=canvas.photo.shape[0],
        retina=canvas.retina,
        backend=f"{segmentation.options.backend} {segmentation.options.precision}",
        quality=quality,
        measurements=measurements,
        pixel_size_um=canvas.photo.pixel_size_um,
    )
    return Outcome(Record(task.image, state, time.time(), result), contents)
