"""Levels: probabilities in 8 bits, from 0 to 255. They are a quarter of the bytes, and quicker to resize."""

import cv2
import numpy as np

from defnet_deploy.arrays import Floats, Pixels

TOP_LEVEL = 255


def to_levels(probabilities: Floats) -> Pixels:
    """Rounds to the nearest level, and a tie to the even one. Any shape will do."""
    rows = probabilities.reshape(-1, probabilities.shape[-1])
    return cv2.convertScaleAbs(rows, alpha=TOP_LEVEL).reshape(probabilities.shape)


def widened(probabilities: Floats) -> Floats:
    """A float32 copy. OpenCV widens FP16 ten times as fast as NumPy does."""
    if probabilities.dtype != np.float16:
        return np.array(probabilities, np.float32)
    rows = probabilities.reshape(-1, probabilities.shape[-1])
    # OpenCV 5 computes with FP16 like any other type, and has dropped 4's function for it.
    wide = cv2.convertFp16(rows) if hasattr(cv2, "convertFp16") else cv2.multiply(rows, (1,), dtype=cv2.CV_32F)
    return np.asarray(wide).reshape(probabilities.shape)


def to_probabilities(levels: Pixels) -> Floats:
    probabilities: Floats = np.divide(levels, TOP_LEVEL, dtype=np.float32)
    return probabilities
