"""Central calibres: the widest vessels around the disc, combined as by Knudtson et al. (2003).

Each of many circles in a zone gives a calibre, so that no one crossing or fork decides the result.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from defnet_deploy.analysis.courses import follow
from defnet_deploy.analysis.regions import ZONE_B, ZONE_C, Layout
from defnet_deploy.analysis.segments import Segments
from defnet_deploy.analysis.tree import Vessel
from defnet_deploy.arrays import Floats, Indices, Mask, Points

ARTERY_FACTOR, VEIN_FACTOR = 0.88, 0.95
WIDEST, FEWEST = 6, 4
_RADII = np.linspace(*ZONE_C, 37)  # Zone B is the first third of zone C.
_OF_ZONE_B, _OF_ZONE_C = np.arange(13), np.arange(len(_RADII))
_INNERMOST_IN_VIEW = 0.85  # Then every trunk shows for long enough to have a width.
_OUTERMOST_IN_VIEW = 1 / 3
_LEAST_DRAWN = 1 / 3  # of the vessels' places on the circles; the others are inferred
_NEXT_WIDEST = 0.9  # of the one before, which is typical of the fifth and sixth in training photos
_TEMPORAL = math.radians(115)  # Many arcades leave the disc at a right angle, and would come and go at 90.


class Calibre(NamedTuple):
    width: float
    """The equivalent, in the field's pixels."""
    size: int
    """The number of vessels behind it, on the typical circle."""
    vessels: frozenset[Vessel]
    """Those that count on at least a quarter of the circles."""
    pale_share: float
    """The part of its square that is owed to vessels whose width only the mask shows."""


@dataclass(frozen=True, eq=False)
class Zone:
    """The circles around the disc. A calibre has all of its zone's, or none if too little of that is in view."""

    layout: Layout

    @cached_property
    def points(self) -> Points:
        """A row for each circle of zone B, starting on the temporal side."""
        return self._around(_RADII[_OF_ZONE_B, None])

    @cached_property
    def whole_circles(self) -> Indices:
        return _OF_ZONE_B if self._shows(ZONE_B[0]).mean() >= _INNERMOST_IN_VIEW else _OF_ZONE_B[:0]

    @cached_property
    def temporal_circles(self) -> Indices:
        is_temporal = np.abs(np.angle(self.layout.around_disc(self.points[0]))) < _TEMPORAL
        is_in_view = self._shows(ZONE_B[0])[is_temporal].mean() >= _INNERMOST_IN_VIEW
        return _OF_ZONE_B if self.layout.temporal and is_in_view else _OF_ZONE_B[:0]

    @cached_property
    def zone_c_circles(self) -> Indices:
        is_in_view = self.whole_circles.size and self._shows(ZONE_C[1]).mean() >= _OUTERMOST_IN_VIEW
        return _OF_ZONE_C if is_in_view else _OF_ZONE_C[:0]

    def _around(self, radii: Floats | float) -> Points:
        turns = np.exp(2j * np.pi * np.arange(180) / 180) * (self.layout.temporal or 1)
        return np.asarray(self.layout.disc + self.layout.radius * radii * turns)

    def _shows(self, radii: float) -> Mask:
        return self.layout.field.shows(self._around(radii), margin=5)


class Calibres:
    """Those of one class of vessels. Each is None if its zone is out of view, or has too few of them."""

    def __init__(self, segments: Segments, zone: Zone, factor: float) -> None:
        self._segments, self._zone, self._factor = segments, zone, factor
        self._courses = follow(segments, zone.layout, _RADII)

    @cached_property
    def whole(self) -> Calibre | None:
        return self._of_the_widest(self._zone.whole_circles)

    @cached_property
    def zone_c(self) -> Calibre | None:
        return self._of_the_widest(self._zone.zone_c_circles)

    @cached_property
    def temporal(self) -> Calibre | None:
        """It comes from the widest vessel above the line to the fovea, and the widest below."""
        if not ((circles := self._zone.temporal_circles).size and self._segments.vessels):
            return None
        angles, chosen = self._directions(), np.zeros(self._courses.widths.shape, bool)
        for side in (-1, 1):
            widths = self._courses.widths[circles] * ((side * angles > 0) & (side * angles < _TEMPORAL))
            chosen[circles, widths.argmax(axis=1)] |= widths.any(axis=1)
        return self._combined(circles, chosen[circles], fewest=2, full=2)

    def _of_the_widest(self, circles: Indices) -> Calibre | None:
        widths = self._courses.widths[circles]
        ranks = np.argsort(np.argsort(-widths, axis=1), axis=1)
        return self._combined(circles, (ranks < WIDEST) & (widths > 0), FEWEST, WIDEST)

    def _combined(self, circles: Indices, chosen: Mask, fewest: int, full: int) -> Calibre | None:
        has_enough = chosen.sum(axis=1) >= fewest
        if 2 * has_enough.sum() <= len(circles):
            return None
        chosen, (widths, is_drawn, is_pale) = chosen[has_enough], (each[circles[has_enough]] for each in self._courses)
        if is_drawn[chosen].mean() < _LEAST_DRAWN:
            return None
        rows = (row[is_chosen].tolist() for row, is_chosen in zip(widths, chosen, strict=True))
        calibres = np.sort([central_calibre(_filled(row, full), self._factor) for row in rows])
        quarter, squares = len(calibres) // 4, widths[chosen] ** 2
        return Calibre(
            float(calibres[quarter : len(calibres) - quarter].mean()),
            int(np.sort(chosen.sum(axis=1))[len(chosen) // 2]),
            frozenset(self._segments.vessels[each] for each in np.flatnonzero(chosen.sum(axis=0) >= quarter)),
            float(squares[is_pale[chosen]].sum() / squares.sum()),
        )

    def _directions(self) -> Floats:
        """Where each vessel lies in zone B, or nearest to it, in radians from temporal."""
        lines = self._segments.lines
        places = self._zone.layout.around_disc(lines.points)
        weights = np.exp(-2 * (np.abs(places) - np.mean(ZONE_B)) ** 2)
        return np.angle(np.add.reduceat(places * weights, lines.firsts))


def _filled(widths: list[float], count: int) -> list[float]:
    """The formula gives less for fewer vessels, so each one that is lacking is taken to be a little thinner."""
    return widths + [min(widths) * _NEXT_WIDEST ** (rank + 1) for rank in range(count - len(widths))]


def central_calibre(widths: Sequence[float], factor: float) -> float:
    """The widest is paired with the narrowest, and an odd middle one carried over, until one is left."""
    left = sorted(widths)[-WIDEST:]
    while (count := len(left)) > 1:
        pairs = [factor * math.hypot(left[index], left[-1 - index]) for index in range(count // 2)]
        left = sorted(pairs + left[count // 2 : (count + 1) // 2])
    return left[0]
