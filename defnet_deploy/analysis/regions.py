"""Parts of the retina that the disc and fovea define, so that they are the same part whatever the camera."""

import cmath
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from defnet_deploy.analysis.field import BOX, DIAMETER, Field
from defnet_deploy.analysis.landmarks import Landmarks
from defnet_deploy.arrays import Mask, Points
from defnet_deploy.imaging.decoding.photo import Eye

DISC_FOVEA_IN_DISCS = 2.5
"""The usual distance between their centres, in disc diameters."""
ZONE_B, ZONE_C = (2, 3), (2, 5)
"""In disc radii from its centre: from half a diameter beyond the margin to one diameter, and to two."""
_MACULA = 0.6  # of the distance to the disc: the ETDRS grid's outer circle, of about 3 mm

Shape = Callable[[Points], Mask]


@dataclass(frozen=True)
class Layout:
    """The disc and fovea, in the field's pixels."""

    field: Field
    disc: complex
    radius: float
    fovea: complex | None
    eye: Eye | None

    @classmethod
    def of(cls, field: Field, landmarks: Landmarks) -> "Layout | None":
        if not (disc := landmarks.disc):
            return None
        fovea = landmarks.fovea and field.from_photo(complex(*landmarks.fovea))
        return cls(field, field.from_photo(complex(disc.x, disc.y)), disc.radius * field.scale, fovea, landmarks.eye)

    @property
    def ruler(self) -> float:
        """The distance from the disc to the fovea; without a fovea, what it usually is for such a disc."""
        return abs(self.fovea - self.disc) if self.fovea else 2 * DISC_FOVEA_IN_DISCS * self.radius

    @cached_property
    def temporal(self) -> complex | None:
        """The direction of the fovea; without one, that which the file's laterality implies.

        The photo's middle is no guide, since it lies on the other side in a nasal field.
        """
        if self.fovea:
            return cmath.rect(1, cmath.phase(self.fovea - self.disc))
        return {"left": 1, "right": -1, None: None}[self.eye]

    def around_disc(self, points: Points) -> Points:
        """In disc radii from its centre, turned so that the real axis is temporal."""
        return np.asarray((points - self.disc) * (1 / (self.radius * (self.temporal or 1))))


@dataclass(frozen=True, eq=False)
class Region:
    field: Field
    holds: Shape | None = None
    """The whole retina has no shape."""

    def contains(self, points: Points) -> Mask:
        return self.holds(points) if self.holds else np.ones(points.shape, bool)

    @cached_property
    def boxes(self) -> Mask:
        """Which of the field's squares of `BOX` pixels are in view of it."""
        height, width = self.field.shape
        return self.field.boxes & self.holds(_grid(0, width, 0, height)) if self.holds else self.field.boxes

    @cached_property
    def mask(self) -> Mask:
        """What is in view of it, at the field's size."""
        if not self.holds:
            return self.field.inside
        height, width = self.field.shape
        pixels = cv2.resize(self.boxes.view(np.uint8), None, fx=BOX, fy=BOX, interpolation=cv2.INTER_NEAREST)
        return np.asarray(pixels[:height, :width].view(bool) & self.field.inside)


def _grid(left: float, right: float, top: float, bottom: float) -> Points:
    x, y = (np.arange(start, stop, BOX) + BOX / 2 for start, stop in ((left, right), (top, bottom)))
    return np.asarray(x + 1j * y[:, None])


def _zone_c(layout: Layout) -> Shape:
    return lambda points: np.abs(np.abs(layout.around_disc(points)) - np.mean(ZONE_C)) < np.ptp(ZONE_C) / 2


def _macula(layout: Layout) -> Shape | None:
    fovea = layout.fovea
    return (lambda points: np.abs(points - fovea) < _MACULA * layout.ruler) if fovea else None


def _side(layout: Layout, down: int) -> Shape | None:
    if not (layout.fovea and (temporal := layout.temporal)):
        return None
    return lambda points: layout.around_disc(points).imag * temporal.real * down > 0


REGIONS: dict[str, tuple[str, Callable[[Layout], Shape | None]]] = {
    "zone_c": ("in the ring from 0.5 to 2 disc diameters beyond the disc's margin", _zone_c),
    "macula": (f"within {_MACULA} of the disc's distance from the fovea", _macula),
    "superior": ("above the line from disc to fovea", lambda layout: _side(layout, -1)),
    "inferior": ("below the line from disc to fovea", lambda layout: _side(layout, 1)),
}
"""Each one's definition, and its shape if the landmarks allow it."""


def find_region(name: str, layout: Layout) -> Region | str:
    """The region, or why it cannot be measured."""
    if not (holds := REGIONS[name][1](layout)):
        return f"the {name} region needs a fovea"
    # A side has no outer edge, so each region is judged by its part near the disc and fovea.
    middle, reach = (layout.disc + (layout.fovea or layout.disc)) / 2, min(1.5 * layout.ruler, DIAMETER)
    near = middle + _grid(-reach, reach, -reach, reach)
    near = near[(np.abs(near - middle) < reach) & holds(near)]
    if 2 * np.count_nonzero(layout.field.shows(near)) <= len(near):
        return f"the {name} region is mostly out of view"
    return Region(layout.field, holds)
