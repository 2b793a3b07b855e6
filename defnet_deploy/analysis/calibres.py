"""Central calibres: the six widest vessels of zone B, combined as by Knudtson et al. (2003).

The zone is unrolled, so that each row is a circle around the disc and a vessel is a run of pixels that goes on from
row to row.
"""

import math
from collections.abc import Iterator, Sequence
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
_SHORTEST = 8  # rows that give a steady width
_LARGEST_GAP = 6  # rows for which a vessel may be lost, as at a crossing
_DRIFT = 3  # columns that it may move in each of them
_TWIG = 0.55  # of its sibling's width: too thin to take anything from the trunk
_STEEPEST = 2.0  # the tangent of the angle between a vessel and the radius


class Zone:
    def __init__(self, disc: Circle, retina: Retina) -> None:
        self.radii = np.linspace(*ZONE_B, _ROWS) * disc.radius
        offsets = self.radii[:, None] * np.exp(2j * np.pi * np.arange(_COLUMNS) / _COLUMNS)
        across, down = retina.squeeze
        self._x, self._y = disc.x + offsets.real * across, disc.y + offsets.imag * down
        (x, y, radius), box = retina.circle, retina.box
        in_box = (box.left < self._x) & (self._x < box.right) & (box.top < self._y) & (self._y < box.bottom)
        self.inside: Mask = in_box & (np.hypot((self._x - x) / across, (self._y - y) / down) < 0.99 * radius)

    def unroll(self, mask: Mask) -> Mask:
        x, y = ((each - 0.5).astype(np.float32) for each in (self._x, self._y))
        return np.asarray(cv2.remap(mask.view(np.uint8), x, y, cv2.INTER_NEAREST) > 0) & self.inside

    @property
    def share_in_view(self) -> float:
        """Of its directions, those in which a vessel could be followed far enough to be measured."""
        return float(self.inside[:_SHORTEST].all(axis=0).mean())


@dataclass(eq=False)
class _Stretch:
    """A vessel between junctions."""

    runs: list[tuple[int, int, int]]
    """Row, first column, and the column after the last."""
    branches: list["_Stretch"] = field(default_factory=list)
    has_parent: bool = False


def trunk_widths(zone: Zone, vessels: Mask) -> list[float]:
    """In the photo's pixels, the widest first. Where a vessel branches inside the zone, its trunk counts."""
    unrolled = zone.unroll(vessels)
    unrolled = np.roll(unrolled, -int(unrolled.sum(axis=0).argmin()), axis=1)  # The seam goes between vessels.
    roots = [stretch for stretch in _follow(unrolled) if not stretch.has_parent]
    counted: set[_Stretch] = set()
    return sorted((width for root in roots for width in _trunks(root, zone.radii, counted)), reverse=True)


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
        parents = {run: _parents(run, ends) for run in runs[first:last]}
        claims = [parent for each in parents.values() for parent in each]
        for run, before in parents.items():
            if len(before) == 1 and claims.count(before[0]) == 1:
                before[0].runs.append(run)
                continue
            stretches.append(new := _Stretch([run], has_parent=bool(before)))
            ends.append(new)
            for parent in before:
                parent.branches.append(new)
    return stretches


def _parents(run: tuple[int, int, int], ends: list[_Stretch]) -> list[_Stretch]:
    """Those that touch it, or else the latest that was lost just before it."""
    row, start, stop = run
    gaps = ((end, max(end.runs[-1][1] - stop, start - end.runs[-1][2])) for end in ends)
    near = [end for end, gap in gaps if gap <= _DRIFT * (row - 1 - end.runs[-1][0])]
    return [end for end in near if end.runs[-1][0] == row - 1] or sorted(near, key=lambda end: end.runs[-1])[-1:]


def _widths(stretch: _Stretch, radii: Floats) -> Floats:
    """Across the vessel, rather than along the circle."""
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
    return float(np.sort(widths)[quarter : len(widths) - quarter].mean()) if len(widths) else 0


def _trunks(stretch: _Stretch, radii: Floats, counted: set[_Stretch]) -> Iterator[float]:
    if stretch in counted:
        return
    counted.add(stretch)
    widths = _widths(stretch, radii)
    while branches := [branch for branch in stretch.branches if branch not in counted]:
        sizes = [_typical(_widths(branch, radii)) for branch in branches]
        *others, (size, main) = sorted(zip(sizes, branches, strict=True), key=lambda pair: pair[0])
        if all(other < _TWIG * size or len(branch.runs) < 3 for other, branch in others):
            counted.add(stretch := main)
            widths = np.append(widths, _widths(main, radii))
        # Wider than its branches allow, it is two vessels side by side.
        elif len(widths) < _SHORTEST or _typical(widths) > 1.1 * math.hypot(*sizes):
            for branch in branches:
                yield from _trunks(branch, radii, counted)
            return
        else:
            break
    if len(widths) >= _SHORTEST:
        yield _typical(widths)
