"""Central calibres: the widest vessels of zone B, combined as by Knudtson et al. (2003).

Each of many circles in the zone gives a calibre, so that no one crossing or fork decides the result.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from defnet_deploy.analysis.regions import ZONE_B, Layout
from defnet_deploy.analysis.segments import Segments, typical_by
from defnet_deploy.analysis.tree import Vessel
from defnet_deploy.arrays import Floats, Indices, Mask, Points

ARTERY_FACTOR, VEIN_FACTOR = 0.88, 0.95
WIDEST, FEWEST = 6, 4
_RADII = np.linspace(*ZONE_B, 13)
_FEWEST_CIRCLES = 2
_LEAST_IN_VIEW = 0.85  # Hiding the rest of a circle, on the nasal side, lowers labelled photos' calibres by under 2%.
_REACH = 0.35  # disc radii to either side of a circle, over which a vessel's width is taken
_TEMPORAL = math.radians(115)  # Many arcades leave the disc at a right angle, and would come and go at 90.


class Calibre(NamedTuple):
    width: float
    """The equivalent, in the field's pixels."""
    size: int
    """The number of vessels behind it, on the typical circle."""
    vessels: frozenset[Vessel]
    """Those that count on at least a quarter of the circles."""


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
        is_temporal = np.abs(np.angle(self.layout.around_disc(self.points[0]))) < _TEMPORAL
        return _enough((self._is_seen[:, is_temporal].mean(axis=1) >= _LEAST_IN_VIEW) & bool(self.layout.temporal))


def _enough(is_usable: Mask) -> Indices:
    return np.flatnonzero(is_usable & (np.count_nonzero(is_usable) >= _FEWEST_CIRCLES))


class Calibres:
    """Those of one class of vessels. A trunk counts on the circles that it crosses, and its branches on the others."""

    def __init__(self, segments: Segments, zone: Zone, factor: float) -> None:
        self._vessels, self._zone, self._factor = segments.vessels, zone, factor
        self._widths, self._angles = _on_circles(segments, zone.layout)

    @cached_property
    def whole(self) -> Calibre | None:
        return self._combined({circle: self._widest(circle, WIDEST) for circle in self._zone.whole_circles}, FEWEST)

    @cached_property
    def temporal(self) -> Calibre | None:
        """It comes from the widest vessel above the line to the fovea, and the widest below."""
        above, below = ((side * self._angles > 0) & (side * self._angles < _TEMPORAL) for side in (-1, 1))
        circles = self._zone.temporal_circles
        return self._combined(
            {each: self._widest(each, 1, above) + self._widest(each, 1, below) for each in circles}, 2
        )

    def _widest(self, circle: int, count: int, among: Mask | bool = True) -> list[int]:
        widths = self._widths[circle] * among
        return [vessel for vessel in np.argsort(-widths)[:count].tolist() if widths[vessel]]

    def _combined(self, chosen: dict[int, list[int]], fewest: int) -> Calibre | None:
        full = {circle: vessels for circle, vessels in chosen.items() if len(vessels) >= fewest}
        if 2 * len(full) <= len(chosen):
            return None
        calibres = np.sort([central_calibre(self._widths[each].tolist(), self._factor) for each in full.items()])
        quarter, uses = len(full) // 4, Counter(vessel for vessels in full.values() for vessel in vessels)
        return Calibre(
            float(calibres[quarter : len(full) - quarter].mean()),
            sorted(map(len, full.values()))[len(full) // 2],
            frozenset(self._vessels[vessel] for vessel, count in uses.items() if count >= quarter),
        )


def _on_circles(segments: Segments, layout: Layout) -> tuple[Floats, Floats]:
    """Gives each vessel's width on each circle, or 0; and its direction from the disc, in radians from temporal."""
    lines, count = segments.lines, len(segments.vessels)
    if not count:
        return np.zeros((len(_RADII), 0)), np.zeros(0)
    places = layout.around_disc(lines.points)
    radii = np.abs(places)
    inner, outer = (each.reduceat(radii, lines.firsts) for each in (np.minimum, np.maximum))
    forks = np.array([(vessel.parent.points[-1] if vessel.parent else vessel.points[0]) for vessel in segments.vessels])
    inner = np.minimum(inner, np.abs(layout.around_disc(forks)))

    near = np.flatnonzero((radii > ZONE_B[0] - _REACH) & (radii < ZONE_B[1] + _REACH))
    owners, widths = lines.owners[near], segments.profiles.widths[near]
    circles, points = np.nonzero(np.abs(radii[near] - _RADII[:, None]) < _REACH)
    local = typical_by(circles * count + owners[points], widths[points], len(_RADII) * count).reshape(-1, count)
    local = np.where(np.isnan(local), typical_by(owners, widths, count), local)  # as under a crossing
    crosses = (inner <= _RADII[:, None]) & (outer >= _RADII[:, None])
    across, down = (np.bincount(owners, each, count) for each in (places[near].real, places[near].imag))
    return np.nan_to_num(local) * crosses, np.arctan2(down, across)


def central_calibre(widths: Sequence[float], factor: float) -> float:
    """The widest is paired with the narrowest, and an odd middle one carried over, until one is left."""
    left = sorted(widths)[-WIDEST:]
    while (count := len(left)) > 1:
        pairs = [factor * math.hypot(left[index], left[-1 - index]) for index in range(count // 2)]
        left = sorted(pairs + left[count // 2 : (count + 1) // 2])
    return left[0]
