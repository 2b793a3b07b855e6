"""`quality`: whether the numbers of a photo's whole retina can be trusted. This is not a clinical grade."""

import math

import msgspec
import numpy as np

from defnet_deploy.grading.estimates import Estimates, mean
from defnet_deploy.grading.reasons import OVEREXPOSED, TOO_DARK, WIDE_FIELD
from defnet_deploy.imaging.canvases.canvas import Canvas

# docs/model-card.md says how the network's limits were set.
_MOST_ERROR, _MOST_UNCLEAR = 0.09, 0.23
_LEAST_LIGHT = 12  # the median green level
BURNT, _MOST_BURNT = 249, 0.1
_MOST_CUT_OFF = 0.15  # No training photo has over 0.03.
_SMALLEST = 450  # pixels across
_DENSITIES = 0.01, 0.3  # A clear photo has about 0.1.


class Quality(msgspec.Struct, frozen=True):
    """A photo's grade."""

    score: float
    """From 0 to 1; below 0.5 is poor. It falls as the estimated error rises."""
    reason: str
    """Empty for a good photo."""
    gradable_share: float | None = None
    """The part of the retina in which vessels can be seen. Releases before 0.3.0 did not record it."""

    @property
    def grade(self) -> str:
        return "poor" if self.reason else "good"


def assess(canvas: Canvas, estimates: Estimates) -> Quality:
    excess = math.hypot(estimates.error / _MOST_ERROR, estimates.unclear / _MOST_UNCLEAR)
    density = estimates.vessels.sum() / max(estimates.retina.sum(), 1)
    light = estimates.green[estimates.retina >= estimates.retina.max() / 2]
    # Causes come before their effects.
    faults = (
        (TOO_DARK, np.median(light) < _LEAST_LIGHT),
        ("cut off", _cut_off(canvas) > _MOST_CUT_OFF),
        ("too small", canvas.retina.diameter < _SMALLEST),
        (OVEREXPOSED, np.mean(light > BURNT) > _MOST_BURNT),
        ("too many vessels", density > _DENSITIES[1]),
        (estimates.picture, estimates.picture),
        (estimates.cause(np.ones_like(estimates.retina)), excess > 1),
        ("too few vessels", density < _DENSITIES[0]),
        (WIDE_FIELD, estimates.may_be_wide),
    )
    reason, score = next((reason for reason, applies in faults if applies), ""), 1 / (1 + excess)
    if reason:
        score = min(score, 0.49) if excess > 1 else 0.49 * score
    gradable_share = 0.0 if estimates.picture else mean(estimates.hidden < 0.5, estimates.retina)
    return Quality(score, reason, gradable_share)


def _cut_off(canvas: Canvas) -> float:
    """How much more of the diameter a border inside the frame hides on one side than on the other.

    A camera's gate clips both sides alike. Rows that a broken transfer left at zero clip one.
    """
    (x, y, radius), (top, left, bottom, right) = canvas.retina.circle, canvas.retina.box
    height, width = canvas.photo.shape
    down, across = (top + bottom) / 2 - y, (left + right) / 2 - x
    sides = (down, top), (-down, height - bottom), (across, left), (-across, width - right)
    hidden: float = max(min(offset, border / 2) for offset, border in sides)
    return hidden / radius
