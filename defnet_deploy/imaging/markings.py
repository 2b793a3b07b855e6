"""Reads a label or mask, as people and their tools save them."""

from pathlib import Path

import cv2
import numpy as np

from defnet_deploy.arrays import Mask, Pixels
from defnet_deploy.imaging.reading import read_photo

_MOST_EXACT_LEVELS = 32
_RINGING = 0.35  # of the brightest level


def read_marking(source: Path | bytes) -> Mask:
    """True for every class, whatever its number or colour; not for the fringe that smoothing or JPEG leaves."""
    rgb = read_photo(source).rgb
    levels: Pixels = np.maximum(np.maximum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])
    if levels.min() == levels.max():
        return np.full(levels.shape, levels.max() > 0)
    levels = levels - levels.min()
    counts = np.bincount(levels.ravel(), minlength=256)
    if np.count_nonzero(counts) <= _MOST_EXACT_LEVELS:
        return np.asarray(levels > _dimmest_class(levels, counts) // 2)
    # Within half of the nearby peak, so that a dim class counts like a bright one.
    peaks = cv2.dilate(levels, np.ones((5, 5), np.uint8))
    marked: Mask = (levels > peaks // 2) & (peaks > _RINGING * levels.max())
    return marked


def _dimmest_class(levels: Pixels, counts: Pixels) -> int:
    """A class stands by itself, whereas a fringe lies beside something brighter."""
    unsurpassed = np.bincount(levels[levels == cv2.dilate(levels, np.ones((3, 3), np.uint8))], minlength=256)
    is_class = unsurpassed > 0.3 * counts
    return int(np.flatnonzero(is_class[1:])[0]) + 1
