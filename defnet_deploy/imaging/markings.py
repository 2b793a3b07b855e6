"""Reads a label or mask, as people and their tools save them."""

import io
import math
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.imaging.decoding.limits import MAX_PIXELS
from defnet_deploy.imaging.decoding.reading import read_photo
from defnet_deploy.imaging.outline.rim import corner_colour
from defnet_deploy.imaging.writing import mask_from_png

_BRIGHTEST_BACKGROUND = 140  # as at the low end of a colour map
_RINGING = 0.35  # of the peak that causes it
_RINGING_REACH = 17  # a JPEG block to either side
_FAINTEST_CLASS, _BRIGHT = 12, 128
_MOST_CLASSES = 32  # A picture with more levels shows probabilities.
_MOST_MARKED = 0.35  # of the picture; more is background
_SMALLEST_STROKE = 100  # pixels
_LARGEST = 8 * MAX_PIXELS  # bytes: four channels of 16 bits


def read_marking(source: Path | bytes, *, shades_are_probabilities: bool = False) -> Mask:
    """True for every class, whatever its number or colour; not for the fringe that smoothing or JPEG leaves."""
    levels, is_lossy = _levels(source)
    levels = _without_faint_background(levels)
    counts = _histogram(levels)
    is_graded = shades_are_probabilities and np.count_nonzero(counts) > _MOST_CLASSES
    if not (is_lossy or is_graded) and _has_hard_edges(levels):
        return levels > 0
    _refuse_shades(counts)
    return _bright_or_one(levels, counts, _BRIGHT) if shades_are_probabilities else _above_half_of_peaks(levels)


def read_drawing(content: bytes) -> Mask:
    """A mask that a person has painted on: any bright colour marks, and any dark one erases."""
    if (mask := mask_from_png(content)) is not None:  # Our own files take this much quicker way.
        return mask
    red, green, blue = cv2.split(read_photo(content).rgb)
    levels = _without_faint_background(cv2.max(cv2.max(red, green), blue))
    counts, top = _histogram(levels), int(levels.max())
    _refuse_shades(counts)
    greys = counts[top // 4 : top // 2 + 1]
    if top >= _BRIGHT and greys.max() > max(_SMALLEST_STROKE, greys.sum() / 2):  # A fringe has all levels alike.
        raise PhotoError(Cause.UNSUPPORTED, "it has grey strokes, which could mark or erase; paint in white or black")
    with suppress(OSError), Image.open(io.BytesIO(content)) as image:
        if top < _BRIGHT and _strokes_on_transparency(image) is not None:
            raise PhotoError(Cause.UNSUPPORTED, "it has dark strokes on transparency, but must be white on black")
    return np.asarray(levels > 0) if top < _FAINTEST_CLASS else _bright_or_one(levels, counts, top // 2 + 1)


def check_size(path: Path) -> None:
    """Refuses a file that no mask could fill, before it is read."""
    with suppress(OSError):
        if path.stat().st_size > _LARGEST:
            raise PhotoError(Cause.TOO_LARGE, f"the limit for a mask is {_LARGEST // 10**6} MB")


def _histogram(levels: Pixels) -> Floats:
    return cv2.calcHist([levels], [0], None, [256], [0, 256]).ravel()


def _without_faint_background(levels: Pixels) -> Pixels:
    """Beside bright marks, the faintest levels are marks too only if they form strokes, and not a field or noise."""
    is_faint: Pixels = cv2.inRange(levels, (1,), (_FAINTEST_CLASS - 1,))
    if not (count := cv2.countNonZero(is_faint)) or levels.max() < _BRIGHT:
        return levels
    within_strokes = cv2.countNonZero(cv2.medianBlur(is_faint, 3) & is_faint)
    is_background = count > _MOST_MARKED * levels.size or within_strokes < 0.7 * count
    return np.asarray(levels & ~is_faint) if is_background else levels


def _bright_or_one(levels: Pixels, counts: Floats, least: int) -> Mask:
    """Scripts save masks as 0 and 1, and people paint on those in white. A fringe or noise has 2s beside its 1s."""
    is_mask_of_ones = 10 * counts[2:_FAINTEST_CLASS].sum() < counts[1]
    return np.asarray((levels == 1) | (levels >= _BRIGHT) if is_mask_of_ones else levels >= least)


def _strokes_on_transparency(image: Image.Image) -> Pixels | None:
    """The opacity, if only a lesser part of the picture has any."""
    if not image.has_transparency_data:
        return None
    alpha = np.asarray(ImageOps.exif_transpose(image).convert("RGBA").getchannel("A"))
    return alpha if 0 < np.mean(alpha > 0) < 0.45 else None


def _refuse_shades(counts: Floats) -> None:
    """A wide stroke of one dark colour is not taken for shades."""
    top = int(np.flatnonzero(counts)[-1])
    between = counts[int(0.1 * top) + 1 : math.ceil(0.9 * top)]
    if between.sum() - between.max(initial=0) > 0.4 * counts.sum():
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
        if (alpha := _strokes_on_transparency(image)) is not None:
            return alpha, False
        if image.mode.startswith("I"):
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
