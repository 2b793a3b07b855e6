"""The table of segments. A segment is a piece of a vessel between two forks, crossings or ends.

Every measurement of a line is a feature of this table. Lengths are in the field's pixels.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from defnet_deploy.analysis.field import Field, merged, values_at
from defnet_deploy.analysis.polylines import Polylines
from defnet_deploy.analysis.profiles import Profiles, Samples, sample_profiles
from defnet_deploy.analysis.regions import Layout
from defnet_deploy.analysis.skeleton import FREE, find_paths
from defnet_deploy.analysis.tree import Vessel, grow_trees
from defnet_deploy.arrays import Floats, Indices, Mask, Pixels, Points

STEP = 2.5
"""Between the points of a centre line."""
SHORTEST_SEGMENT = 10
"""A shorter one has no shape to measure."""
_POINTS_PER_PROFILE = 4
_STAIRCASE = 2  # Smoothing by this keeps the pixel grid from adding up to 8% to a straight line.
_USUAL_DISC, _PER_SLIT = 80, 9  # its radius in a 45° field; and how much more widens a slit by a pixel each way
_CLEARANCE = 2  # points around a crossing, and after a fork, whose profiles run into the other vessel


@dataclass(frozen=True, eq=False)
class Segments:
    """Those of one mask. What is given for each point follows the order of `lines`."""

    field: Field
    coverage: Pixels
    others: Pixels | None
    """The coverage of the other class, whose vessels may cross or touch these."""
    vessels: list[Vessel]
    """Chains of segments that run on through crossings."""
    lines: Polylines
    """The vessels' centre lines."""
    is_crossed: Mask
    """For each point, whether it lies on another vessel."""

    @classmethod
    def trace(
        cls, field: Field, coverage: Pixels, layout: Layout | None = None, others: Pixels | None = None
    ) -> "Segments":
        """Trees grow from the disc's margin, since on it they are too tangled to follow."""
        coverage = _without_slits(coverage, layout) if layout else coverage
        mask = (coverage > 127).view(np.uint8)
        if layout:
            cv2.circle(mask, (int(layout.disc.real), int(layout.disc.imag)), round(layout.radius), (0,), cv2.FILLED)
        root, radius = (layout.disc, layout.radius) if layout else (field.centre, 0)
        return cls._of(field, coverage, grow_trees(find_paths(mask.view(bool)), root, radius), others)

    @classmethod
    def between_junctions(cls, field: Field, coverage: Pixels) -> "Segments":
        """Where classes are mixed, trees mean nothing, so every junction simply ends a segment.

        The mask is thinned at half its size, in a quarter of the time. Its tortuosity and width repeat nearly as well
        with that, but calibres would not.
        """
        paths = find_paths(merged(coverage > 127), shortest=SHORTEST_SEGMENT - 2, pixel=2).lines.split()
        return cls._of(field, coverage, [Vessel(points, [FREE, FREE], []) for points in paths], None)

    @classmethod
    def _of(cls, field: Field, coverage: Pixels, vessels: list[Vessel], others: Pixels | None) -> "Segments":
        if not vessels:
            return cls(field, coverage, others, [], Polylines.of([]), np.zeros(0, bool))
        pixels = Polylines.of([vessel.points for vessel in vessels])
        lines = Polylines(pixels.smoothed(_STAIRCASE)[0], pixels.sizes).resampled(STEP)
        is_crossed = np.zeros(len(lines.points), bool) if others is None else values_at(others, lines.points) > 127
        for vessel, first, last in zip(vessels, lines.firsts.tolist(), lines.lasts.tolist(), strict=True):
            for crossing in vessel.crossings:
                is_crossed[first + np.abs(lines.points[first : last + 1] - crossing).argmin()] = True
        return cls(field, coverage, others, vessels, lines, is_crossed)

    @cached_property
    def table(self) -> Polylines:
        """The same points as `lines`, cut in the middle of each crossing."""
        edges = np.flatnonzero(np.diff(self.is_crossed, prepend=False, append=False))
        middles = (edges[::2] + edges[1::2]) // 2
        owners = self.lines.owners[middles]
        is_inner = (middles > self.lines.firsts[owners] + 1) & (middles < self.lines.lasts[owners] - 1)
        firsts = np.union1d(self.lines.firsts, middles[is_inner])
        return Polylines(self.lines.points, np.diff(firsts, append=len(self.lines.points)))

    @cached_property
    def steps(self) -> Floats:
        """For each point, the length of line that leads to it."""
        return np.asarray(np.abs(np.diff(self.lines.points, prepend=0)) * (self.lines.places > 0))

    @cached_property
    def arcs(self) -> Floats:
        """Each segment's length."""
        return self.sums(self.steps * (self.table.places > 0))

    @cached_property
    def chords(self) -> Floats:
        return np.asarray(np.abs(self.table.points[self.table.lasts] - self.table.points[self.table.firsts]))

    def sums(self, values: Floats | Mask) -> Floats:
        """Sums the values over each segment's points."""
        return np.bincount(self.table.owners, values, len(self.table.sizes))

    @cached_property
    def parents(self) -> Indices:
        """For each vessel, its parent's index, or -1."""
        indices: dict[Vessel | None, int] = {vessel: index for index, vessel in enumerate(self.vessels)}
        return np.array([indices.get(vessel.parent, -1) for vessel in self.vessels], int)

    @cached_property
    def samples(self) -> tuple[Indices, Samples | None]:
        """Rows of consecutive points that no other vessel is in the way of, and the photo across each, if any."""
        lines = self.lines
        is_blocked = self.is_crossed | (lines.places == 0) | (lines.places == lines.sizes[lines.owners] - 1)
        near = np.convolve(np.r_[is_blocked, False], np.ones(2 * _CLEARANCE - 1), "full")
        groups = _in_groups(np.flatnonzero(near[_CLEARANCE - 1 :][: len(is_blocked)] == 0))
        if not groups.size:
            return groups, None
        along = lines.points[groups[:, -1] + _CLEARANCE] - lines.points[groups[:, 0] - _CLEARANCE]
        normals = 1j * along / np.abs(along).clip(min=1e-9)
        return groups, sample_profiles(self.field, self.coverage, self.others, lines.points[groups], normals)

    @cached_property
    def readings(self) -> tuple[Indices, Profiles]:
        """The same rows, and each one's profile."""
        groups, samples = self.samples
        return groups, samples.read() if samples else Profiles(*np.zeros((len(Profiles._fields), 0)))

    @cached_property
    def profiles(self) -> Profiles:
        """The same for each point, and NaN for those in no row."""
        groups, profiles = self.readings
        found = np.full((len(profiles), len(self.lines.points)), np.nan)
        found[:, groups] = np.array(profiles)[..., None]
        return Profiles(*found)

    @cached_property
    def widths(self) -> Floats:
        """Each segment's typical width, or NaN."""
        groups, profiles = self.readings
        return typical_by(self.table.owners[groups[:, 0]], profiles.widths, len(self.table.sizes))

    def curvatures(self, smoothing: float) -> Floats:
        """For each point, in radians per pixel; NaN so near an end that the smoothing would straighten it."""
        if not self.vessels:
            return np.zeros(0)
        lines = self.lines
        before, here, after = lines.smoothed(smoothing / STEP, margin=1)
        turns = np.abs(np.angle((after - here) * (here - before).conj())) / np.abs(after - here).clip(min=1e-6)
        from_end = np.minimum(lines.places, lines.sizes[lines.owners] - 1 - lines.places)
        return np.where(from_end * STEP >= smoothing, turns, np.nan)

    @cached_property
    def boxes(self) -> Mask:
        """Which squares of `BOX` pixels hold some of the mask."""
        return merged(merged(self.coverage > 127))

    @cached_property
    def centre_lines(self) -> dict[Vessel, Points]:
        return dict(zip(self.vessels, self.lines.split(), strict=True))


