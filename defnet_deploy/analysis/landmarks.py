"""The optic disc, the fovea and which eye it is, from a network's probabilities. What is unsure is left out."""

import math
from typing import NamedTuple

import cv2
import msgspec
import numpy as np

from defnet_deploy.analysis.field import values_at
from defnet_deploy.arrays import Floats, Mask
from defnet_deploy.imaging.canvases.frame import Frame
from defnet_deploy.imaging.decoding.photo import Eye
from defnet_deploy.imaging.outline.rim import Circle

NO_DISC, NO_FOVEA = "no disc in view", "no fovea in view"
NO_EYE = "the eye cannot be told, since the disc and fovea are not side by side"
EYES_DISAGREE = "the file's laterality and its picture disagree, so the photo may be mirrored or upside down"
_DISC_DIAMETERS = (0.06, 0.4)  # of the retina's
_FOVEA_DISTANCES = (1.5, 4)  # in disc diameters
_STEEPEST_AXIS = math.radians(40)
_SURE = 0.8
_RIVAL = 0.5
_LEAST_OUTLINE = 0.5
_FINER = 4  # times the working size, for an outline


class Landmarks(msgspec.Struct, frozen=True):
    """The disc and fovea, in the photo's pixels, and which eye it is."""

    disc: Circle | None = None
    fovea: tuple[float, float] | None = None
    eye: Eye | None = None
    note: str = ""
    """Why any of them is None, or in doubt."""

    @classmethod
    def of(cls, disc: Circle | None, fovea: complex | None, stated_eye: Eye | None) -> "Landmarks":
        """A file's own word on the eye wins."""
        axis = fovea - complex(disc.x, disc.y) if disc and fovea else None
        seen: Eye | None = None
        if axis and abs(axis.imag) < abs(axis.real) * math.tan(_STEEPEST_AXIS):
            seen = "left" if axis.real > 0 else "right"
        notes = {
            NO_DISC: not disc,
            NO_FOVEA: not fovea,
            NO_EYE: axis and not (stated_eye or seen),
            EYES_DISAGREE: stated_eye and seen and stated_eye != seen,
        }
        note = "; ".join(note for note, applies in notes.items() if applies)
        return cls(disc, (fovea.real, fovea.imag) if fovea else None, stated_eye or seen, note)


class Sighting(NamedTuple):
    """What a network has found, in the photo's pixels."""

    disc: Circle | None
    fovea: complex | None
    disc_probability: Floats | None
    """Of that one disc, over the retina's box."""


class _Spot(NamedTuple):
    probability: Floats
    """Zero away from this spot."""
    centre: complex
    area: int


def find_landmarks(frame: Frame, disc_probability: Floats, fovea_probability: Floats) -> Sighting:
    disc_spot, fovea_spot = _only_spot(disc_probability), _only_spot(fovea_probability)
    disc = _fitted_circle(frame, disc_spot.probability) if disc_spot else None
    if disc and not _DISC_DIAMETERS[0] < 2 * disc.radius / frame.retina.diameter < _DISC_DIAMETERS[1]:
        disc = None
    is_inside = fovea_spot and _lies_inside(frame, fovea_spot)
    fovea = frame.retina.to_photo(fovea_spot.centre, frame.shape) if fovea_spot and is_inside else None
    if disc and fovea:
        diameters = abs(fovea - complex(disc.x, disc.y)) / (2 * disc.radius)
        if diameters < _FOVEA_DISTANCES[0]:
            fovea = None
        elif diameters > _FOVEA_DISTANCES[1]:  # Of a dim disc, only the bright middle was found.
            disc = None
    return Sighting(disc, fovea, disc_spot.probability if disc and disc_spot else None)


def drawn_disc(frame: Frame, mask: Mask) -> Circle | None:
    """The circle of a mask of the photo's size, or of its largest piece; None if that is no outline in the retina."""
    return _fitted_circle(frame, frame.from_photo(mask * np.uint8(255)) / np.float32(255))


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


def _fitted_circle(frame: Frame, probability: Floats) -> Circle | None:
    """The circle that best fits an outline, so that a disc which the rim cuts keeps its true centre and size."""
    if not (probability > 0.5).any():
        return None
    left, top, width, height = cv2.boundingRect((probability > 0).view(np.uint8))
    fine = cv2.resize(np.pad(probability[top : top + height, left : left + width], 1), None, fx=_FINER, fy=_FINER)
    outlines, _ = cv2.findContours((fine > 0.5).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not outlines:
        return None
    points = (max(outlines, key=len)[:, 0] + 0.5) / _FINER + (left - 1, top - 1)
    seen = points[values_at(_depths(frame), points @ (1, 1j)) > 2.5]
    if len(seen) < 8:
        return None
    (x, y, offset), *_ = np.linalg.lstsq(np.c_[2 * seen, np.ones(len(seen))], (seen**2).sum(axis=1))
    if len(np.unique(np.angle((seen - (x, y)) @ (1, 1j), deg=True) // 10)) < _LEAST_OUTLINE * 36:
        return None
    centre = frame.retina.to_photo(complex(x, y), frame.shape)
    return Circle(centre.real, centre.imag, (math.sqrt(offset + x**2 + y**2) + 0.5 / _FINER) / frame.scale)
