"""Each output of a segmentation, as a file's bytes."""

import csv
import io
from collections.abc import Set

import cv2
import msgspec
import numpy as np

from defnet_deploy.analysis.classes import NO_COLOUR
from defnet_deploy.analysis.landmarks import Landmarks
from defnet_deploy.analysis.listing import Segment
from defnet_deploy.analysis.regions import ZONE_B
from defnet_deploy.arrays import Mask, Pixels
from defnet_deploy.imaging.outline.retina import Retina
from defnet_deploy.imaging.overlay import Ellipse, draw_landmarks, draw_vessels, mark_vessels
from defnet_deploy.imaging.writing import colour_jpeg, mask_png, probability_png
from defnet_deploy.results.naming import OF_ANATOMY, OUTPUTS, Output
from defnet_deploy.results.runs import Run
from defnet_deploy.segmentation import Segmentation

_NEEDED_TO_REFER = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")


def draw_anatomy(picture: Pixels, landmarks: Landmarks, retina: Retina) -> None:
    """`picture` has the photo's size."""
    disc = landmarks.disc and Ellipse(*landmarks.disc[:2], *(landmarks.disc.radius * side for side in retina.squeeze))
    draw_landmarks(picture, disc, ZONE_B, landmarks.fovea)


def _overlay(result: Segmentation) -> bytes:
    photo, anatomy = result.canvas.photo.full_size(), result.anatomy
    if not anatomy:
        return colour_jpeg(draw_vessels(photo, result.fov, result.mask))
    picture = draw_vessels(photo, result.fov, result.mask, anatomy.arteries, anatomy.veins)
    draw_anatomy(picture, anatomy.landmarks, result.canvas.retina)
    mark_vessels(picture, anatomy.survey.counted_lines())
    return colour_jpeg(cv2.copyTo(picture, result.fov.view(np.uint8)))


def _segments(segments: list[Segment]) -> bytes:
    writer = csv.writer(table := io.StringIO())
    writer.writerow(name.removeprefix("vessel_") for name in Segment.__struct_fields__)
    for segment in map(msgspec.structs.astuple, segments):
        writer.writerow(
            f"{cell:.5g}" if isinstance(cell, float) else "yes" * cell if isinstance(cell, bool) else cell
            for cell in segment
        )
    return table.getvalue().encode()


def _masks(result: Segmentation, outputs: Set[Output]) -> dict[Output, Mask]:
    """Gives those of the anatomy that can be told."""
    asked = (output for output in OUTPUTS if output in outputs & OF_ANATOMY)
    masks: dict[Output, Mask | None] = {output: getattr(result.anatomy, output) for output in asked}
    return {output: mask for output, mask in masks.items() if mask is not None}


def _dicom(result: Segmentation, run: Run, edited: Set[Output]) -> bytes | str:
    if (source := result.canvas.photo.dicom_header) is None:
        return "the photo is not DICOM"
    if missing := [name for name in _NEEDED_TO_REFER if not source.get(name)]:
        return f"the photo has no {missing[0]} to refer to"
    if (source.Rows, source.Columns) != result.mask.shape:
        return "the photo's size tags disagree with its picture"
    from defnet_deploy.results.dicom_segmentation import encode_segmentation  # pydicom is slow to import.

    models = "+".join(each[:8] for each in (run.model, *(run.anatomy if run.save & OF_ANATOMY else ())))
    masks: dict[Output, Mask] = {"mask": result.mask, **_masks(result, run.save)}
    algorithm = "given masks" if run.masks_are_given else f"defnet {models} at {run.threshold:g}"
    by_hand = {*edited, *(("arteries", "veins") if "mask" in edited else ())}
    return encode_segmentation(source, masks, algorithm, result.canvas.photo.eye, by_hand)


def encode(output: Output, result: Segmentation, run: Run, edited: Set[Output]) -> bytes | str:
    """Gives the file, or why this photo cannot have it. `edited` names the masks that the user has corrected."""
    match output:
        case "mask":
            return mask_png(result.mask)
        case "probability":
            return "the mask was given" if run.masks_are_given else probability_png(result.probability)
        case "overlay":
            return _overlay(result)
        case "fov":
            return mask_png(result.fov)
        case "dicom":
            return _dicom(result, run, edited)
        case "segments" if result.anatomy:
            return _segments(result.anatomy.segments)
    if told := _masks(result, {output}):
        return mask_png(told[output])
    if output == "disc" and result.anatomy:
        return result.anatomy.landmarks.note.partition("; ")[0]
    return NO_COLOUR
