"""Lines that a network draws as vessels, but which come from outside the retina: shadows, ghosts and blocks."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from defnet_deploy.arrays import Floats, Indices, Mask, Pixels, Points

_LEVELS_PER_LOG = 72
_LOGARITHM = np.rint(_LEVELS_PER_LOG * np.log1p(np.arange(256) / 8)).astype(np.uint8)
_WIDEST_SHADOW = np.ones((7, 7), np.uint8)  # at a quarter of the size
_FAINTEST_SHADOW = 0.13 * _LEVELS_PER_LOG  # Noise makes fainter ones.
_COLOURLESS = (0.85, 1.2)  # contrast in red over that in green; blood's is about 0.3
_OUTER = 0.45  # retina radii, beyond which lashes show

_BLOCK, _WIDEST_PATCH = 8, 384

_PATCH = 192
_SHIFTS = (3, 24)  # of the patch's pixels; nearer than that, a vessel's own two edges echo each other
_PASSBAND = (0.02, 0.25)  # cycles per pixel, between the shading and the noise


class Shadows(NamedTuple):
    """Shares are of the mask."""

    share: float
    thick: float
    one_sided: float
    """What is left once those on opposite sides cancel, as the choroid's do."""
    places: Points
    """As shares of the retina's box, across and down."""


def find_shadows(colours: Pixels, on_vessels: tuple[Indices, Indices], outwards: Points, is_thick: Mask) -> Shadows:
    """Shadows are the outer parts of a mask that darken red as much as green, as lashes do and blood cannot.

    `colours` is the retina at a quarter of its working size, and `outwards` each point's place in its radii.
    A thin vessel takes its colour from the choroid behind it, and so can pass for one.
    """
    depths = cv2.morphologyEx(cv2.LUT(colours, _LOGARITHM), cv2.MORPH_BLACKHAT, _WIDEST_SHADOW)
    red, green = (depths[..., channel][on_vessels].astype(np.float32) for channel in (0, 1))
    is_outer, count = np.abs(outwards) > _OUTER, max(len(red), 1)
    is_red_free = red[~is_outer].sum() >= _COLOURLESS[0] * green[~is_outer].sum()
    is_colourless = (red > _FAINTEST_SHADOW) & (red > _COLOURLESS[0] * green) & (red < _COLOURLESS[1] * green)
    is_shadow = is_colourless & is_outer & ~is_red_free
    rows, columns = (each[is_shadow] for each in on_vessels)
    return Shadows(
        len(rows) / count,
        np.count_nonzero(is_shadow & is_thick) / count,
        abs(np.exp(1j * np.angle(outwards[is_shadow])).sum()) / count,
        (columns + 0.5) / colours.shape[1] + 1j * (rows + 0.5) / len(colours),
    )


def blockiness(colours: Pixels) -> float:
    """By how much the steps at the edges of a JPEG's blocks exceed all others, in the middle of the picture."""
    side = min(*colours.shape[:2], 2 * _WIDEST_PATCH) // (2 * _BLOCK) * _BLOCK
    top, left = ((each - side) // 2 for each in colours.shape[:2])
    green = np.ascontiguousarray(colours[top : top + side + 1, left : left + side + 1, 1])
    steps = cv2.absdiff(green[1:], green[:-1]).sum(axis=1), cv2.absdiff(green[:, 1:], green[:, :-1]).sum(axis=0)
    by_place = np.sort(np.reshape(steps, (2, -1, _BLOCK)).sum(axis=1) + side)
    return float((by_place[:, -1] / by_place[:, -2]).mean() - 1)


def echo(plane: Pixels) -> float:
    """The strength of a shifted second copy of the picture, from 0 to about 1.

    A copy ripples the spectrum, whatever the picture shows, and so leaves a peak at its shift in the cepstrum.
    """
    if min(plane.shape) < _PATCH:
        return 0
    side = min(2 * _PATCH, *plane.shape)
    top, left = ((each - side) // 2 for each in plane.shape)
    patch = cv2.resize(plane[top : top + side, left : left + side], (_PATCH, _PATCH))
    window, passband, (down, across) = _filters()
    lines = cv2.Laplacian(cv2.GaussianBlur(cv2.log(patch + np.float32(10)), (3, 3), 0), -1)
    # Clipping keeps the disc and bright lesions from outweighing the vessels.
    limit = 2 * cv2.norm(lines) / _PATCH
    spectrum = cv2.dft(lines.clip(-limit, limit) * window, flags=cv2.DFT_COMPLEX_OUTPUT)
    power = cv2.mulSpectrums(spectrum, spectrum, 0, conjB=True)[..., 0]
    ripples = cv2.log(power + np.float32(1e-9))
    ripples -= ripples.ravel() @ passband.ravel()
    cepstrum = cv2.dft(ripples * passband, flags=cv2.DFT_COMPLEX_OUTPUT)[..., 0]
    # Blur leaves a ring, which is as high at right angles to any shift.
    return float((cepstrum[down, across] - cepstrum[across, -down].clip(min=0)).max())


@cache
def _filters() -> tuple[Floats, Floats, tuple[Indices, ...]]:
    """These are a window for the patch, weights for its spectrum, and the shifts at which a copy is sought."""
    along = np.fft.fftfreq(_PATCH)
    frequencies = np.hypot(along, along[:, None])
    passband = np.exp(-((frequencies / _PASSBAND[1]) ** 2)) * -np.expm1(-((frequencies / _PASSBAND[0]) ** 2))
    window = np.outer(*[np.hanning(_PATCH) ** 0.3] * 2)
    is_shift = (_PATCH * frequencies >= _SHIFTS[0]) & (_PATCH * frequencies <= _SHIFTS[1])
    return window.astype(np.float32), (passband / passband.sum()).astype(np.float32), np.nonzero(is_shift)
