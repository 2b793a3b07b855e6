"""Central calibres: the six widest vessels of zone B, combined as by Knudtson et al. (2003).

The zone is unrolled, so that each row is a circle around the disc and a vessel is a run of pixels that goes on from
row to row. Each circle gives a calibre, so that no one crossing or fork decides the result.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import cv2
import numpy as np

from defnet_deploy.arrays import Floats, Mask
from defnet_deploy.imaging.retina import Retina
from defnet_deploy.imaging.rim import Circle

ZONE_B = (2, 3)
"""In disc radii from its centre: from half a diameter to one beyond the margin."""
ARTERY_FACTOR, VEIN_FACTOR = 0.88, 0.95
WIDEST, FEWEST = 6, 4
_ROWS, _COLUMNS = 48, 2880
_SEAM = 40  # columns without a vessel, in whose middle the ring is cut
_SHORTEST = 7  # rows that give a steady width
_SHORTEST_TRUNK = _ROWS // 3
_LEAST_IN_VIEW = 0.85  # Hiding the rest of a circle, on the nasal side, lowers labelled photos' calibres by under 2%.
_LARGEST_GAP = 6  # rows for which a vessel may be lost, as at a crossing
_DRIFT = 3  # columns that it may move in each of them
_STEEPEST = 2.0  # the tangent of the angle between a vessel and the radius


class Zone:
    def __init__(self, disc: Circle, retina: Retina, gradable: Mask | None = None) -> None:
        self.radii = np.linspace(*ZONE_B, _ROWS) * disc.radius
        radii, angles = (
            self.radii[:, None].astype(np.float32),
            np.linspace(0, 2 * np.pi, _COLUMNS, False, dtype=np.float32),
        )
        across, down = retina.squeeze
        self._x, self._y = disc.x + radii * np.cos(angles) * across, disc.y + radii * np.sin(angles) * down
        (x, y, radius), box = retina.circle, retina.box
        in_box = (box.left < self._x) & (self._x < box.right) & (box.top < self._y) & (self._y < box.bottom)
        self.inside: Mask = in_box & (
            ((self._x - x) / across) ** 2 + ((self._y - y) / down) ** 2 < (0.99 * radius) ** 2
        )
        seen = self.inside
        if gradable is not None:
            rows, columns = (
                (place * cells / side).astype(int).clip(0, cells - 1)
                for place, cells, side in zip(
                    (self._y - box.top, self._x - box.left), gradable.shape, box.shape, strict=True
                )
            )
            seen = seen & gradable[rows, columns]
        self.circles_in_view = np.flatnonzero(seen.mean(axis=1) >= _LEAST_IN_VIEW)

    def unroll(self, mask: Mask) -> Mask:
        x, y = ((each - 0.5).astype(np.float32) for each in (self._x, self._y))
        return np.asarray(cv2.remap(mask.view(np.uint8), x, y, cv2.INTER_NEAREST) > 0) & self.inside

    @property
    def is_in_view(self) -> bool:
        return len(self.circles_in_view) >= _SHORTEST


@dataclass(eq=False)
class _Stretch:
    """A vessel between junctions."""

    runs: list[tuple[int, int, int]]
    """Row, first column, and the column after the last."""
    branches: list["_Stretch"] = field(default_factory=list)


def zone_calibre(zone: Zone, unrolled: Mask, factor: float) -> float | None:
    """In the photo's pixels; None if the circles cross too few vessels."""
    circles = widths_by_circle(zone, unrolled)
    if np.median([len(widths) for widths in circles]) < FEWEST:
        return None
    return _typical(np.array([central_calibre(widths, factor) for widths in circles if len(widths) >= FEWEST]))


