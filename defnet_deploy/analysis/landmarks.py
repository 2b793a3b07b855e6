"""The optic disc, the fovea and which eye it is, from a network's probabilities. What is unsure is left out."""

import math
from typing import NamedTuple

import cv2
import msgspec
import numpy as np

from defnet_deploy.analysis.field import values_at
from defnet_deploy.analysis.notes import Code, Note, in_words
from defnet_deploy.arrays import Floats, Mask
from defnet_deploy.imaging.canvases.frame import Frame
from defnet_deploy.imaging.decoding.photo import Eye
from defnet_deploy.imaging.outline.rim import Circle

NO_DISC, NO_FOVEA = "no disc in view", "no fovea in view"
DISC_CUT = "too little of the disc is in view to outline it"
DISC_FAINT = "what may be the disc is too indistinct to outline"
DISC_RIVALLED = "more than one place looks like the disc"
DISC_MISSIZED = "the disc's outline has an unlikely size"
DRAWING_UNFIT = "the disc as drawn is no outline within the retina"
NO_EYE = "the eye cannot be told, since the disc and fovea are not side by side"
EYES_DISAGREE = "the file's laterality and its picture disagree, so the photo may be mirrored or upside down"
_DISC_DIAMETERS = (0.06, 0.4)  # of the retina's
_FOVEA_DISTANCES = (1.5, 4)  # in disc diameters
_STEEPEST_AXIS = math.radians(40)
_SURE = 0.8
_DISC_EDGE = 0.4
"""The probability at the disc's edge. Dice is highest with it, over the training and validation outlines."""
_RIVAL = 0.5
_LEAST_OUTLINE = 0.5
_LEAST_DEPTH = 0.5
"""From the rim to the disc's centre, in its radii. Discs that are cut deeper come out up to a quarter too small."""
_AT_THE_RIM = 1.5  # the same depth, within which a disc of an unlikely size is taken for a cut one
_FINER = 4  # times the working size, for an outline


class Landmarks(msgspec.Struct, frozen=True):
    """The disc and fovea, in the photo's pixels, and which eye it is."""

    disc: Circle | None = None
    fovea: tuple[float, float] | None = None
    eye: Eye | None = None
    notes: tuple[Note, ...] = ()

    @property
    def note(self) -> str:
        """Why any of them is None, or in doubt."""
        return in_words(self.notes)

    @classmethod
    def of(
        cls, disc: Circle | None, fovea: complex | None, stated_eye: Eye | None, why_no_disc: str = NO_DISC
    ) -> "Landmarks":
        """A file's own word on the eye wins."""
        axis = fovea - complex(disc.x, disc.y) if disc and fovea else None
        seen: Eye | None = None
        if axis and abs(axis.imag) < abs(axis.real) * math.tan(_STEEPEST_AXIS):
            seen = "left" if axis.real > 0 else "right"
        notes = {
            Note(Code.NO_DISC, why_no_disc): not disc,
            Note(Code.NO_FOVEA, NO_FOVEA): not fovea,
            Note(Code.NO_EYE, NO_EYE): axis and not (stated_eye or seen),
            Note(Code.EYES_DISAGREE, EYES_DISAGREE): stated_eye and seen and stated_eye != seen,
        }
        place = (fovea.real, fovea.imag) if fovea else None
        return cls(disc, place, stated_eye or seen, tuple(note for note, applies in notes.items() if applies))


class Detection(NamedTuple):
    """What a network has found, in the photo's pixels."""

    disc: Circle | None
    fovea: complex | None
    disc_probability: Floats | None
    """Of that one disc, over the retina's box."""
    why_no_disc: str = ""


class _Spot(NamedTuple):
    probability: Floats
    """Zero away from this spot, and with its odds scaled so that its edge lies at one half."""
    centre: complex
    area: int
    is_sure: bool
    has_rival: bool
    """A second spot could as well be the one."""


def find_landmarks(frame: Frame, disc_probability: Floats, fovea_probability: Floats) -> Detection:
    found = _find_disc(frame, disc_probability)._replace(fovea=_find_fovea(frame, fovea_probability))
    if found.disc and found.fovea:
        diameters = abs(found.fovea - complex(found.disc.x, found.disc.y)) / (2 * found.disc.radius)
        if diameters < _FOVEA_DISTANCES[0]:
            return found._replace(fovea=None)
        if diameters > _FOVEA_DISTANCES[1]:  # Of a dim disc, only the bright middle was found.
            return Detection(None, found.fovea, None, _why_missized(frame, found.disc))
    return found


