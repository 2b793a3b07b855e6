"""The steps around a network that need no device, so that each photo's own process can do them."""

from collections.abc import Callable

import numpy as np

from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.imaging.canvases.tiling import pad, unpadded

_FLIPS = (np.s_[:, :, :], np.s_[:, :, ::-1], np.s_[:, ::-1, :], np.s_[:, ::-1, ::-1])


def answer(run: Callable[[Pixels], Floats | Pixels], pixels: Pixels, inside: Mask, *, flips: bool) -> Floats | Pixels:
    """A network's answer (outputs, H, W) to `pixels` (inputs, H, W), which is 0 outside the mask.

    `run` answers a padded canvas with probabilities or with levels, and the result is of the same type.
    """
    views = [run(pad(pixels[flip]))[unpadded(pixels)][flip] for flip in (_FLIPS if flips else _FLIPS[:1])]
    masked: Floats | Pixels = (_mean(views) if flips else views[0]) * inside
    return masked


def _mean(views: list[Floats | Pixels]) -> Floats | Pixels:
    mean: Floats = np.mean(views, axis=0)
    return np.rint(mean).astype(np.uint8) if views[0].dtype == np.uint8 else mean
