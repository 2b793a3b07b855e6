"""What a mask's proportions say of its photo: how large the anatomy is drawn, and whether an eyelid is in it."""

from typing import NamedTuple

import numpy as np

from defnet_deploy.arrays import Floats, Indices, Mask, Pixels, Points

_WIDEST = 13  # pixels to either side
_CAP = 0.6  # of the way to the top or bottom, beyond which an eyelid shows first
_PALER = 1.2  # Drawn eyelids are paler than the retina by more, and the arcades of a narrow field by less.
_BEYOND_ARCADES = 0.16  # In a 30° field they make a bulge of up to 0.13.
_SLIGHT = 0.02
_OUTER_RING = (0.5, 0.9)  # in retina radii
_STRIDE = 8  # pixels along a vessel, or across it, that tell its direction


class Proportions(NamedTuple):
    girth: float = 0
    """The thickness in pixels of the thickest fifth of the mask. It grows as the camera's field narrows."""
    radial_share: float = 0
    """How much of the outer vessels runs away from the middle. Arcades curve back; beyond them, all vessels do so."""
    eyelid: float = 0
    """The thickness that pale creases add to the top or the bottom of the mask, as a share of it all."""


def read_depths(vessels: Pixels, places: Indices) -> Floats:
    """Each of the flat indices `places` lies this many pixels from the mask's edge, along a row or a column."""
    steps, width = np.arange(1, _WIDEST + 1)[:, None], vessels.shape[1]
    right, left, below, above = (vessels.take(places + steps * by, mode="clip") for by in (1, -1, width, -width))
    return np.asarray(1.0 + np.minimum.accumulate(right & left & below & above).sum(axis=0))


def read_proportions(
    vessels: Pixels, places: Indices, depths: Floats, outwards: Points, pallors: Floats
) -> Proportions:
    """`places` are flat indices of some of the mask's pixels.

    For each, `outwards` is its way from the retina's centre in radii, and `pallors` the photo's green and blue there.
    """
    height, width = vessels.shape
    heights = 2 * (places // width) / height - 1
    if not (np.abs(heights) < _CAP).any():
        return Proportions()
    eyelid, side = max((_eyelid(depths, pallors, side * heights), side) for side in (-1, 1))
    # An eyelid may reach far into its half, so the other half must tell the anatomy's size.
    is_retina: Mask = (side * heights <= max(0, (side * heights).min())) | (eyelid < _SLIGHT)
    thickest = np.sort(depths[is_retina])[4 * np.count_nonzero(is_retina) // 5 :]

    def goes_on(directions: Points) -> Pixels:
        offsets = (np.rint(_STRIDE * directions.imag) * width + np.rint(_STRIDE * directions.real)).astype(int)
        return np.asarray(vessels.take(places + offsets, mode="clip") + vessels.take(places - offsets, mode="clip"))

    distances = np.abs(outwards).clip(min=1e-6)
    is_outer = is_retina & (distances > _OUTER_RING[0]) & (distances < _OUTER_RING[1])
    radial, circling = (int(goes_on(turn * outwards / distances)[is_outer].sum()) for turn in (1, 1j))
    return Proportions(float(2 * thickest.mean() - 1), radial / max(radial + circling, 1), eyelid)


def _eyelid(depths: Floats, pallors: Floats, heights: Floats) -> float:
    """Vessels taper towards the rim, so a cap of thicker lines holds either the arcades or an eyelid's creases."""
    is_cap, is_between = heights > _CAP, np.abs(heights) < _CAP
    if not is_cap.any():
        return 0
    bulge = float((depths[is_cap] - depths[is_between].mean()).sum() / depths.sum())
    is_pale = pallors[is_cap].mean() > _PALER * pallors[is_between].mean()
    return bulge if is_pale or bulge > _BEYOND_ARCADES else 0
