"""The optic disc, the fovea and which eye it is, from a network's probabilities. What is unsure is left out."""

import math
from typing import NamedTuple

import cv2
import msgspec
import numpy as np

from defnet_deploy.arrays import Floats, Mask
from defnet_deploy.imaging.frame import Frame
from defnet_deploy.imaging.photo import Eye
from defnet_deploy.imaging.rim import Circle

NO_DISC = "no disc in view"
_DISC_DIAMETERS = (0.06, 0.4)  # of the retina's
_FOVEA_DISTANCES = (1.5, 4)  # in disc diameters
_STEEPEST_AXIS = math.radians(40)
_SURE = 0.8
_RIVAL = 0.5
_LEAST_OUTLINE = 0.5
_FINER = 4  # times the working size, for an outline


class Landmarks(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """In the photo's pixels."""

    disc: Circle | None = None
    fovea: tuple[float, float] | None = None
    eye: Eye | None = None
    note: str = ""
    """Why any of them is None."""


class _Spot(NamedTuple):
    probability: Floats
    """Zero away from this spot."""
    centre: complex
    area: int


def find_landmarks(
    frame: Frame, disc_probability: Floats, fovea_probability: Floats
) -> tuple[Landmarks, Floats | None]:
    """With the probability of the one disc that was accepted."""
    disc_spot, fovea_spot = _only_spot(disc_probability), _only_spot(fovea_probability)
    disc = _disc(frame, disc_spot) if disc_spot else None
    axis = fovea_spot.centre - complex(disc.x, disc.y) if disc and fovea_spot else None
    diameters = abs(axis) / (2 * disc.radius) if disc and axis else None
    if fovea_spot and (not _lies_inside(frame, fovea_spot) or (diameters and diameters < _FOVEA_DISTANCES[0])):
        fovea_spot = axis = None
    elif diameters and diameters > _FOVEA_DISTANCES[1]:  # Of a dim disc, only the bright middle was found.
        disc = None

    eye = frame.photo.eye
    if not eye and axis and abs(axis.imag) < abs(axis.real) * math.tan(_STEEPEST_AXIS):
        eye = "left" if axis.real > 0 else "right"
    notes = (
        "" if disc else NO_DISC,
        "" if fovea_spot else "no fovea in view",
        "the eye cannot be told, since the disc and fovea are not side by side" if axis and not eye else "",
    )
    if disc:
        centre = frame.retina.to_photo(complex(disc.x, disc.y), frame.shape)
        disc = Circle(centre.real, centre.imag, disc.radius / frame.scale)
    fovea = frame.retina.to_photo(fovea_spot.centre, frame.shape) if fovea_spot else None
    landmarks = Landmarks(disc, (fovea.real, fovea.imag) if fovea else None, eye, "; ".join(filter(None, notes)))
    return landmarks, disc_spot.probability if disc and disc_spot else None


def _only_spot(probability: Floats) -> _Spot | None:
    """None if there is no sure one, or a second that could as well be it."""
    count, labels = cv2.connectedComponents((probability > 0.5).view(np.uint8))
    masses = np.bincount(labels.ravel(), probability.ravel())[1:]
    if count < 2 or np.count_nonzero(masses > _RIVAL * masses.max()) > 1:
        return None
    spot: Mask = labels == 1 + masses.argmax()
    own = probability * cv2.dilate(spot.view(np.uint8), np.ones((3, 3), np.uint8))
    moments = cv2.moments(own)
    centre = complex(moments["m10"] / moments["m00"] + 0.5, moments["m01"] / moments["m00"] + 0.5)
    return _Spot(own, centre, int(np.count_nonzero(spot))) if own.max() > _SURE else None


def _depths(frame: Frame) -> Floats:
    """How far each pixel lies inside the retina."""
    return cv2.distanceTransform(np.pad(frame.inside, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]


def _lies_inside(frame: Frame, spot: _Spot) -> bool:
    """The centre of a spot that the rim has cut would be wrong."""
    return bool(_depths(frame)[int(spot.centre.imag), int(spot.centre.real)] > 0.8 * math.sqrt(spot.area / math.pi))


def _disc(frame: Frame, spot: _Spot) -> Circle | None:
    """The circle that best fits its outline, so that a disc which the rim cuts keeps its true centre and size."""
    left, top, width, height = cv2.boundingRect((spot.probability > 0).view(np.uint8))
    fine = cv2.resize(spot.probability[top : top + height, left : left + width], None, fx=_FINER, fy=_FINER)
    outlines, _ = cv2.findContours((fine > 0.5).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not outlines:
        return None
    points = (max(outlines, key=len)[:, 0] + 0.5) / _FINER + (left, top)
    columns, rows = points.astype(int).T
    seen = points[_depths(frame)[rows, columns] > 2.5]
    if len(seen) < 8:
        return None
    (x, y, offset), *_ = np.linalg.lstsq(np.c_[2 * seen, np.ones(len(seen))], (seen**2).sum(axis=1))
    radius = math.sqrt(offset + x**2 + y**2) + 0.5 / _FINER
    directions = np.unique(np.angle((seen - (x, y)) @ (1, 1j), deg=True) // 10)
    is_plausible = _DISC_DIAMETERS[0] < 2 * radius / (frame.retina.diameter * frame.scale) < _DISC_DIAMETERS[1]
    return Circle(float(x), float(y), radius) if is_plausible and len(directions) >= _LEAST_OUTLINE * 36 else None
