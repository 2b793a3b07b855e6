"""What can be measured of some vessels over a region. Each feature is None where it cannot be told."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from defnet_deploy.analysis.field import BOX, DIAMETER, merged
from defnet_deploy.analysis.regions import Layout, Region
from defnet_deploy.analysis.segments import SHORTEST_SEGMENT, STEP, Segments
from defnet_deploy.arrays import Floats, Indices, Mask

BOX_SIDES = [BOX << doublings for doublings in range(5)]
_MAIN_LENGTH = 3 * DIAMETER
_LEAST_LENGTH = 50  # of centre line, below which there is no shape to speak of
_FEWEST_FORKS = 3
# In rulers:
CURVE_SMOOTHING = 0.018
_DAUGHTER = (0.025, 0.08)  # Nearer to a fork, thinning bends the centre lines.
_ARCADES = (0.5, 1)
_ARCADE_CIRCLES = 10


@dataclass(frozen=True, eq=False)
class Subject:
    """Some vessels, seen in one region."""

    segments: Segments
    region: Region
    layout: Layout | None

    @cached_property
    def points(self) -> Mask:
        """Which points of the centre lines lie in the region."""
        return self.region.contains(self.segments.lines.points)

    @cached_property
    def rows(self) -> Mask:
        """Which segments lie mostly in the region, and are long enough to have a shape."""
        segments = self.segments
        return np.asarray((2 * segments.sums(self.points) > segments.table.sizes) & (segments.arcs >= SHORTEST_SEGMENT))

    @cached_property
    def has_vessels(self) -> bool:
        return bool(self.segments.steps[self.points].sum() >= _LEAST_LENGTH)

    @cached_property
    def daughters(self) -> Indices:
        """How many each vessel has; none if it ends outside the region."""
        parents = self.segments.parents
        return np.bincount(parents + 1, minlength=len(parents) + 1)[1:] * self.points[self.segments.lines.lasts]


def density(subject: Subject) -> float | None:
    coverage, region = subject.segments.coverage, subject.region
    covered = cv2.sumElems(coverage * region.mask if region.holds else coverage)[0] / 255
    return float(covered / np.count_nonzero(region.mask))


def fractal_dimension(subject: Subject) -> float | None:
    """A line has 1. Less means that the pieces are smaller than the boxes, and says nothing of their shape."""
    occupied = subject.segments.boxes & subject.region.boxes
    counts = []
    for _ in BOX_SIDES:
        counts.append(np.count_nonzero(occupied))
        occupied = merged(occupied)
    if counts[-1] < 2:
        return None
    dimension = round(-statistics.linear_regression(np.log(BOX_SIDES).tolist(), np.log(counts).tolist()).slope, 9)
    return dimension if dimension >= 1 else None


def tortuosity(subject: Subject) -> float | None:
    """A path over twice as long as its chord is a loop around a hole, or two vessels that touch."""
    arcs, chords = subject.segments.arcs, subject.segments.chords
    kept = subject.rows & (chords > arcs / 2)
    return _mean(arcs[kept] / chords[kept], arcs[kept])


def width(subject: Subject) -> float | None:
    """Of the widest segments only. How many thin ones are found depends on the focus, and would decide a plain mean."""
    segments = subject.segments
    kept = np.flatnonzero(subject.rows & ~np.isnan(segments.widths))
    kept = kept[np.argsort(-segments.widths[kept])]
    taken = np.diff(np.minimum(np.cumsum(segments.arcs[kept]), _MAIN_LENGTH), prepend=0)
    return _mean(segments.widths[kept] / segments.field.scale, taken)


def curvature(subject: Subject) -> float | None:
    if not (layout := subject.layout):
        return None
    segments = subject.segments
    curvatures = segments.curvatures(CURVE_SMOOTHING * layout.ruler)
    kept = subject.points & ~np.isnan(curvatures)
    return _mean(curvatures[kept] * layout.ruler, segments.steps[kept])


def branching_angle(subject: Subject) -> float | None:
    if not subject.layout:
        return None
    near, far = (round(share * subject.layout.ruler / STEP) for share in _DAUGHTER)
    lines, parents = subject.segments.lines, subject.segments.parents
    daughters = np.flatnonzero(np.isin(parents, np.flatnonzero(subject.daughters == 2), kind="table"))
    pairs = daughters[np.argsort(parents[daughters], kind="stable")].reshape(-1, 2)
    firsts, lasts = lines.firsts[pairs] + near, np.minimum(lines.firsts[pairs] + far, lines.lasts[pairs])
    is_long = (lasts - firsts + 1 > (far - near) / 2).all(axis=1)
    first, second = (lines.points[lasts[is_long]] - lines.points[firsts[is_long]]).T
    angles = np.abs(np.angle(first * second.conj(), deg=True))
    return statistics.median(angles.tolist()) if len(angles) >= _FEWEST_FORKS else None


def branch_points(subject: Subject) -> float | None:
    return int(np.count_nonzero(subject.daughters > 1))


def arcade_angle(subject: Subject) -> float | None:
    """On each of several circles around the disc, an arcade is the widest vessel on its side."""
    if not ((layout := subject.layout) and layout.temporal):
        return None
    segments = subject.segments
    places = layout.around_disc(segments.lines.points) * (layout.radius / layout.ruler)
    circles = np.floor((np.abs(places) - _ARCADES[0]) / np.ptp(_ARCADES) * _ARCADE_CIRCLES)
    widths = segments.widths[segments.table.owners]
    is_candidate = (circles >= 0) & (circles < _ARCADE_CIRCLES) & (places.real > 0) & ~np.isnan(widths)
    total = 0.0
    for side in (-1, 1):
        own = np.flatnonzero(is_candidate & (side * places.imag > 0))
        own = own[np.argsort(-widths[own], kind="stable")]
        widest = own[np.unique(circles[own], return_index=True)[1]]
        if 2 * len(widest) < _ARCADE_CIRCLES:
            return None
        total += side * statistics.median(np.angle(places[widest], deg=True).tolist())
    return total


def sparsity(subject: Subject) -> float | None:
    if not subject.layout:
        return None
    distances = cv2.distanceTransform((~subject.segments.boxes).view(np.uint8), cv2.DIST_L2, 3)
    return float(BOX * cv2.mean(distances, subject.region.boxes.view(np.uint8))[0] / subject.layout.ruler)


def _mean(values: Floats, weights: Floats) -> float | None:
    return float(np.average(values, weights=weights)) if weights.sum() > 0 else None


class Feature(NamedTuple):
    name: str
    unit: str
    definition: str
    compute: Callable[[Subject], float | None]
    of_a_class: bool = False
    """Whether it makes sense only for arteries or veins by themselves."""
    is_regional: bool = True
    lacking: str = "too few"
    """How a note begins that says why the vessels have none."""

    def of(self, subject: Subject) -> float | None:
        return self.compute(subject) if self.compute is density or subject.has_vessels else None


FEATURES = (
    Feature("density", "share", "Vessel pixels over the retina's", density),
    Feature(
        "fractal_dimension",
        "",
        "Box counting on the filled mask, not its centre lines, with boxes of 4, 8, 16, 32 and 64 pixels",
        fractal_dimension,
        lacking="no fractal dimension for the scattered",
    ),
    Feature(
        "tortuosity", "ratio", "Arc over chord of the segments of 10 pixels or more, weighted by length", tortuosity
    ),
    Feature(
        "width_px",
        "px",
        "The mean width of the widest segments, up to a length of three retina diameters",
        width,
        lacking="the photo shows no width for the",
    ),
    Feature(
        "curvature",
        "1/ruler",
        f"The mean absolute curvature of the centre lines off the disc, smoothed over {CURVE_SMOOTHING} rulers",
        curvature,
        of_a_class=True,
    ),
    Feature(
        "branching_angle",
        "degrees",
        f"The median angle between two daughters, from {_DAUGHTER[0]} to {_DAUGHTER[1]} rulers beyond their fork",
        branching_angle,
        of_a_class=True,
        lacking="too few forks of",
    ),
    Feature("branch_points", "count", "The forks off the disc; a crossing is none", branch_points, of_a_class=True),
    Feature(
        "arcade_angle",
        "degrees",
        f"The angle at the disc between the two temporal arcades, from {_ARCADES[0]} to {_ARCADES[1]} ruler away",
        arcade_angle,
        of_a_class=True,
        is_regional=False,
        lacking="no two arcades of",
    ),
    Feature(
        "sparsity",
        "ruler",
        "The mean distance from a point of the retina to the nearest vessel",
        sparsity,
        of_a_class=True,
    ),
)