def _without_slits(coverage: Pixels, layout: Layout) -> Pixels:
    """Where a narrow field magnifies a vessel, a mask may part along its central reflex."""
    if (reach := int((layout.radius - _USUAL_DISC) / _PER_SLIT)) < 1:
        return coverage
    return cv2.morphologyEx(
        coverage, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)
    )


def _in_groups(indices: Indices) -> Indices:
    """Rows of consecutive ones, centred in each run; the few that are left over go without."""
    runs = Polylines(indices, np.diff(np.flatnonzero(np.diff(indices, prepend=-2, append=-2) != 1)))
    sizes = runs.sizes[runs.owners]
    places = runs.places - sizes % _POINTS_PER_PROFILE // 2
    is_taken = (places >= 0) & (places < sizes - sizes % _POINTS_PER_PROFILE)
    return np.asarray(indices[is_taken].reshape(-1, _POINTS_PER_PROFILE))


def typical_by(owners: Indices, values: Floats, count: int) -> Floats:
    """For each owner, the mean of the middle half of its values that are not NaN. That leaves out swellings."""
    known = np.flatnonzero(~np.isnan(values))
    order = known[np.lexsort((values[known], owners[known]))]
    groups = Polylines(values[order], np.bincount(owners[known], minlength=count))
    sizes = groups.sizes[groups.owners]
    is_middle = (groups.places >= sizes // 4) & (groups.places < sizes - sizes // 4)
    sums, counts = (np.bincount(groups.owners, each, count) for each in (groups.points * is_middle, is_middle))
    return np.asarray(np.where(counts > 0, sums / counts.clip(min=1), np.nan))
