"""Each output of a segmentation, as a file's bytes."""

from collections.abc import Callable

import cv2
import numpy as np

from defnet_deploy.analysis.calibres import ZONE_B
from defnet_deploy.analysis.landmarks import Landmarks
from defnet_deploy.arrays import Mask, Pixels
from defnet_deploy.errors import PhotoError
from defnet_deploy.imaging.overlay import Ellipse, draw_landmarks, draw_vessels
from defnet_deploy.imaging.reading import read_photo
from defnet_deploy.imaging.retina import Retina
from defnet_deploy.imaging.writing import colour_picture, mask_png, probability_png
from defnet_deploy.results.naming import Output
from defnet_deploy.segmentation import Segmentation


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


def _if_told(mask: Mask | None) -> bytes | None:
    return None if mask is None else mask_png(mask)


ENCODERS: dict[Output, Callable[[Segmentation], bytes | None]] = {
    "mask": lambda result: mask_png(result.mask),
    "probability": lambda result: probability_png(result.probability),
    "overlay": _overlay,
    "fov": lambda result: mask_png(result.fov),
    "arteries": lambda result: _if_told(result.anatomy.arteries if result.anatomy else None),
    "veins": lambda result: _if_told(result.anatomy.veins if result.anatomy else None),
    "disc": lambda result: _if_told(result.anatomy.disc if result.anatomy else None),
}
"""None where a photo has no such output."""


def is_our_encoding(output: Output, content: bytes) -> bool:
    """For a file without a record. A paint program never writes the very bytes, or the JPEG header, that we would."""
    try:
        rgb = read_photo(content).rgb
    except PhotoError:
        return False
    if output == "overlay":
        header, start_of_scan, _ = colour_picture(rgb, ".jpg").partition(b"\xff\xda")
        return content.startswith(header + start_of_scan)
    levels = rgb[..., 0]
    return content == (probability_png(levels / np.float32(255)) if output == "probability" else mask_png(levels > 0))
