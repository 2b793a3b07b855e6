"""Thins a mask to its centre lines, by the rule of Guo and Hall (1989).

scikit-image visits every pixel in every pass. This visits only those that may still go.
"""

import numpy as np

from defnet_deploy.arrays import Indices, Mask, Pixels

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


def _fates() -> list[Pixels]:
    """For each of the two passes, by code. A pixel stays for good if no loss of neighbours could make it removable."""
    passes, codes = (_removable(0), _removable(4)), np.arange(256)
    may_go = ((codes[:, None] & codes == codes) & (passes[0] | passes[1])).any(axis=1)
    return [np.select([goes, may_go], [_GOES, _WAITS], _STAYS).astype(np.uint8) for goes in passes]


_GOES, _WAITS, _STAYS = range(3)
_FATES = _fates()


def thin(mask: Mask) -> Pixels:
    """Gives each pixel of the centre lines its number of neighbours on them, and all others 0."""
    neighbours = np.zeros(mask.shape, np.uint8)
    neighbours.put(*centre_pixels(mask))
    return neighbours


def centre_pixels(mask: Mask) -> tuple[Indices, Pixels]:
    """The flat indices of the centre lines' pixels, in order, and how many neighbours each has on them."""
    inner = mask.astype(np.uint8, order="C")
    inner[[0, -1]] = inner[:, [0, -1]] = 0  # so that every pixel that is set has eight neighbours
    pixels, steps = inner.ravel(), [down * mask.shape[1] + across for down, across in _NEIGHBOURS]
    codes, waiting = _codes(pixels, steps), np.flatnonzero(pixels.view(bool))
    margin = max(steps)
    seen_from = [(codes[margin - step :], np.uint8(1 << bit)) for bit, step in enumerate(steps)]
    has_changed = True
    while has_changed:
        has_changed = False
        for fates in _FATES:
            fate = fates.take(codes.take(waiting))
            gone, waiting = waiting.compress(fate == _GOES), waiting.compress(fate == _WAITS)
            pixels[gone] = 0
            gone -= margin
            for shifted, bit in seen_from:
                np.subtract.at(shifted, gone, bit)
            has_changed |= bool(gone.size)
    left = np.flatnonzero(pixels.view(bool))
    return left, np.bitwise_count(codes.take(left))


def _codes(pixels: Pixels, steps: list[int]) -> Pixels:
    codes, margin = np.zeros_like(pixels), max(steps)
    inner = codes[margin:-margin]
    for step in reversed(steps):
        inner += inner
        inner += pixels[margin + step :][: len(inner)]
    return codes
