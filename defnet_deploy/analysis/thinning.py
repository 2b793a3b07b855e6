"""Thins a mask to its centre lines, by the rule of Guo and Hall (1989).

scikit-image visits every pixel in every pass. This visits only those that are left, in a quarter of the time.
"""

import numpy as np

from defnet_deploy.arrays import Mask, Pixels

# Rows and columns, anticlockwise from the east. A pixel's code has a bit for each neighbour that is set.
_NEIGHBOURS = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))


def _removable(first: int) -> Mask:
    """By code, the pixels that a pass may take from one side without cutting or shortening a line."""
    around = np.roll(np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little"), -first, 1) > 0
    sides, corners, next_sides = around[:, ::2], around[:, 1::2], np.roll(around[:, ::2], -1, axis=1)
    is_simple = (~sides & (corners | next_sides)).sum(axis=1) == 1
    thickness = np.minimum((sides | corners).sum(axis=1), (corners | next_sides).sum(axis=1))
    is_on_this_side = ~((around[:, 1] | around[:, 2] | ~around[:, 7]) & around[:, 0])
    return np.asarray(is_simple & (thickness >= 2) & (thickness <= 3) & is_on_this_side)


_PASSES = _removable(0), _removable(4)


def thin(mask: Mask) -> Pixels:
    """Gives each pixel of the centre lines its number of neighbours on them, and all others 0."""
    inner = mask.astype(np.uint8)
    inner[[0, -1]] = inner[:, [0, -1]] = 0  # so that every pixel that is set has eight neighbours
    steps = [down * mask.shape[1] + across for down, across in _NEIGHBOURS]
    codes, left, before = _codes(inner.ravel(), steps), np.flatnonzero(inner.view(bool)), 0
    while len(left) != before:
        before = len(left)
        for is_removable in _PASSES:
            goes = is_removable.take(codes.take(left))
            gone, left = left.compress(goes), left.compress(~goes)
            for bit, step in enumerate(steps):
                np.subtract.at(codes, gone - step, np.uint8(1 << bit))
    neighbours = np.zeros_like(inner)
    neighbours.put(left, np.bitwise_count(codes.take(left)))
    return neighbours


def _codes(pixels: Pixels, steps: list[int]) -> Pixels:
    codes, margin = np.zeros_like(pixels), max(steps)
    inner = codes[margin:-margin]
    for step in reversed(steps):
        inner += inner
        inner += pixels[margin + step :][: len(inner)]
    return codes
