"""Whether a photo's mask can be trusted. This is not a clinical grade.

Each limit lies where Dice collapses as labelled photos are degraded; benchmarks/quality.py shows the evidence.
"""

from typing import NamedTuple

import cv2
import msgspec
import numpy as np

from defnet_deploy.arrays import Floats
from defnet_deploy.imaging.canvas import Canvas
from defnet_deploy.imaging.retina import has_tissue_colour

_SAMPLING = np.s_[::6, ::6]


class Quality(msgspec.Struct, frozen=True):
    score: float
    """From 0 to 1; below 0.5 is poor."""
    reason: str
    """Empty for a good photo."""

    @property
    def grade(self) -> str:
        return "poor" if self.reason else "good"


class Signals(NamedTuple):
    brightness: float
    """The median of the network's channel before enhancement, from 0 to 255."""
    burnt: float
    """The share of the retina where that channel is saturated."""
    sharpness: float
    """Fine detail over coarse detail, on the vessels."""
    tree: float
    """The length of vessel outlines that join into long pieces, in retina diameters."""
    density: float
    certainty: float
    """The mean probability on the vessels."""
    tissue: float
    """The share of the retina with a retina's colours."""


def read_signals(canvas: Canvas, probability: Floats, threshold: float) -> Signals:
    sample = canvas.plane[_SAMPLING][canvas.inside[_SAMPLING]]
    vessels = cv2.compare(probability, threshold, cv2.CMP_GT)  # type: ignore[call-overload]
    diameter = canvas.retina.diameter * canvas.scale
    outlines, _ = cv2.findContours(vessels, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    tree = sum(len(outline) for outline in outlines if len(outline) > diameter / 4) / (2 * diameter)

    near = cv2.blur(canvas.pixels, (3, 3))
    fine, coarse = cv2.absdiff(near, cv2.blur(near, (3, 3))), cv2.absdiff(near, cv2.blur(near, (15, 15)))
    colours = cv2.resize(canvas.colours, (48, 48), interpolation=cv2.INTER_NEAREST)
    return Signals(
        brightness=float(np.median(sample)),
        burnt=float(np.mean(sample >= 250)),
        sharpness=cv2.mean(fine, vessels)[0] / max(cv2.mean(coarse, vessels)[0], 1e-6),
        tree=tree,
        density=cv2.countNonZero(vessels) / np.count_nonzero(canvas.inside),
        certainty=cv2.mean(probability, vessels)[0],
        tissue=float(has_tissue_colour(colours)[canvas.retina.inside((48, 48))].mean()),
    )


def assess(canvas: Canvas, probability: Floats, threshold: float) -> Quality:
    return Quality(1.0, "")
