"""A vessel network's input: plain colours, or one channel with the paper's enhancement (min-max, CLAHE, gamma)."""

import cv2
import numpy as np

from defnet_deploy.arrays import Mask, Pixels
from defnet_deploy.imaging.canvases.frame import resize
from defnet_deploy.settings import Preprocessing


def network_pixels(rgb: Pixels, inside: Mask, settings: Preprocessing) -> Pixels:
    """The retina's box at the size of `inside`, and black outside that."""
    shape = inside.shape[0], inside.shape[1]
    if settings.is_colour:
        return cv2.copyTo(resize(rgb, shape), inside.view(np.uint8))
    plane = cv2.extractChannel(rgb, 1) if settings.channel == "green" else cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return _enhanced(resize(plane, shape), inside, settings)


def _enhanced(plane: Pixels, inside: Mask, settings: Preprocessing) -> Pixels:
    """Nothing outside the retina affects the result, and it comes out black."""
    mask = inside.view(np.uint8)
    low, high, *_ = cv2.minMaxLoc(plane, mask)
    gain = 255 / max(high - low, 1)
    stretched = cv2.copyTo(cv2.convertScaleAbs(plane, alpha=gain, beta=-low * gain), mask)
    equalised = cv2.createCLAHE(settings.clahe_clip, (settings.clahe_grid,) * 2).apply(stretched)
    curve = np.rint(255 * np.linspace(0, 1, 256) ** (1 / settings.gamma)).astype(np.uint8)
    return cv2.copyTo(cv2.LUT(equalised, curve), mask)
