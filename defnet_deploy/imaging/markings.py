"""Reads a label or mask, as people and their tools save them."""

import io
import math
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from defnet_deploy.arrays import Mask, Pixels
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.imaging.decoding.reading import read_photo
from defnet_deploy.imaging.outline.rim import corner_colour

_BRIGHTEST_BACKGROUND = 140  # as at the low end of a colour map
_RINGING = 0.35  # of the peak that causes it
_RINGING_REACH = 17  # a JPEG block to either side
_FAINTEST_CLASS = 12


def read_marking(source: Path | bytes, *, shades_are_probabilities: bool = False) -> Mask:
    """True for every class, whatever its number or colour; not for the fringe that smoothing or JPEG leaves."""
    levels, is_lossy = _levels(source)
    if not is_lossy and _has_hard_edges(levels):
        return levels > 0
    refuse_shades(levels)
    return levels > 127 if shades_are_probabilities else _above_half_of_peaks(levels)


def refuse_shades(levels: Pixels) -> None:
    """A wide stroke of one dark colour is not taken for shades."""
    counts, top = cv2.calcHist([levels], [0], None, [256], [0, 256]).ravel(), int(levels.max())
    between = counts[int(0.1 * top) + 1 : math.ceil(0.9 * top)]
    if between.sum() - between.max(initial=0) > 0.4 * levels.size:
        raise PhotoError(Cause.UNSUPPORTED, "it has the shades of a photo, so it is no label or mask")


def _levels(source: Path | bytes) -> tuple[Pixels, bool]:
    """How far each pixel stands out from the background, and whether the file is a JPEG."""
    rgb = read_photo(source).rgb
    background = corner_colour(rgb)
    if background.max() <= _BRIGHTEST_BACKGROUND and background.min() < rgb.max():
        rgb = cv2.absdiff(rgb, (*background.tolist(), 0))  # type: ignore[call-overload]
    levels: Pixels = np.maximum(np.maximum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])
    # What a photo can do without: faint or black strokes on transparency, and class 1 beside class 1000.
    with suppress(OSError), Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
        if image.has_transparency_data:
            alpha = np.asarray(ImageOps.exif_transpose(image).convert("RGBA").getchannel("A"))
            if 0 < np.mean(alpha > 0) < 0.45:
                return alpha, False
        elif image.mode.startswith("I"):
            numbers = np.asarray(ImageOps.exif_transpose(image))
            return np.maximum(levels, numbers > numbers.min()), False
        return levels, image.format == "JPEG"
    return levels, False


def _nearby_peaks(levels: Pixels, side: int) -> Pixels:
    return cv2.dilate(levels, np.ones((side, side), np.uint8))


def _has_hard_edges(levels: Pixels) -> bool:
    """Whether strokes are as strong at their edges as within. A fringe is weaker, and ringing is specks."""
    if not np.any((levels > 0) & (levels < levels.max())):
        return True
    is_marked = (levels > 0).view(np.uint8)
    is_edge = (is_marked > cv2.erode(is_marked, np.ones((3, 3), np.uint8)))[1:-1, 1:-1]
    rows, columns = (axis + 1 for axis in np.nonzero(is_edge))
    around = np.array([levels[rows + down, columns + across] for down in (-1, 0, 1) for across in (-1, 0, 1)])
    own = levels[rows, columns]
    is_hard = (around.max(axis=0) == own) & ((around == own).sum(axis=0) >= 3)
    return bool(np.count_nonzero(is_hard) > 0.7 * len(own))


def _above_half_of_peaks(levels: Pixels) -> Mask:
    """Class by class from the brightest down, so that a dim one counts like a bright one."""
    peaks = _nearby_peaks(levels, 5)
    is_core = (levels > peaks // 2) & (peaks > _RINGING * _nearby_peaks(levels, _RINGING_REACH))
    top = float(levels.max())
    while True:
        marked: Mask = is_core & (peaks > _RINGING * top)
        is_far = _nearby_peaks(marked.view(np.uint8), _RINGING_REACH) == 0
        rest = levels[is_core & is_far & (peaks > _FAINTEST_CLASS)]
        if len(rest) <= 0.1 * np.count_nonzero(marked):
            return marked
        top = float(np.percentile(rest, 90))
