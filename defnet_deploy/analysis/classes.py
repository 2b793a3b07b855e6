"""Which of a mask's vessels are arteries, and which veins."""

from collections.abc import Mapping
from typing import TypeAlias

import cv2
import numpy as np

from defnet_deploy.arrays import Floats, Pixels, Shape
from defnet_deploy.imaging.canvases.frame import Frame, shrink

NO_COLOUR = "arteries cannot be told from veins without colour"
CLASSES = {"artery": "arteries", "vein": "veins"}
"""As a column's prefix, and as a file or in a sentence."""
Territories: TypeAlias = Mapping[str, Pixels]
"""For each class that the model has told, 1 wherever in the field a vessel would be of it."""
_MARGIN, _CROSSING = 0.2, 0.55  # Validation Dice is highest with these.
_SAMPLES = (64, 64)
_LEAST_COLOUR = 2  # levels: JPEG leaves about 1, and a colour photo has 4 or more


def has_colour(frame: Frame) -> bool:
    """In a red-free photo, however it was tinted, pixels of one brightness have one colour."""
    some = cv2.resize(frame.colours, (4 * _SAMPLES[1], 4 * _SAMPLES[0]))
    colours = shrink(some, _SAMPLES)[frame.retina.inside(_SAMPLES, margin=2)].astype(np.float32)
    steps = np.diff(colours[np.argsort(colours.sum(axis=1))], axis=0)
    return bool(np.sqrt((steps**2).sum(axis=1).mean() / 2) > _LEAST_COLOUR)


def decide(probabilities: Floats, shape: Shape) -> list[Pixels]:
    """Gives each class 1 wherever a vessel would be of it. A crossing is both, and an undecided vessel neither."""
    artery, vein = probabilities
    lead, both = (artery - vein) / (artery + vein + 0.01), np.minimum(artery, vein) - _CROSSING
    scores = (np.maximum(sign * lead - _MARGIN, both) for sign in (1, -1))
    return [(cv2.resize(score, shape[::-1]) > 0).view(np.uint8) for score in scores]
