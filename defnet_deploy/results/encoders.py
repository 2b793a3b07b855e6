"""Each output as a file's bytes, or as a text that says why the photo cannot have it."""

import csv
import io

import cv2
import msgspec
import numpy as np

from defnet_deploy.analysis.classes import CLASSES, NO_COLOUR, Territories
from defnet_deploy.analysis.landmarks import Detection, Landmarks
from defnet_deploy.analysis.listing import Segment
from defnet_deploy.analysis.regions import ZONE_B
from defnet_deploy.arrays import Mask, Pixels
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.imaging.outline.retina import Retina
from defnet_deploy.imaging.overlay import Ellipse, draw_landmarks, draw_vessels, mark_vessels
from defnet_deploy.imaging.writing import colour_jpeg, mask_png, probability_png
from defnet_deploy.results.naming import OF_ANATOMY, Output
from defnet_deploy.results.runs import Run
from defnet_deploy.results.stored_masks import Drawing
from defnet_deploy.segmentation import Segmentation

_NEEDED_TO_REFER = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")


def draw_anatomy(picture: Pixels, landmarks: Landmarks, retina: Retina) -> None:
    """`picture` has the photo's size."""
    disc = landmarks.disc and Ellipse(*landmarks.disc[:2], *(landmarks.disc.radius * side for side in retina.squeeze))
    draw_landmarks(picture, disc, ZONE_B, landmarks.fovea)


def mask(result: Segmentation) -> bytes:
    return mask_png(result.mask)


def probability(result: Segmentation) -> bytes:
    return probability_png(result.probability)


def fov(canvas: Canvas) -> bytes:
    return mask_png(canvas.fov())


def class_mask(result: Segmentation, output: Output, territories: Territories, drawing: Drawing | None) -> Mask | str:
    prefix = next(prefix for prefix, name in CLASSES.items() if name == output)
    found = result.class_mask(prefix, territories, drawing.mask if drawing else None)
    return NO_COLOUR if found is None else found


def disc_mask(canvas: Canvas, detection: Detection) -> Mask | str:
    outline = detection.disc_probability
    return detection.why_no_disc if outline is None else canvas.to_mask(outline, 0.5)


def part(found: Mask | str, drawing: Drawing | None) -> bytes | str:
    """The mask, a class or the disc. A person's own file is given as it is, unless the mask has cut it."""
    if isinstance(found, str):
        return found
    return drawing.content if drawing and np.array_equal(found, drawing.mask) else mask_png(found)


def overlay(result: Segmentation) -> bytes:
    photo, anatomy = result.canvas.photo.full_size(), result.anatomy
    if not anatomy:
        return colour_jpeg(draw_vessels(photo, result.fov, result.mask))
    picture = draw_vessels(photo, result.fov, result.mask, anatomy.arteries, anatomy.veins)
    draw_anatomy(picture, anatomy.landmarks, result.canvas.retina)
    mark_vessels(picture, anatomy.analysis.counted_lines())
    return colour_jpeg(cv2.copyTo(picture, result.fov.view(np.uint8)))


def segments(result: Segmentation) -> bytes:
    assert result.anatomy
    writer = csv.writer(table := io.StringIO())
    writer.writerow(name.removeprefix("vessel_") for name in Segment.__struct_fields__)
    for segment in map(msgspec.structs.astuple, result.anatomy.segments):
        writer.writerow(
            f"{cell:.5g}" if isinstance(cell, float) else "yes" * cell if isinstance(cell, bool) else cell
            for cell in segment
        )
    return table.getvalue().encode()


def algorithm_of(run: Run) -> str:
    """How a DICOM result names what made it."""
    models = "+".join(each[:8] for each in (run.model, *(run.anatomy if run.save & OF_ANATOMY else ())))
    return "given masks" if run.masks_are_given else f"defnet {models} at {run.threshold:g}"


def dicom(
    canvas: Canvas, algorithm: str, drawn: tuple[Output, ...], outputs: tuple[Output, ...], *parts: Mask | str
) -> bytes | str:
    """`parts` has each output's mask, or why it has none."""
    if (source := canvas.photo.dicom_header) is None:
        return "the photo is not DICOM"
    if missing := [name for name in _NEEDED_TO_REFER if not source.get(name)]:
        return f"the photo has no {missing[0]} to refer to"
    if (source.Rows, source.Columns) != canvas.photo.shape:
        return "the photo's size tags disagree with its picture"
    from defnet_deploy.results.dicom_segmentation import encode_segmentation  # pydicom is slow to import.

    masks = {
        output: each
        for output, each in zip(outputs, parts, strict=True)
        if not isinstance(each, str) and (output != "disc" or each.any())
    }
    by_hand = {*drawn, *(("arteries", "veins") if "mask" in drawn else ())}
    return encode_segmentation(source, masks, algorithm, canvas.photo.eye, by_hand)
