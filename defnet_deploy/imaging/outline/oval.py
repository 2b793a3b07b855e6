"""Notices a retina that was resized to an oval, as for a classifier's square input."""

import cv2
import numpy as np

from defnet_deploy.arrays import Mask, Pixels
from defnet_deploy.imaging.outline.rim import corner_colour

_LEAST_SQUEEZE = 0.97  # A camera's own aperture is rounder than this.
_MOST_SQUEEZE = 0.4
_BEST_SHARE = 0.6  # of an outline's points, to which the oval is fitted again


def estimate_squeeze(small: Pixels) -> tuple[float, float] | None:
    """The oval's width and height over the longer of the two, from a thumbnail; None if it shows no upright oval."""
    difference = np.abs(np.stack(cv2.split(small)) - corner_colour(small)[:, None, None]).max(axis=0)
    bright = np.percentile(difference, 90)
    # A dim edge needs a low threshold, and a glowing background a high one.
    fits = [fit for share in (0.06, 0.15, 0.3, 0.5) if (fit := _fit_oval(difference > max(3, share * bright)))]
    if not fits:
        return None
    _, across, down = min(fits)
    return (across, down) if _MOST_SQUEEZE < min(across, down) < _LEAST_SQUEEZE else None


def _fit_oval(lit: Mask) -> tuple[float, float, float] | None:
    """How badly it fits, and its squeeze."""
    outlines, _ = cv2.findContours(lit.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not outlines:
        return None
    points = max(outlines, key=cv2.contourArea)[:, 0]
    # Straight borders, and the frame itself, lie along the outline's extremes.
    points = points[((points > points.min(axis=0) + 1) & (points < points.max(axis=0) - 1)).all(axis=1)]
    if len(points) < 60:
        return None

    x, y = (points - points.mean(axis=0)).T
    terms, near = np.c_[x**2, y**2, x, y], np.ones(len(points), bool)
    kept = int(_BEST_SHARE * (len(points) - 1))
    for _ in range(8):
        factors, *_ = np.linalg.lstsq(terms[near], np.ones(near.sum()))
        misses = np.abs(terms @ factors - 1)
        before, near = near, misses <= np.partition(misses, kept)[kept]
        if np.array_equal(before, near):
            break
    if factors[:2].min() <= 0 or misses[near].max() > 0.03:
        return None
    across, down = np.sqrt(factors[:2].min() / factors[:2]).tolist()
    return float(misses[near].max()), across, down
