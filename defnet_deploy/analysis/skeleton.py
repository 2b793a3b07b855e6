"""A mask's centre lines, as paths between junctions."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from defnet_deploy.analysis.field import values_at
from defnet_deploy.analysis.polylines import Polylines
from defnet_deploy.analysis.thinning import thin
from defnet_deploy.arrays import Indices, Mask, Pixels, Points

FREE = 0
"""In place of a junction, where a path simply ends."""
SHORTEST_TWIG = 12  # Thinning leaves shorter ones at every bulge.
_HEADING = (3, 12)  # pixels along a path, between which its direction is taken


@dataclass(eq=False, slots=True)
class End:
    """One end of a path."""

    inwards: Points
    """The path, starting here."""
    place: complex
    heading: complex
    """The direction in which the path leaves."""
    junction: int
    other: "End" = field(init=False, repr=False)


def find_paths(mask: Mask) -> list[End]:
    """Gives one end of each, from the shortest path to the longest, and leaves out spurs."""
    neighbours = thin(mask)
    # Grown by a pixel, junctions reach the ends of their paths, and those that nearly touch become one.
    grown = cv2.dilate((neighbours > 2).view(np.uint8), np.ones((3, 3), np.uint8))
    labels = cv2.connectedComponents(grown)[1]
    points, firsts, lasts = _lines(cv2.inRange(neighbours, np.array(1), np.array(2)))
    ends, steps = np.stack([firsts, lasts], axis=1), np.array([1, -1])
    junctions, lengths = values_at(labels, points[ends]), lasts - firsts
    kept = np.flatnonzero((lengths >= SHORTEST_TWIG) | (np.count_nonzero(junctions, axis=1) != 1))
    kept = kept[np.argsort(lengths[kept], kind="stable")]
    ends, far = ends[kept], np.minimum(lengths[kept], _HEADING[1])[:, None]
    headings = np.exp(
        1j * np.angle(points[ends + steps * far] - points[ends + steps * (far * _HEADING[0] // _HEADING[1])])
    )

    paths = []
    for (first, last), *about in zip(
        *(each.tolist() for each in (ends, points[ends], headings, junctions[kept])), strict=True
    ):
        start, end = map(End, (line := points[first : last + 1], line[::-1]), *about)
        start.other, end.other = end, start
        paths.append(start)
    return paths


def _lines(picture: Pixels) -> tuple[Points, Indices, Indices]:
    """Gives points, and each line's first and last among them. Its contour runs there and back, and turns at both."""
    contours, _ = cv2.findContours(picture, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    pixels = np.concatenate([np.zeros((0, 1, 2), np.int32), *contours]) + 0.5
    around = Polylines(pixels.view(complex).ravel(), np.array([len(contour) for contour in contours], int))
    firsts, sizes = around.firsts[around.owners], around.sizes[around.owners]
    before, after = (around.points[firsts + (around.places + step) % sizes] for step in (-1, 1))
    turns = np.flatnonzero(before == after)
    owners = around.owners[turns]
    turns = turns[np.bincount(owners)[owners] == 2]
    return around.points, turns[::2], turns[1::2]
