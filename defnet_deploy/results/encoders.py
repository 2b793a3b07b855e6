"""Each output of a segmentation, as a file's bytes."""

from collections.abc import Set

import cv2
import numpy as np

from defnet_deploy.analysis.calibres import ZONE_B
from defnet_deploy.analysis.classes import NO_COLOUR
from defnet_deploy.analysis.landmarks import NO_DISC, Landmarks
from defnet_deploy.arrays import Mask, Pixels
from defnet_deploy.errors import PhotoError
from defnet_deploy.imaging.overlay import Ellipse, draw_landmarks, draw_vessels
from defnet_deploy.imaging.reading import read_photo
from defnet_deploy.imaging.retina import Retina
from defnet_deploy.imaging.writing import colour_picture, mask_png, probability_png
from defnet_deploy.results.naming import OF_ANATOMY, OUTPUTS, Output
from defnet_deploy.results.records import Run
from defnet_deploy.segmentation import Segmentation

_NEEDED_TO_REFER = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")


def draw_anatomy(picture: Pixels, landmarks: Landmarks, retina: Retina) -> None:
    """`picture` has the photo's size."""
    disc = landmarks.disc and Ellipse(*landmarks.disc[:2], *(landmarks.disc.radius * side for side in retina.squeeze))
    draw_landmarks(picture, disc, ZONE_B, landmarks.fovea)


def _overlay(result: Segmentation) -> bytes:
    anatomy = result.anatomy
    classes = (anatomy.arteries, anatomy.veins) if anatomy else ()
    picture = draw_vessels(result.canvas.photo.full_size(), result.fov, result.mask, *classes)
    if anatomy:
        draw_anatomy(picture, anatomy.landmarks, result.canvas.retina)
    return colour_picture(cv2.copyTo(picture, result.fov.view(np.uint8)) if anatomy else picture, ".jpg")


def _masks(result: Segmentation, outputs: Set[Output]) -> dict[Output, Mask]:
    """Those that can be told."""
    asked = (output for output in OUTPUTS if output in outputs & OF_ANATOMY)
    masks: dict[Output, Mask | None] = {output: getattr(result.anatomy, output) for output in asked}
    return {output: mask for output, mask in masks.items() if mask is not None}


def _dicom(result: Segmentation, run: Run) -> bytes | str:
    if (source := result.canvas.photo.dicom_header) is None:
        return "the photo is not DICOM"
    if missing := [name for name in _NEEDED_TO_REFER if not source.get(name)]:
        return f"the photo has no {missing[0]} to refer to"
    if (source.Rows, source.Columns) != result.mask.shape:
        return "the photo's size tags disagree with its picture"
    from defnet_deploy.results.dicom_segmentation import encode_segmentation  # pydicom is slow to import.

    models = "+".join(each[:8] for each in (run.model, *(run.anatomy if run.save & OF_ANATOMY else ())))
    masks: dict[Output, Mask] = {"mask": result.mask, **_masks(result, run.save)}
    algorithm, eye = f"defnet {models} at {run.threshold:g}", result.canvas.photo.eye
    return encode_segmentation(source, masks, algorithm, eye, is_edited=result.corrected_mask is not None)


def encode(output: Output, result: Segmentation, run: Run) -> bytes | str:
    """The file, or why this photo cannot have it."""
    match output:
        case "mask":
            return mask_png(result.mask)
        case "probability":
            return probability_png(result.probability)
        case "overlay":
            return _overlay(result)
        case "fov":
            return mask_png(result.fov)
        case "dicom":
            return _dicom(result, run)
    if told := _masks(result, {output}):
        return mask_png(told[output])
    return NO_DISC if output == "disc" else NO_COLOUR


def is_our_encoding(output: Output, content: bytes) -> bool:
    """For a file without a record. A paint program never writes the very bytes, or the JPEG header, that we would."""
    if output == "dicom":
        from defnet_deploy.results.dicom_segmentation import is_our_segmentation

        return is_our_segmentation(content)
    try:
        rgb = read_photo(content).rgb
    except PhotoError:
        return False
    if output == "overlay":
        header, start_of_scan, _ = colour_picture(rgb, ".jpg").partition(b"\xff\xda")
        return content.startswith(header + start_of_scan)
    levels = rgb[..., 0]
    return content == (probability_png(levels / np.float32(255)) if output == "probability" else mask_png(levels > 0))
