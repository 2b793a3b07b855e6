"""A mask's centre lines, as paths between junctions."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from defnet_deploy.analysis.polylines import Polylines
from defnet_deploy.analysis.thinning import centre_pixels
from defnet_deploy.arrays import Indices, Mask, Pixels

FREE = 0
"""In place of a junction, where a path simply ends."""
SHORTEST_TWIG = 12  # Thinning leaves shorter ones at every bulge.
_ONE_JUNCTION = 3  # pixels apart
_ROW = 1 << 16  # A pixel's key is its row times this, plus its column.


class Paths(NamedTuple):
    """They go from the shortest to the longest."""

    lines: Polylines
    junctions: Indices
    """A row for each: the numbers of those at its start and at its end."""


def find_paths(mask: Mask, shortest: int = 0, pixel: int = 1) -> Paths:
    """Leaves out spurs, and paths under `shortest`. Lengths are in the field's pixels; the mask's are `pixel` wide."""
    places, neighbours = centre_pixels(mask)
    picture = np.zeros(mask.shape, np.uint8)
    picture.put(places.compress((neighbours == 1) | (neighbours == 2)), 1)
    keys, ends = _lines(picture)
    rows, columns = np.divmod(places.compress(neighbours > 2), mask.shape[1])
    junctions = _junctions_at(keys[ends], rows * _ROW + columns, math.ceil(_ONE_JUNCTION / pixel))
    sizes = ends[:, 1] - ends[:, 0] + 1
    is_spur = (sizes * pixel <= SHORTEST_TWIG) & (np.count_nonzero(junctions, axis=1) == 1)
    kept = np.flatnonzero(~is_spur & (sizes * pixel >= shortest))
    kept = kept[np.argsort(sizes[kept], kind="stable")]
    own = Polylines(keys, sizes[kept])
    own_keys = keys.take(own.places + np.repeat(ends[kept, 0], own.sizes))
    points = np.empty(len(own_keys), complex)
    points.imag, points.real = np.divmod(own_keys, _ROW)
    return Paths(Polylines((points + (0.5 + 0.5j)) * pixel, own.sizes), junctions[kept])


def _lines(picture: Pixels) -> tuple[Indices, Indices]:
    """Gives keys, and each line's first and last among them. Its contour runs there and back, and turns at both."""
    contours, _ = cv2.findContours(picture, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    pixels = np.concatenate([np.zeros((0, 1, 2), np.int32), *contours])
    keys = pixels[:, 0, 1].astype(int) * _ROW + pixels[:, 0, 0]
    around = Polylines(keys, np.fromiter(map(len, contours), int, len(contours)))
    before, after = np.roll(keys, 1), np.roll(keys, -1)
    before[around.firsts], after[around.lasts] = keys[around.lasts], keys[around.firsts]
    turns = np.flatnonzero(before == after)
    owners = np.searchsorted(around.lasts, turns)
    return keys, turns[np.bincount(owners)[owners] == 2].reshape(-1, 2)


def _junctions_at(ends: Indices, crowded: Indices, reach: int) -> Indices:
    """The junction beside each end, or `FREE`. Pixels with over two neighbours are one junction within `reach`."""
    numbers = np.arange(1, len(crowded) + 1)
    ones, others = _nearby(crowded, crowded, reach)
    while (numbers[ones] != numbers[others]).any():
        np.minimum.at(numbers, ones, numbers[others])
        np.minimum.at(numbers, others, numbers[ones])
    found = np.full(ends.shape, FREE)
    beside, pixels = _nearby(ends.ravel(), crowded, 1)
    found.put(beside, numbers[pixels])
    return found


def _nearby(keys: Indices, ordered: Indices, reach: int) -> tuple[Indices, Indices]:
    """The indices of all pairs of a key and one of the ordered keys that are at most `reach` apart on both axes."""
    middles = (_ROW * np.arange(-reach, reach + 1)[:, None] + keys).ravel()
    firsts = np.searchsorted(ordered, middles - reach)
    runs = Polylines(ordered, np.searchsorted(ordered, middles + reach + 1) - firsts)
    return runs.owners % max(len(keys), 1), firsts[runs.owners] + runs.places
