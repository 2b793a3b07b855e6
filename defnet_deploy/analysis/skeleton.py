"""A mask's centre lines, as smooth paths between junctions."""

from dataclasses import dataclass

import cv2
import numpy as np

from defnet_deploy.arrays import Floats, Mask

_SMOOTHING = cv2.getGaussianKernel(13, 2.0).ravel()


@dataclass(frozen=True)
class Skeleton:
    arcs: Floats
    """Each path's length."""
    chords: Floats
    """The distance between each path's ends."""
    length: float
    """Of all centre lines, junctions included."""


def centre_lines(mask: Mask) -> Mask:
    from skimage.morphology import skeletonize  # Slow to import, and most runs never measure.

    return np.asarray(skeletonize(mask))


def trace(mask: Mask) -> Skeleton:
    lines = centre_lines(mask).astype(np.uint8)
    neighbours = cv2.boxFilter(lines, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT) - lines
    branches = lines * (neighbours <= 2)
    contours, _ = cv2.findContours(branches, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    paths = [_smoothed(path) for contour in contours if len(path := _one_way(contour[:, 0])) > 1]
    arcs = np.array([np.abs(np.diff(path)).sum() for path in paths])
    chords = np.array([abs(path[-1] - path[0]) for path in paths])
    # A path of n pixels has n - 1 steps; every pixel not stepped onto counts as one unit.
    steps = sum(len(path) - 1 for path in paths)
    return Skeleton(arcs, chords, float(arcs.sum() + np.count_nonzero(lines) - steps))


def _one_way(contour: Floats) -> Floats:
    """A thin line's contour runs there and back; keep the part between its turns, as complex numbers."""
    points: Floats = contour @ (1, 1j)
    ring = np.concatenate([points[-1:], points, points[:1]])
    turns = np.flatnonzero(ring[:-2] == ring[2:])
    return points[turns[0] : turns[1] + 1] if len(turns) == 2 else points[:0]


def _smoothed(path: Floats) -> Floats:
    """Without this, the pixel grid's staircase would add up to 8% to a straight line. The ends stay in place."""
    reach = len(_SMOOTHING) // 2
    if len(path) <= reach:
        return np.linspace(path[0], path[-1], len(path))
    mirrored = np.concatenate([2 * path[0] - path[reach:0:-1], path, 2 * path[-1] - path[-2 : -reach - 2 : -1]])
    return np.convolve(mirrored, _SMOOTHING, mode="valid")
