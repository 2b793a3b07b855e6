"""The paper's contrast enhancement: one channel, min-max, CLAHE, gamma."""

import cv2
import numpy as np

from defnet_deploy.arrays import Mask, Pixels
from defnet_deploy.settings import Preprocessing


def single_channel(rgb: Pixels, settings: Preprocessing) -> Pixels:
    return cv2.extractChannel(rgb, 1) if settings.channel == "green" else cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def enhance(plane: Pixels, inside: Mask, settings: Preprocessing) -> Pixels:
    """Nothing outside the retina affects the result, and it comes out black."""
    mask = inside.view(np.uint8)
    low, high, *_ = cv2.minMaxLoc(plane, mask)
    gain = 255 / max(high - low, 1)
    stretched = cv2.copyTo(cv2.convertScaleAbs(plane, alpha=gain, beta=-low * gain), mask)
    equalised = cv2.createCLAHE(settings.clahe_clip, (settings.clahe_grid,) * 2).apply(stretched)
    curve = np.rint(255 * np.linspace(0, 1, 256) ** (1 / settings.gamma)).astype(np.uint8)
    return cv2.copyTo(cv2.LUT(equalised, curve), mask)
