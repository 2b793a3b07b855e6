"""One photo's way from its file to a record and its outputs' bytes. It writes nothing."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar

from msgspec.structs import replace

from defnet_deploy.arrays import Mask
from defnet_deploy.errors import PhotoError
from defnet_deploy.files import file_digest
from defnet_deploy.pipeline import Pipeline
from defnet_deploy.results.corrections import corrected_mask
from defnet_deploy.results.encoders import encode
from defnet_deploy.results.folder import Destination
from defnet_deploy.results.naming import FROM_THE_MASK, SHOWING_CLASSES, Output
from defnet_deploy.results.records import Failure, FileState, Outcome, Record, Result, Run, Task

Answer = TypeVar("Answer")
Job: TypeAlias = Callable[[Pipeline], Answer]
OnStage = Callable[[str], None]


class Computed(NamedTuple):
    result: Result
    contents: dict[Output, bytes]


def process(task: Task, destination: Destination, execute: Callable[[Job[Computed]], Computed]) -> Outcome:
    """`execute` gives a job its pipeline, here or in another process.

    A bad photo gives a failed record. A bad backend raises, since it would fail all others too.
    """
    source = Path(destination.run.input, task.image)
    # Taken before reading, so that a photo that is still being copied counts as changed next time.
    state, digest = FileState.of(source), file_digest(source)
    result, failure = None, None
    contents: dict[Output, bytes] = {}
    try:
        result, contents = execute(partial(compute, task, destination))
    except PhotoError as error:
        failure = Failure(error.cause.value, error.detail)
    finished = max(time.time(), task.earlier.revised().finished if task.earlier else 0)
    return Outcome(Record(task.image, state, finished, result, failure, digest, task.pixel_size_um), contents)


def compute(
    task: Task, destination: Destination, pipeline: Pipeline, on_stage: OnStage = lambda stage: None
) -> Computed:
    edited = task.earlier.result if task.earlier and task.keeps_edit else None
    correction = corrected_mask(destination.folder.path, edited) if edited else None
    return compute_photo(Path(destination.run.input, task.image), task, destination.run, pipeline, on_stage, correction)


def compute_photo(
    source: Path | bytes,
    task: Task,
    run: Run,
    pipeline: Pipeline,
    on_stage: OnStage = lambda stage: None,
    correction: Mask | None = None,
) -> Computed:
    edited = task.earlier.result if task.earlier and correction is not None else None
    canvas = pipeline.prepare(source)
    on_stage("read and enhance")
    segmentation = pipeline.predict(canvas)
    on_stage("network")
    quality = segmentation.quality
    on_stage("quality")
    if run.has_anatomy:
        segmentation = pipeline.with_anatomy(segmentation, classes=run.measure or bool(run.save & SHOWING_CLASSES))
        on_stage("anatomy")
    if correction is not None:
        segmentation = segmentation.with_mask(correction)
    outputs = sorted(run.save - {"mask"} if edited else run.save)
    encoded = {output: encode(output, segmentation, run) for output in outputs}
    contents = {output: content for output, content in encoded.items() if isinstance(content, bytes)}
    on_stage("resize and encode")
    measurements, anatomy = segmentation.measurements if run.measure else None, segmentation.anatomy
    classes = anatomy.measurements if anatomy and run.measure else None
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
        edit=replace(edited.edit, is_drawn=bool(run.save & FROM_THE_MASK)) if edited and edited.edit else None,
        version=run.version,
        landmarks=anatomy.landmarks if anatomy else None,
        classes=classes,
        omitted={output: reason for output, reason in encoded.items() if isinstance(reason, str)},
    )
    return Computed(result, contents)
