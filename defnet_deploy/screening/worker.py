"""One photo's way from its file to its outputs; the same on a thread and in a Ray actor."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from defnet_deploy.errors import Cause, DefnetError, PhotoError
from defnet_deploy.files import write_atomically
from defnet_deploy.imaging.reading import read_photo
from defnet_deploy.imaging.writing import colour_picture, mask_png, overlay, probability_png
from defnet_deploy.screening.naming import Output, output_path
from defnet_deploy.screening.records import Failure, Record, Result, Run, Stamp, escape_path, unescape_path
from defnet_deploy.segmenter import Segmentation, Segmenter


class Task(NamedTuple):
    image: str
    stem: str


@dataclass(frozen=True)
class Destination:
    run: Run
    folder: Path
    scratch: Path


def process(
    task: Task, segmenter: Segmenter, destination: Destination, on_stage: Callable[[str], None] = lambda stage: None
) -> Record:
    """A bad photo gives a failed record. A bad backend or a full disk raises, since it would fail all others too."""
    run = destination.run
    source = Path(unescape_path(run.input), task.image)
    # Taken before reading, so that a photo that is still being copied counts as changed next time.
    image, stamp = escape_path(task.image), Stamp.of(source)
    try:
        canvas = segmenter.prepare(source)
        on_stage("read and enhance")
        segmentation = segmenter.predict(canvas)
        on_stage("network")
        quality = segmentation.quality
        on_stage("quality")
        contents = {output: _encode(output, segmentation, source) for output in sorted(run.save)}
        on_stage("resize and encode")
        measurements = segmentation.measurements if run.measure else None
        on_stage("measure")
    except PhotoError as error:
        return Record(image, stamp, time.time(), failure=Failure(error.cause.value, error.detail))
    except DefnetError:
        raise
    except Exception as error:  # One odd photo must not end a run of 100,000.
        return Record(image, stamp, time.time(), failure=Failure(Cause.UNEXPECTED.value, ascii(error)))

    for output, content in contents.items():
        write_atomically(destination.folder / output_path(output, task.stem), content, destination.scratch)
    on_stage("write")
    result = Result(
        stem=task.stem,
        sizes={output: len(content) for output, content in contents.items()},
        width=canvas.photo.shape[1],
        height=canvas.photo.shape[0],
        retina=canvas.retina,
        backend=f"{segmenter.backend.name} {segmenter.backend.precision}",
        quality=quality,
        measurements=measurements,
        pixel_size_um=canvas.photo.pixel_size_um,
    )
    return Record(image, stamp, time.time(), result)


def _encode(output: Output, segmentation: Segmentation, source: Path) -> bytes:
    if output == "probability":
        return probability_png(segmentation.probability)
    if output == "overlay":
        photo = segmentation.canvas.photo
        rgb = (photo if photo.reduction == 1 else read_photo(source)).rgb
        return colour_picture(overlay(rgb, segmentation.mask, segmentation.fov), ".jpg")
    return mask_png(segmentation.fov if output == "fov" else segmentation.mask)
