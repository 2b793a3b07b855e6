"""Lays one photo's vessels on another's. How many then coincide says whether the two show one eye."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from defnet_deploy.analysis.field import DIAMETER, values_at
from defnet_deploy.arrays import Floats, Indices, Mask, Points
from defnet_deploy.comparing.vessel_map import COARSE, INNER, OUTER, RINGS, TURNS, Lines, VesselMap

_MOST_TURN, _MOST_SCALE = 35, 2.6  # degrees; and from a field of 20° to one of 50°
_STARTS = 3
# In each round: the number of the mapping's terms, how far a point may lie from its partner, and how far from the disc.
_ROUNDS = (
    *((3, 14, 250), (3, 10, 300), (6, 8, 300), (6, 8, 350)),
    *((10, 7, radius) for radius in range(400, 1000, 50)),
    *((10, reach, np.inf) for reach in (6, 5, 4, 3)),
)
_PARALLEL = 0.85  # the cosine between two lines' directions
_COINCIDING = 2.5  # of the field's pixels
_STIFFNESS = np.array([0.01, 0.1, 0.1, *[0.1] * 3, *[0.1] * 4])
"""Keeps each term where it was, as far as the points leave it open."""
_LEAST_SHARE, _MOST_BY_CHANCE, _FEWEST_COINCIDING = 0.6, 0.45, 600
"""On the photos that set these, one eye's shared 0.78 or more, and two eyes' up to 0.4 where they overlapped well."""


class Mapping(NamedTuple):
    """A cubic in x and y. A curved retina seen from two directions needs the squares, and two lenses the cubes."""

    origin: complex
    weights: Points

    def terms(self, points: Points) -> Floats:
        x, y = (part((points - self.origin) / (DIAMETER / 2)) for part in (np.real, np.imag))
        xx, xy, yy = x * x, x * y, y * y
        return np.stack([np.ones_like(x), x, y, xx, xy, yy, xx * x, xx * y, x * yy, yy * y], axis=-1)

    def __call__(self, points: Points) -> Points:
        return np.asarray(self.terms(points) @ self.weights)

    def of_lines(self, lines: Lines) -> tuple[Lines, Floats]:
        """Also gives the factor by which it widens each."""
        points = self(lines.points)
        across, along = self(lines.points + lines.normals) - points, self(lines.points - 1j * lines.normals) - points
        normals = 1j * along / np.abs(along)
        return Lines(points, normals), np.abs((across * normals.conj()).real)


class Match(NamedTuple):
    mapping: Mapping
    share: float
    """Of the centre lines that both photos have in view, the share that coincide, in the photo that has fewer."""
    points: int
    """The number of those lines' points."""

    @property
    def is_convincing(self) -> bool:
        return self.share >= _LEAST_SHARE and self.share * self.points >= _FEWEST_COINCIDING

    @property
    def is_like_chance(self) -> bool:
        """Whether the photos overlap well, and still share no more than any two eyes do."""
        return self.share <= _MOST_BY_CHANCE and _LEAST_SHARE * self.points >= _FEWEST_COINCIDING


