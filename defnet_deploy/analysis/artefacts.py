"""Lines that a network draws as vessels, but which come from outside the retina: shadows and ghosts."""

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

_PATCH = 192
_SHIFTS = (3, 24)  # of the patch's pixels; nearer than that, a vessel's own two edges echo each other
_PASSBAND = (0.02, 0.25)  # cycles per pixel, between the shading and the noise


class Shadows(NamedTuple):
    share: float
    """Of the mask."""
    places: Points
    """As shares of the retina's box, across and down."""


def find_shadows(colours: Pixels, on_vessels: tuple[Indices, Indices], is_outer: Mask, is_thick: Mask) -> Shadows:
    """Shadows are the parts of a mask that darken red as much as green, as lashes do and blood cannot.

    `colours` is the retina at a quarter of its working size. The inner points show blood's colour. Only thick
    outer ones count, since a thin vessel takes its colour from the choroid behind it.
    """
    depths = cv2.morphologyEx(cv2.LUT(colours, _LOGARITHM), cv2.MORPH_BLACKHAT, _WIDEST_SHADOW)
    red, green = (depths[..., channel][on_vessels].astype(np.float32) for channel in (0, 1))
    is_red_free = red[~is_outer].sum() >= _COLOURLESS[0] * green[~is_outer].sum()
    is_shadow = (red > _FAINTEST_SHADOW) & (red > _COLOURLESS[0] * green) & (red < _COLOURLESS[1] * green)
    rows, columns = (each[is_shadow & is_outer & is_thick & ~is_red_free] for each in on_vessels)
    return Shadows(len(rows) / max(len(red), 1), (columns + 0.5) / colours.shape[1] + 1j * (rows + 0.5) / len(colours))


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