def widths_by_circle(zone: Zone, unrolled: Mask) -> list[list[float]]:
    """A trunk stands in for its branches if it runs a third of the zone; a shorter one cannot be measured steadily."""
    emptiest = int(unrolled.reshape(_ROWS, -1, _SEAM).sum(axis=(0, 2)).argmin())
    stretches = _follow(np.roll(unrolled, -emptiest * _SEAM - _SEAM // 2, axis=1))
    widths = {stretch: _widths(stretch, zone.radii) for stretch in stretches}
    typical = {stretch: _typical(each) for stretch, each in widths.items() if len(each) >= _SHORTEST}
    firsts, lasts = ({stretch: stretch.runs[end][0] for stretch in stretches} for end in (0, -1))
    reaches: dict[_Stretch, int] = {}
    for stretch in reversed(stretches):
        reaches[stretch] = max([lasts[stretch], *(reaches[branch] for branch in stretch.branches)])

    circles: list[list[float]] = [[] for _ in range(_ROWS)]
    replaced: set[_Stretch] = set()
    for stretch in stretches:
        if stretch in replaced:
            replaced.update(stretch.branches)
        elif stretch not in typical:
            firsts |= {branch: min(firsts[branch], firsts[stretch]) for branch in stretch.branches}
        else:
            # A vessel that runs into a wider one is not its trunk.
            widest = max((typical.get(branch, 0) for branch in stretch.branches), default=0)
            if is_trunk := len(widths[stretch]) >= _SHORTEST_TRUNK and typical[stretch] >= 0.9 * widest:
                replaced.update(stretch.branches)
            for circle in circles[firsts[stretch] : 1 + (reaches if is_trunk else lasts)[stretch]]:
                circle.append(typical[stretch])
    return [circles[row] for row in zone.circles_in_view]


def central_calibre(widths: Sequence[float], factor: float) -> float:
    """The widest is paired with the narrowest, and an odd middle one carried over, until one is left."""
    left = sorted(widths)[-WIDEST:]
    while (count := len(left)) > 1:
        pairs = [factor * math.hypot(left[index], left[-1 - index]) for index in range(count // 2)]
        left = sorted(pairs + left[count // 2 : (count + 1) // 2])
    return left[0]


def _follow(unrolled: Mask) -> list[_Stretch]:
    rows, columns = np.nonzero(np.diff(unrolled, prepend=False, append=False))
    runs = list(zip(rows[::2].tolist(), columns[::2].tolist(), columns[1::2].tolist(), strict=True))
    stretches: list[_Stretch] = []
    ends: list[_Stretch] = []
    for row, (first, last) in enumerate(pairwise(np.searchsorted(rows[::2], range(len(unrolled) + 1)))):
        ends = [end for end in ends if not end.branches and row - end.runs[-1][0] <= 1 + _LARGEST_GAP]
        reaches = [(end, *_reach(end, row)) for end in ends]
        parents = {run: _parents(run, reaches) for run in runs[first:last]}
        claims = [parent for each in parents.values() for parent in each]
        for run, before in parents.items():
            if len(before) == 1 and claims.count(before[0]) == 1:
                before[0].runs.append(run)
                continue
            stretches.append(new := _Stretch([run]))
            ends.append(new)
            for parent in before:
                parent.branches.append(new)
    return stretches


def _reach(end: _Stretch, row: int) -> tuple[int, int]:
    """The columns between which it may go on in this row."""
    last_row, start, stop = end.runs[-1]
    drift = _DRIFT * (row - 1 - last_row)
    return start - drift, stop + drift


def _parents(run: tuple[int, int, int], reaches: list[tuple[_Stretch, int, int]]) -> list[_Stretch]:
    """Those that touch it, or else the latest that was lost just before it."""
    row, start, stop = run
    near = [end for end, first, last in reaches if first <= stop and start <= last]
    return [end for end in near if end.runs[-1][0] == row - 1] or sorted(near, key=lambda end: end.runs[-1])[-1:]


def _widths(stretch: _Stretch, radii: Floats) -> Floats:
    """Across the vessel, rather than along the circle."""
    if len(stretch.runs) < _SHORTEST:
        return np.zeros(0)
    rows, starts, stops = np.transpose(stretch.runs)
    arc = radii[rows] * 2 * np.pi / _COLUMNS
    middles, ahead, behind = (
        (starts + stops) / 2,
        *(np.clip(np.arange(len(rows)) + by, 0, len(rows) - 1) for by in (4, -4)),
    )
    slopes = (middles[ahead] - middles[behind]) * arc / np.maximum(radii[rows[ahead]] - radii[rows[behind]], 1e-9)
    return np.asarray(((stops - starts) * arc / np.hypot(1, slopes))[np.abs(slopes) < _STEEPEST])


def _typical(widths: Floats) -> float:
    """The mean of the middle half, which leaves out the swellings at junctions."""
    quarter = len(widths) // 4
    return float(np.sort(widths)[quarter : len(widths) - quarter].mean())