def with_drawn_disc(found: Detection, frame: Frame, mask: Mask) -> Detection:
    """The mask has the photo's size, and its largest piece takes the place of the network's disc."""
    disc = drawn_disc(frame, mask)
    return Detection(disc, found.fovea, None, "" if disc else DRAWING_UNFIT if mask.any() else NO_DISC)


def drawn_disc(frame: Frame, mask: Mask) -> Circle | None:
    """A mask of the photo's size gives its largest piece's circle, or None if that is no outline in the retina."""
    return _fitted_circle(frame, frame.from_photo(mask * np.uint8(255)) / np.float32(255))


def _find_disc(frame: Frame, probability: Floats) -> Detection:
    spot = _largest_spot(probability, _DISC_EDGE)
    if not spot:
        reason = NO_DISC
    elif spot.has_rival:
        reason = DISC_RIVALLED
    elif not spot.is_sure:
        reason = DISC_FAINT
    elif not (disc := _fitted_circle(frame, spot.probability)):
        reason = DISC_FAINT if _lies_inside(frame, spot) else DISC_CUT
    elif _depth_of(frame, disc) < _LEAST_DEPTH:
        reason = DISC_CUT
    elif not _DISC_DIAMETERS[0] < 2 * disc.radius / frame.retina.diameter < _DISC_DIAMETERS[1]:
        reason = _why_missized(frame, disc)
    else:
        return Detection(disc, None, spot.probability)
    return Detection(None, None, None, reason)


def _why_missized(frame: Frame, disc: Circle) -> str:
    """What the rim leaves of a disc can be outlined as a small whole one."""
    return DISC_CUT if _depth_of(frame, disc) < _AT_THE_RIM else DISC_MISSIZED


def _find_fovea(frame: Frame, probability: Floats) -> complex | None:
    spot = _largest_spot(probability)
    if spot and spot.is_sure and not spot.has_rival and _lies_inside(frame, spot):
        return frame.retina.to_photo(spot.centre, frame.shape)
    return None


def _largest_spot(probability: Floats, edge: float = 0.5) -> _Spot | None:
    count, labels = cv2.connectedComponents((probability > edge).view(np.uint8))
    if count < 2:
        return None
    masses = np.bincount(labels.ravel(), probability.ravel())[1:]
    spot: Mask = labels == 1 + masses.argmax()
    own = probability * cv2.dilate(spot.view(np.uint8), np.ones((3, 3), np.uint8))
    moments = cv2.moments(own)
    centre = complex(moments["m10"] / moments["m00"] + 0.5, moments["m01"] / moments["m00"] + 0.5)
    has_rival = int(np.count_nonzero(masses > _RIVAL * masses.max())) > 1
    within, without = own * (1 - edge), (1 - own) * edge
    is_sure = bool(own.max() > _SURE)
    return _Spot(within / (within + without), centre, int(np.count_nonzero(spot)), is_sure, has_rival)


def _depth_of(frame: Frame, disc: Circle) -> float:
    """How far the disc's centre lies inside the retina, in its radii."""
    centre = frame.retina.from_photo(complex(disc.x, disc.y), frame.shape)
    return float(values_at(frame.depths, np.array([centre]))[0]) / (disc.radius * frame.scale)


def _lies_inside(frame: Frame, spot: _Spot) -> bool:
    """The centre of a spot that the rim has cut would be wrong."""
    return bool(frame.depths[int(spot.centre.imag), int(spot.centre.real)] > 0.8 * math.sqrt(spot.area / math.pi))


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
    seen = points[values_at(frame.depths, points @ (1, 1j)) > 2.5]
    if len(seen) < 8:
        return None
    (x, y, offset), *_ = np.linalg.lstsq(np.c_[2 * seen, np.ones(len(seen))], (seen**2).sum(axis=1))
    if len(np.unique(np.angle((seen - (x, y)) @ (1, 1j), deg=True) // 10)) < _LEAST_OUTLINE * 36:
        return None
    centre = frame.retina.to_photo(complex(x, y), frame.shape)
    return Circle(centre.real, centre.imag, (math.sqrt(offset + x**2 + y**2) + 0.5 / _FINER) / frame.scale)