class Nearest:
    """Finds the nearest point of some lines."""

    def __init__(self, lines: Lines) -> None:
        self._lines, side = lines, DIAMETER // 2 + 2
        cells = (
            (lines.points.imag / 2).astype(int).clip(0, side - 1),
            (lines.points.real / 2).astype(int).clip(0, side - 1),
        )
        plane = np.ones((side, side), np.uint8)
        plane[cells] = 0
        _, self._labels = cv2.distanceTransformWithLabels(plane, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
        self._indices = np.zeros(self._labels.max() + 1, int)
        self._indices[self._labels[cells]] = np.arange(len(lines.points))

    def partners(self, lines: Lines, reach: float) -> tuple[Indices, Mask]:
        """Gives each point's nearest, and whether that lies within `reach` across its line, and runs the same way."""
        nearest = self._indices[values_at(self._labels, lines.points / 2)]
        points, normals = self._lines.points[nearest], self._lines.normals[nearest]
        offsets = (lines.points - points) * normals.conj()
        is_near = (np.abs(offsets.real) < reach) & (np.abs(offsets.imag) < max(reach, _COINCIDING + 1))
        return nearest, is_near & (np.abs((lines.normals * normals.conj()).real) > _PARALLEL)


def match(first: VesselMap, second: VesselMap) -> Match | None:
    """The best mapping from the first photo to the second. Without both discs, there is nowhere to start from."""
    if not (first.lines.points.size and second.lines.points.size):
        return None
    nearest, matches = Nearest(second.lines), []
    for start in _starts(first, second):
        matches.append(_judged(_refined(start, first, second, nearest), first, second, nearest))
        if matches[-1].is_convincing:
            return matches[-1]
    return max(matches, key=lambda each: each.share * each.points, default=None)


def _starts(first: VesselMap, second: VesselMap) -> Iterator[Mapping]:
    """Disc on disc, turned and scaled so that the masks around them agree best."""
    if first.around_disc is None or second.around_disc is None or first.disc is None or second.disc is None:
        return
    ring = np.log(OUTER / INNER) / (RINGS - 1)
    turns, rings = _MOST_TURN * TURNS // 360, int(np.log(_MOST_SCALE) / ring)
    padded = np.pad(np.pad(second.around_disc, ((turns, turns), (0, 0)), "wrap"), ((0, 0), (rings, rings)))
    scores = cv2.matchTemplate(padded, first.around_disc, cv2.TM_CCORR)
    peaks = np.flatnonzero(scores == cv2.dilate(scores, np.ones((9, 7), np.uint8)))
    for peak in peaks[np.argsort(-scores.flat[peaks])][:_STARTS]:
        turn, scale = np.unravel_index(peak, scores.shape)
        factor = np.exp((scale - rings) * ring + 2j * np.pi * (turn - turns) / TURNS) * DIAMETER / 2
        yield Mapping(first.disc, np.array([second.disc, factor, 1j * factor, *[0] * (len(_STIFFNESS) - 3)]))


def _refined(mapping: Mapping, first: VesselMap, second: VesselMap, nearest: Nearest) -> Mapping:
    """Each round moves the points onto their partners' lines, and the rounds reach ever farther from the disc."""
    lines = Lines(*(each[::2] for each in first.lines))
    terms, distances = mapping.terms(lines.points), np.abs(lines.points - mapping.origin)
    turned = lines.normals * mapping.weights[1] / abs(mapping.weights[1])
    for count, reach, radius in _ROUNDS:
        points = terms @ mapping.weights
        partners, is_paired = nearest.partners(Lines(points, turned), reach)
        is_paired &= distances < radius
        targets, used = second.lines.taking(partners[is_paired]), terms[is_paired, :count]
        gaps = ((targets.points - points[is_paired]) * targets.normals.conj()).real
        trust = 1 - (gaps / reach) ** 2
        design = np.hstack([used * part(targets.normals)[:, None] for part in (np.real, np.imag)]) * trust[:, None]
        normal = design.T @ design + np.diag(np.tile(_STIFFNESS[:count], 2))
        across, down = np.linalg.solve(normal, design.T @ (gaps * trust)).reshape(2, count)
        mapping = mapping._replace(weights=mapping.weights + np.pad(across + 1j * down, (0, len(_STIFFNESS) - count)))
    return mapping


def _judged(mapping: Mapping, first: VesselMap, second: VesselMap, nearest: Nearest) -> Match:
    lines = mapping.of_lines(first.lines)[0]
    lines = lines.taking(second.shows(lines.points))
    if not lines.points.size:
        return Match(mapping, 0, 0)
    # Those of the second photo are counted wherever the first has lines near by, and so is in view.
    overlap = np.zeros(second.in_view.shape, np.uint8)
    corners = np.c_[lines.points.real, lines.points.imag] / COARSE
    cv2.fillConvexPoly(overlap, cv2.convexHull(corners.astype(np.int32)), (1,))
    others = second.lines.taking(
        values_at(overlap, second.lines.points / COARSE).view(bool) & second.shows(second.lines.points)
    )
    scale = abs(mapping.weights[1]) / (DIAMETER / 2)
    fewer = min(len(lines.points), len(others.points) / scale)
    coinciding = np.count_nonzero(nearest.partners(lines, _COINCIDING * max(1, scale))[1])
    return Match(mapping, min(1, coinciding / max(fewer, 1)), int(fewer))
