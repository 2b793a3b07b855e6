"""Central calibres: the widest vessels of zone B, combined as by Knudtson et al. (2003).

Each of many circles in the zone gives a calibre, so that no one crossing or fork decides the result.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from defnet_deploy.analysis.regions import ZONE_B, Layout
from defnet_deploy.analysis.segments import Segments, typical_by
from defnet_deploy.analysis.tree import Vessel
from defnet_deploy.arrays import Indices, Mask, Points

ARTERY_FACTOR, VEIN_FACTOR = 0.88, 0.95
WIDEST, FEWEST = 6, 4
_RADII = np.linspace(*ZONE_B, 24)
_FEWEST_CIRCLES = 4
_LEAST_IN_VIEW = 0.85  # Hiding the rest of a circle, on the nasal side, lowers labelled photos' calibres by under 2%.
_MARGIN = 0.25  # disc radii around the zone, in which a vessel's width still counts
_SHORTEST_TRUNK = 1 / 3  # of the zone


class Calibre(NamedTuple):
    width: float
    """In the field's pixels."""
    size: int
    """The number of vessels behind it, on the typical circle."""
    vessels: frozenset[Vessel]
    """Those that count on at least a quarter of the circles."""


class _Passage(NamedTuple):
    """A vessel's way through the zone."""

    vessel: Vessel
    width: float
    inner: float
    outer: float
    """The radii between which it counts."""
    direction: complex
    """From the disc, with the real axis temporal."""


@dataclass(frozen=True, eq=False)
class Zone:
    layout: Layout

    @cached_property
    def points(self) -> Points:
        """A row for each circle, starting on the temporal side."""
        turns = np.exp(2j * np.pi * np.arange(180) / 180) * (self.layout.temporal or 1)
        return np.asarray(self.layout.disc + self.layout.radius * _RADII[:, None] * turns)

    @cached_property
    def _is_seen(self) -> Mask:
        return self.layout.field.shows(self.points, margin=5)

    @cached_property
    def whole_circles(self) -> Indices:
        return _enough(self._is_seen.mean(axis=1) >= _LEAST_IN_VIEW)

    @cached_property
    def temporal_circles(self) -> Indices:
        is_temporal = self.layout.around_disc(self.points[0]).real > 0
        return _enough((self._is_seen[:, is_temporal].mean(axis=1) >= 0.95) & bool(self.layout.temporal))


def _enough(is_usable: Mask) -> Indices:
    return np.flatnonzero(is_usable & (np.count_nonzero(is_usable) >= _FEWEST_CIRCLES))


class Calibres:
    """Those of one class of vessels."""

    def __init__(self, segments: Segments, zone: Zone, factor: float) -> None:
        self._zone, self._factor = zone, factor
        self._passages = sorted(_passages(segments, zone.layout), key=lambda each: -each.width)

    @cached_property
    def whole(self) -> Calibre | None:
        circles = [self._on(circle)[:WIDEST] for circle in self._zone.whole_circles]
        return self._combined(circles, FEWEST)

    @cached_property
    def temporal(self) -> Calibre | None:
        """From the widest vessel above the line to the fovea, and the widest below."""
        circles = []
        for circle in self._zone.temporal_circles:
            sides = {each.direction.imag > 0: each for each in self._on(circle)[::-1] if each.direction.real > 0}
            circles.append(list(sides.values()))
        return self._combined(circles, 2)

    def _on(self, circle: int) -> list[_Passage]:
        return [each for each in self._passages if each.inner <= _RADII[circle] <= each.outer]

    def _combined(self, circles: list[list[_Passage]], fewest: int) -> Calibre | None:
        full = [passages for passages in circles if len(passages) >= fewest]
        if 2 * len(full) <= len(circles):
            return None
        calibres = np.sort([central_calibre([each.width for each in passages], self._factor) for passages in full])
        quarter, used = len(full) // 4, [each.vessel for passages in full for each in passages]
        return Calibre(
            float(calibres[quarter : len(full) - quarter].mean()),
            sorted(map(len, full))[len(full) // 2],
            frozenset(vessel for vessel in set(used) if used.count(vessel) >= quarter),
        )


def _passages(segments: Segments, layout: Layout) -> list[_Passage]:
    """A trunk stands in for its branches if it runs a third of the zone; a shorter one cannot be measured steadily."""
    lines, places = segments.lines, layout.around_disc(segments.lines.points)
    radii = np.abs(places)
    is_near = (radii > ZONE_B[0] - _MARGIN) & (radii < ZONE_B[1] + _MARGIN)
    if not is_near.any():
        return []
    count = len(segments.vessels)
    widths = typical_by(lines.owners, np.where(is_near, segments.profiles.widths, np.nan), count)
    directions = np.add.reduceat(places * is_near, lines.firsts)
    inner, outer = (each.reduceat(radii, lines.firsts) for each in (np.minimum, np.maximum))
    index = {vessel: number for number, vessel in enumerate(segments.vessels)}
    reaches = outer.copy()
    for vessel in reversed(segments.vessels):
        if vessel.parent:
            reaches[index[vessel.parent]] = max(reaches[index[vessel.parent]], reaches[index[vessel]])

    passages, replaced = [], set[Vessel]()
    for vessel, number in index.items():
        daughters = [index[daughter] for daughter in vessel.daughters]
        if vessel in replaced:
            replaced.update(vessel.daughters)
        elif np.isnan(widths[number]):
            inner[daughters] = np.minimum(inner[daughters], inner[number])
        else:
            run = min(outer[number], ZONE_B[1]) - max(inner[number], ZONE_B[0])
            # A vessel that runs into a wider one is not its trunk.
            is_trunk = run >= _SHORTEST_TRUNK and not (0.9 * widths[daughters] > widths[number]).any()
            replaced.update(vessel.daughters if is_trunk else ())
            if not is_trunk:
                inner[daughters] = np.minimum(inner[daughters], outer[number])
            end = (reaches if is_trunk else outer)[number]
            passages.append(_Passage(vessel, widths[number], inner[number], end, directions[number]))
    return passages


def central_calibre(widths: Sequence[float], factor: float) -> float:
    """The widest is paired with the narrowest, and an odd middle one carried over, until one is left."""
    left = sorted(widths)[-WIDEST:]
    while (count := len(left)) > 1:
        pairs = [factor * math.hypot(left[index], left[-1 - index]) for index in range(count // 2)]
        left = sorted(pairs + left[count // 2 : (count + 1) // 2])
    return left[0]
