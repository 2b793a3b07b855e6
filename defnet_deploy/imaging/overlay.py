"""Results drawn on their photo."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from defnet_deploy.arrays import Mask, Pixels, Points

# Red and blue are the field's custom, and the blue is light enough to stay apart for colour-blind readers.
_VESSEL, _ARTERY, _VEIN, _UNDECIDED = (0, 255, 200), (255, 0, 30), (0, 120, 255), (225, 225, 225)
_TINTS = (0.75 * np.array([_UNDECIDED, _ARTERY, _VEIN, _VESSEL])).astype(np.uint8)
_LANDMARK, _ZONE = (255, 255, 0), (255, 255, 255)
_SUBPIXEL_BITS = 3


class Ellipse(NamedTuple):
    x: float
    y: float
    across: float
    down: float


def draw_vessels(
    rgb: Pixels, fov: Mask, vessels: Mask, arteries: Mask | None = None, veins: Mask | None = None
) -> Pixels:
    """Black outside the retina, where names get burnt in. Crossings keep the colour of unclassified vessels."""
    picture = cv2.copyTo(rgb, fov.view(np.uint8))
    places, pixels = np.flatnonzero(vessels), picture.reshape(-1, 3)  # A mask as an index takes ten times as long.
    if arteries is None or veins is None:
        tints = _TINTS[-1]
    else:
        tints = _TINTS.take(arteries.take(places) + np.uint8(2) * veins.take(places), axis=0)
    pixels.view("V3").put(places, (pixels.take(places, axis=0) // 4 + tints).view("V3"))
    return picture


def draw_landmarks(
    picture: Pixels, disc: Ellipse | None, zone: tuple[int, int], fovea: tuple[float, float] | None
) -> None:
    """`zone` is a ring around the disc, in its radii."""
    thickness = _thickness(picture)
    for radii, colour in ((1, _LANDMARK), (zone[0], _ZONE), (zone[1], _ZONE)):
        if disc:
            x, y, across, down = (round(value * 2**_SUBPIXEL_BITS) for value in disc)
            axes = across * radii, down * radii
            cv2.ellipse(picture, (x, y), axes, 0, 0, 360, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
    if fovea:
        cv2.drawMarker(picture, (int(fovea[0]), int(fovea[1])), _LANDMARK, cv2.MARKER_CROSS, 14 * thickness, thickness)


def mark_vessels(picture: Pixels, lines: Sequence[Points]) -> None:
    """Draws their centre lines in the landmarks' colour."""
    corners = [np.rint((line - (0.5 + 0.5j)).view(float).reshape(-1, 2) * 2**_SUBPIXEL_BITS) for line in lines]
    polylines = [each.astype(np.int32) for each in corners]
    cv2.polylines(picture, polylines, False, _LANDMARK, _thickness(picture), cv2.LINE_AA, _SUBPIXEL_BITS)


def _thickness(picture: Pixels) -> int:
    return max(1, round(min(picture.shape[:2]) / 450))
