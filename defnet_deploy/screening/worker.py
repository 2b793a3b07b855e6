"""One photo's way from its file to a record and its outputs' bytes. It writes nothing."""

import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from defnet_deploy.errors import Cause, DefnetError, PhotoError
from defnet_deploy.files import file_digest
from defnet_deploy.results.corrections import corrected_mask
from defnet_deploy.results.encoders import ENCODERS
from defnet_deploy.results.folder import Destination
from defnet_deploy.results.naming import Output
from defnet_deploy.results.records import Failure, FileState, Outcome, Record, Result, Task
from defnet_deploy.segmenter import Segmenter

OnStage = Callable[[str], None]


def process(
    task: Task, destination: Destination, segmenter: Segmenter, on_stage: OnStage = lambda stage: None
) -> Outcome:
    """A bad photo gives a failed record. A bad backend raises, since it would fail all others too."""
    source = Path(destination.run.input, task.image)
    # Taken before reading, so that a photo that is still being copied counts as changed next time.
    state, digest = FileState.of(source), file_digest(source)
    result, failure = None, None
    contents: dict[Output, bytes] = {}
    try:
        result, contents = _compute(source, task, destination, segmenter, on_stage)
    except PhotoError as error:
        failure = Failure(error.cause.value, error.detail)
    except DefnetError:
        raise
    except MemoryError:
        failure = Failure(Cause.TOO_LARGE.value, "not enough memory; lower --workers")
    except Exception as error:  # One odd photo must not end a run of 100,000.
        failure = Failure(Cause.UNEXPECTED.value, ascii(error))
    finished = max(time.time(), task.earlier.revised().finished if task.earlier else 0)
    return Outcome(Record(task.image, state, finished, result, failure, digest, task.pixel_size_um), contents)


def _compute(
    source: Path, task: Task, destination: Destination, segmenter: Segmenter, on_stage: OnStage
) -> tuple[Result, dict[Output, bytes]]:
    run, edited = destination.run, task.earlier.result if task.earlier and task.keeps_edit else None
    canvas = segmenter.prepare(source)
    on_stage("read and enhance")
    segmentation = segmenter.predict(canvas)
    on_stage("network")
    quality = segmentation.quality
    on_stage("quality")
    if edited:
        segmentation = segmentation.with_mask(corrected_mask(destination.folder.path, edited))
    outputs = sorted(run.save - {"mask"} if edited else run.save)
    contents = {output: ENCODERS[output](segmentation) for output in outputs}
    on_stage("resize and encode")
    measurements = segmentation.measurements if run.measure else None
    on_stage("measure")
    result = Result(
        stem=task.stem,
        width=canvas.photo.shape[1],
        height=canvas.photo.shape[0],
        retina=canvas.retina,
        backend=f"{segmentation.options.backend} {segmentation.options.precision}",
        quality=quality,
        measurements=measurements,
        pixel_size_um=task.pixel_size_um or canvas.photo.pixel_size_um,
        files={"mask": edited.files["mask"]} if edited else {},
        edit=replace(edited.edit, is_drawn="overlay" in contents) if edited and edited.edit else None,
        version=run.version,
    )
    return result, contents
