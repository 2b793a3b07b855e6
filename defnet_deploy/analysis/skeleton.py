"""A mask's centre lines, as paths between junctions."""

from dataclasses import dataclass

import cv2
import numpy as np

from defnet_deploy.analysis.field import values_at
from defnet_deploy.analysis.polylines import Polylines
from defnet_deploy.analysis.thinning import thin
from defnet_deploy.arrays import Mask, Pixels, Points

FREE = 0
"""In place of a junction, where a path simply ends."""


@dataclass(eq=False)
class Path:
    points: Points
    junctions: list[int]
    """At its start and at its end."""


def find_paths(mask: Mask) -> list[Path]:
    neighbours = thin(mask)
    # Grown by a pixel, junctions reach the ends of their paths, and those that nearly touch become one.
    grown = cv2.dilate((neighbours > 2).view(np.uint8), np.ones((3, 3), np.uint8))
    junctions = cv2.connectedComponents(grown)[1]
    lines = _lines(cv2.inRange(neighbours, np.array(1), np.array(2)))
    starts, ends = (values_at(junctions, lines.points[each]).tolist() for each in (lines.firsts, lines.lasts))
    return [Path(points, [start, end]) for points, start, end in zip(lines.split(), starts, ends, strict=True)]


def _lines(picture: Pixels) -> Polylines:
    """A thin line's contour runs there and back, so the line is what lies between the contour's two turns."""
    contours, _ = cv2.findContours(picture, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    pixels = np.concatenate([np.zeros((0, 1, 2), np.int32), *contours]) + 0.5
    around = Polylines(pixels.view(complex).ravel(), np.array([len(contour) for contour in contours], int))
    firsts, sizes = around.firsts[around.owners], around.sizes[around.owners]
    before, after = (around.points[firsts + (around.places + step) % sizes] for step in (-1, 1))
    turns = np.flatnonzero(before == after)
    owners = around.owners[turns]
    turns = turns[np.bincount(owners)[owners] == 2]
    return Polylines.of([around.points[start : end + 1] for start, end in turns.reshape(-1, 2).tolist()])
