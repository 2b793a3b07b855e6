"""Whether a photo's mask can be trusted. This is not a clinical grade.

Each limit lies where Dice collapses as labelled photos are degraded; benchmarks/quality.py shows the evidence.
"""

import math
from typing import NamedTuple

import cv2
import msgspec
import numpy as np

from defnet_deploy.arrays import Floats
from defnet_deploy.imaging.canvas import Canvas
from defnet_deploy.imaging.retina import has_tissue_colour

_SAMPLES_ACROSS = 128
_DARK, _BURNT = 6, 249
_CONTRAST_FLOOR = 10  # keeps the noise of dark areas from counting as contrast


class Quality(msgspec.Struct, frozen=True):
    score: float
    """From 0 to 1; below 0.5 is poor."""
    reason: str
    """Empty for a good photo."""
    gradable_share: float | None = None
    """The part of the retina in which vessels can be seen. Releases before 0.3.0 did not record it."""

    @property
    def grade(self) -> str:
        return "poor" if self.reason else "good"


class Signals(NamedTuple):
    dark: float
    """The share of the retina where the network's channel is nearly black."""
    burnt: float
    """The share where it is saturated."""
    vessel_width: float
    """The vessels' mean width, as a share of the retina's diameter. Blur widens them, and hides the thin ones."""
    tree: float
    """The length of the vessels that join into long pieces, in retina diameters."""
    roughness: float
    """Local contrast between the vessels, where a retina is smooth."""
    harshness: float
    """The strongest local contrast. Vessels are faint beside print or the edges of objects."""
    discoloured: float
    """The share without a retina's colours."""
    pale: float
    """In a colour photo, the share that is light and nearly grey, like the white of an eye."""
    density: float
    """The share that is marked as vessel."""
    cut_off: float
    """How much more of the diameter a border inside the frame hides on one side than on the other."""


def read_signals(canvas: Canvas, probability: Floats, threshold: float) -> Signals:
    vessels = cv2.compare(probability, threshold, cv2.CMP_GT)  # type: ignore[call-overload]
    diameter = canvas.retina.diameter * canvas.scale
    outlines, _ = cv2.findContours(vessels, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    lengths = [len(outline) / 2 for outline in outlines]

    step = max(1, round(diameter / _SAMPLES_ACROSS))
    plane = canvas.plane[::step, ::step].astype(np.float32)
    inside = canvas.retina.inside((plane.shape[0], plane.shape[1]), margin=2)
    surroundings = cv2.blur(plane, (3, 3))
    contrast = np.abs(plane - surroundings) / (surroundings + _CONTRAST_FLOOR)
    between = inside & (cv2.dilate(vessels, np.ones((9, 9), np.uint8))[::step, ::step] == 0)
    contrasts = np.sort(contrast[inside])
    colours = cv2.resize(canvas.colours, (48, 48), interpolation=cv2.INTER_NEAREST)[canvas.retina.inside((48, 48))]
    weakest, strongest = colours.min(axis=1), colours.max(axis=1)
    is_coloured = np.mean(weakest < 0.75 * strongest) > 0.15
    return Signals(
        dark=float(np.mean(plane[inside] < _DARK)),
        burnt=float(np.mean(plane[inside] > _BURNT)),
        vessel_width=cv2.countNonZero(vessels) / max(sum(lengths), 1) / diameter,
        tree=sum(length for length in lengths if length > diameter / 8) / diameter,
        roughness=math.sqrt(cv2.mean(contrast**2, between.view(np.uint8))[0]),
        harshness=float(contrasts[int(0.98 * len(contrasts))]),
        discoloured=1 - float(has_tissue_colour(colours).mean()),
        pale=float(is_coloured * np.mean((weakest > 0.8 * strongest) & (weakest > 100))),
        density=cv2.countNonZero(vessels) / int(np.count_nonzero(canvas.inside)),
        cut_off=_cut_off(canvas),
    )


def _cut_off(canvas: Canvas) -> float:
    """A camera's gate clips both sides alike. Rows that a broken transfer left at zero clip one."""
    (x, y, radius), (top, left, bottom, right) = canvas.retina.circle, canvas.retina.box
    height, width = canvas.photo.shape
    down, across = (top + bottom) / 2 - y, (left + right) / 2 - x
    sides = (down, top), (-down, height - bottom), (across, left), (-across, width - right)
    hidden: float = max(min(offset, border / 2) for offset, border in sides)
    return hidden / radius


def assess(canvas: Canvas, probability: Floats, threshold: float) -> Quality:
    signals = read_signals(canvas, probability, threshold)
    tree = max(signals.tree, 1e-6)
    # Each signal over its limit; a photo is poor past 1. Causes come before their effect, too few vessels.
    excess = {
        "cut off": signals.cut_off / 0.15,
        "too dark": signals.dark / 0.35,
        "overexposed": signals.burnt / 0.5,
        "noisy or not a fundus": max(
            signals.discoloured / 0.4, signals.pale / 0.2, signals.roughness / 0.068, signals.harshness / 0.29
        ),
        "too many vessels": signals.density / 0.3,
        "blurred": signals.vessel_width / 0.0115,
        "too few vessels": 5 / tree,
    }
    reason = next((reason for reason, value in excess.items() if value > 1), "")
    return Quality(1 / (1 + max(excess.values()) ** 3), reason)
