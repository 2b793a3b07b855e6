"""A mask's centre lines, as smooth paths between junctions."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from defnet_deploy.arrays import Floats, Mask, Pixels

_WIDEST = 64
_SMOOTHING = cv2.getGaussianKernel(13, 2.0).ravel()


@dataclass(frozen=True)
class Skeleton:
    arcs: Floats
    """Each path's length."""
    chords: Floats
    """The distance between each path's ends."""
    points: Floats
    """The paths' pixels as x + iy, end to end."""
    sizes: Floats
    """How many each path has."""
    lines: Pixels
    """A mask of all centre lines, junctions included."""

    def areas(self, mask: Mask) -> Floats:
        """For each path, how many of the mask's pixels lie nearest to it."""
        owners = self.lines.astype(np.uint16)  # 1 at junctions, and from 2 on for the paths
        owners[self._rows_and_columns] = (2 + self._paths).clip(max=2**16 - 1)
        for step in range(_WIDEST // 2):
            if not (free := mask & (owners == 0)).any():
                break
            # Taking turns, a square and a cross grow an octagon, several times as fast as an exact distance transform.
            neighbours = cv2.getStructuringElement(cv2.MORPH_RECT if step % 2 else cv2.MORPH_CROSS, (3, 3))
            cv2.copyTo(cv2.dilate(owners, neighbours), free.view(np.uint8), owners)
        return np.bincount(owners[mask].astype(int), minlength=2 + len(self.sizes))[2:]

    def sums(self, values: Floats) -> Floats:
        """For each path, of a picture's values along it."""
        return np.bincount(self._paths, values[self._rows_and_columns])

    @property
    def _rows_and_columns(self) -> tuple[Floats, Floats]:
        return self.points.imag.astype(int), self.points.real.astype(int)

    @property
    def _paths(self) -> Floats:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)


def centre_lines(mask: Mask) -> Mask:
    from skimage.morphology import skeletonize  # Slow to import, and most runs never measure.

    return np.asarray(skeletonize(mask))


def trace(mask: Mask) -> Skeleton:
    lines = centre_lines(mask).astype(np.uint8)
    neighbours = cv2.boxFilter(lines, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT) - lines
    branches = lines * (neighbours <= 2)
    contours, _ = cv2.findContours(branches, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    points, sizes = _one_way(contours)
    if not sizes.size:
        return Skeleton(np.zeros(0), np.zeros(0), points, sizes, lines)
    smooth, lasts = _smoothed(points, sizes), np.cumsum(sizes) - 1
    travelled = np.cumsum(np.abs(np.diff(smooth, prepend=0)))
    arcs, chords = (np.abs(along[lasts] - along[lasts - sizes + 1]) for along in (travelled, smooth))
    return Skeleton(arcs, chords, points, sizes, lines)


def _places(sizes: Floats) -> tuple[Floats, Floats, Floats]:
    """For each point of paths that lie end to end: its path's first index, that path's size, and its place in it."""
    firsts, own_sizes = np.repeat(np.cumsum(sizes) - sizes, sizes), np.repeat(sizes, sizes)
    return firsts, own_sizes, np.arange(len(firsts)) - firsts


def _one_way(contours: Sequence[Floats]) -> tuple[Floats, Floats]:
    """A thin line's contour runs there and back. Gives the points between its turns as x + iy, and each path's size."""
    sizes = np.array([len(contour) for contour in contours], int)
    points = np.concatenate([np.zeros((0, 1, 2), np.int32), *contours]).astype(float).view(complex).ravel()
    firsts, own_sizes, places = _places(sizes)
    turns = np.flatnonzero(points[firsts + (places - 1) % own_sizes] == points[firsts + (places + 1) % own_sizes])
    starts, ends = turns[np.bincount(firsts[turns])[firsts[turns]] == 2].reshape(-1, 2).T
    sizes = ends - starts + 1
    return points[np.repeat(starts, sizes) + _places(sizes)[2]], sizes


def _smoothed(points: Floats, sizes: Floats) -> Floats:
    """Without this, the pixel grid's staircase would add up to 8% to a straight line. The ends stay in place."""
    reach = len(_SMOOTHING) // 2
    starts, lasts = (np.repeat(each, sizes + 2 * reach) for each in (np.cumsum(sizes) - sizes, sizes - 1))
    places = _places(sizes + 2 * reach)[2] - reach
    nearest = places.clip(0, lasts)
    # Beyond each end, a path is reflected through it.
    extended = 2 * points[starts + nearest] - points[starts + (2 * nearest - places).clip(0, lasts)]
    smooth = np.convolve(extended, _SMOOTHING, mode="same")[places == nearest]
    firsts, own_sizes, places = _places(sizes)
    last = own_sizes - 1
    straight = points[firsts] + (points[firsts + last] - points[firsts]) * places / last
    return np.asarray(np.where(own_sizes <= reach, straight, smooth))
