"""Runs the grade's network. It is so small that it runs on the CPU in whichever process holds the photo."""

from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np
import onnxruntime as ort

from defnet_deploy.arrays import Floats
from defnet_deploy.backends.onnx_sessions import CPU_PROVIDER, session_options
from defnet_deploy.grading.features import COLOURS, GRID, INSIDE, MASK
from defnet_deploy.grading.reasons import DAMAGE, PICTURES, WIDE_FIELD
from defnet_deploy.model.folder import BUNDLED_GRADE
from defnet_deploy.model.precisions import FP32

_USUAL_DENSITY = 0.1
# The network has met only drawn wide fields, and is unsure of real ones.
_ODDS = np.where(np.equal(PICTURES, WIDE_FIELD), 9, 1)
# Of that many 8-pixel squares, the mask covers up to 0.79 in widefield photos, and in nearly all others over 0.8.
_THICKEST, _LEAST_COVERED = 300, 0.78


class Estimates(NamedTuple):
    """How a photo's results differ from those of a clear photo of the same eye. Maps have a cell for each 32 pixels."""

    lost: Floats
    """The vessels that the mask lacks. The mean over the retina is their share of the clear photo's mask."""
    gained: Floats
    """Likewise, what it draws that is no vessel."""
    trunks: Floats
    """Both together, with each pixel weighed by its depth within a vessel, so that only the wide ones count."""
    hidden: Floats
    """The share of the nearby vessels that cannot be seen."""
    widening: Floats
    """The logarithm of the factor by which the wide vessels' widths are off."""
    damage: Floats
    """For each of `DAMAGE`, the chance that it is the cause."""
    pictures: Floats
    """The chance of each of `PICTURES`, for the photo as a whole."""
    retina: Floats
    """How much of each cell is retina."""
    vessels: Floats
    """How much of each cell is vessel."""
    green: Floats
    """The mean green level of that retina."""
    is_fine: bool
    """Whether even the mask's thickest vessels are as thin as in a wide field."""

    @property
    def picture(self) -> str:
        """Empty for an ordinary fundus photo."""
        return PICTURES[(self.pictures * _ODDS).argmax()]

    def width_error(self, where: Floats) -> float:
        return mean(np.abs(self.widening), where * self.vessels)

    def cause(self, where: Floats) -> str:
        """The damage that explains most of the errors there."""
        errors = (self.lost + self.gained) * self.retina + np.abs(self.widening) * self.vessels / _USUAL_DENSITY
        return DAMAGE[(self.damage * errors * where).sum(axis=(1, 2)).argmax()]


def mean(values: Floats, weights: Floats) -> float:
    return float((values * weights).sum() / max(weights.sum(), 1e-6))


def estimate(features: Floats) -> Estimates:
    errors, damage, pictures = (each[0] for each in _session().run(None, {"features": features[None]}))
    retina, vessels = (_cells(features[planes].mean(axis=0)) for planes in (INSIDE, MASK))
    green = 255 * _cells(features[COLOURS][1]) / np.maximum(retina, 1e-3)
    lost, gained, trunks, hidden, widening = errors
    return Estimates(
        lost, gained, trunks, hidden, widening, damage, pictures, retina, vessels, green, _is_fine(features)
    )


def _is_fine(features: Floats) -> bool:
    mask = features[MASK].reshape(4, 4, GRID, GRID).transpose(2, 0, 3, 1).reshape(4 * GRID, -1)
    covered = np.partition(cv2.blur(mask, (2, 2)), -_THICKEST, axis=None)[-_THICKEST:]
    return bool(covered.mean() < 255 * _LEAST_COVERED)


@cache
def _session() -> Any:
    """It has no threads of its own, so a forked process can go on using it."""
    return ort.InferenceSession(BUNDLED_GRADE / FP32.graph_file, session_options(), [CPU_PROVIDER])


def _cells(levels: Floats) -> Floats:
    cells: Floats = (levels[::2, ::2] + levels[::2, 1::2] + levels[1::2, ::2] + levels[1::2, 1::2]) / (4 * 255)
    return cells
