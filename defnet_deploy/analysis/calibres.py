"""Central calibres: the widest vessels around the disc, combined as by Knudtson et al. (2003).

Each of many circles in a zone gives a calibre, so that no one crossing or fork decides the result.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from defnet_deploy.analysis.courses import follow
from defnet_deploy.analysis.regions import ZONE_B, ZONE_C, Layout
from defnet_deploy.analysis.segments import Segments
from defnet_deploy.analysis.tree import Vessel
from defnet_deploy.arrays import Floats, Indices, Mask

ARTERY_FACTOR, VEIN_FACTOR = 0.88, 0.95
WIDEST, FEWEST = 6, 4
_RADII = np.linspace(*ZONE_C, 37)  # Zone B is the first third of zone C.
_OF_ZONE_B, _OF_ZONE_C = np.arange(13), np.arange(len(_RADII))
_TURNS = np.exp(2j * np.pi * np.arange(180) / 180)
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
    def whole_circles(self) -> Indices:
        return _OF_ZONE_B if self._shows(ZONE_B[0]).mean() >= _INNERMOST_IN_VIEW else _OF_ZONE_B[:0]

    @cached_property
    def temporal_circles(self) -> Indices:
        is_temporal = np.abs(np.angle(_TURNS)) < _TEMPORAL
        is_in_view = self._shows(ZONE_B[0])[is_temporal].mean() >= _INNERMOST_IN_VIEW
        return _OF_ZONE_B if self.layout.temporal and is_in_view else _OF_ZONE_B[:0]

    @cached_property
    def zone_c_circles(self) -> Indices:
        is_in_view = self.whole_circles.size and self._shows(ZONE_C[1]).mean() >= _OUTERMOST_IN_VIEW
        return _OF_ZONE_C if is_in_view else _OF_ZONE_C[:0]

    def _shows(self, radii: float) -> Mask:
        """Which places of that circle are in view, starting on the temporal side."""
        layout = self.layout
        return layout.field.shows(layout.disc + layout.radius * (layout.temporal or 1) * radii * _TURNS, margin=5)


class Calibres:
    """Those of one class of vessels. Each is None if its zone is out of view, or has too few of them."""

    def __init__(self, segments: Segments, zone: Zone, factor: float) -> None:
        self._vessels, self._lines, self._zone, self._factor = segments.vessels, segments.lines, zone, factor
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
        if not ((circles := self._zone.temporal_circles).size and self._vessels):
            return None
        angles = np.array([-1, 1])[:, None] * self._directions()
        by_side = self._courses.widths[circles, None] * ((angles > 0) & (angles < _TEMPORAL))
        return self._combined(circles, by_side.argmax(axis=2), by_side.max(axis=2), fewest=2)

    def _of_the_widest(self, circles: Indices) -> Calibre | None:
        widths = np.pad(self._courses.widths[circles], ((0, 0), (0, WIDEST)))
        widest = np.argsort(-widths, axis=1)[:, :WIDEST]
        return self._combined(circles, widest, np.take_along_axis(widths, widest, axis=1), FEWEST)

    def _combined(self, circles: Indices, vessels: Indices, widths: Floats, fewest: int) -> Calibre | None:
        """Both tables have a row for each circle. Where a circle lacks a vessel, the width is 0."""
        sizes = np.count_nonzero(widths, axis=1)
        if 2 * np.count_nonzero(usable := sizes >= fewest) <= len(circles):
            return None
        rows, columns = np.nonzero(widths * usable[:, None])
        counted, squares = (circles[rows], vessels[rows, columns]), widths[rows, columns] ** 2
        if self._courses.is_drawn[counted].mean() < _LEAST_DRAWN:
            return None
        calibres = np.sort(_equivalents(_filled(widths[usable]), self._factor))
        quarter, uses = len(calibres) // 4, np.bincount(counted[1])
        return Calibre(
            float(calibres[quarter : len(calibres) - quarter].mean()),
            int(np.sort(sizes[usable])[len(calibres) // 2]),
            frozenset(self._vessels[each] for each in np.flatnonzero(uses >= quarter).tolist()),
            float(squares[self._courses.is_pale[counted]].sum() / squares.sum()),
        )

    def _directions(self) -> Floats:
        """Where each vessel lies in zone B, or nearest to it, in radians from temporal."""
        places = self._zone.layout.around_disc(self._lines.points)
        weights = np.exp(-2 * (np.abs(places) - sum(ZONE_B) / 2) ** 2)
        return np.angle(np.add.reduceat(places * weights, self._lines.firsts))


def _filled(widths: Floats) -> Floats:
    """The formula gives less for fewer vessels, so each one that a row lacks is taken to be a little thinner."""
    filled = widths.copy()
    for before, column in pairwise(filled.T):
        np.copyto(column, _NEXT_WIDEST * before, where=column == 0)
    return filled


def central_calibre(widths: Sequence[float], factor: float) -> float:
    """The equivalent of the six widest."""
    return float(_equivalents(np.sort(widths)[None, -WIDEST:], factor)[0])


def _equivalents(rows: Floats, factor: float) -> Floats:
    """In each row the widest is paired with the narrowest, and an odd middle one carried over, until one is left."""
    while (count := rows.shape[1]) > 1:
        rows, half = np.sort(rows, axis=1), count // 2
        rows = np.hstack([factor * np.hypot(rows[:, :half], rows[:, : -half - 1 : -1]), rows[:, half:-half]])
    return rows[:, 0]
