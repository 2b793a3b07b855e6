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
_THICKEST = 300  # 8-pixel squares. The mask covers up to 0.79 of them in widefield photos, and over 0.75 in others.
_EVEN_ODDS, _TENFOLD = 0.835, 0.025  # With each such step below that cover, a wide field is ten times as likely.


class Estimates(NamedTuple):
    """How a photo's results differ from those of a clear photo of the same eye. Maps have a cell for each 32 pixels."""

    lost: Floats
    """The vessels that the mask lacks. The mean over the retina is their share of the clear photo's mask."""
    gained: Floats
    """Likewise, what it draws that is no vessel."""
    lost_trunks: Floats
    """Whole vessels that the mask lacks. A pixel weighs as much as it lies deep in one, so only the wide ones count."""
    false_trunks: Floats
    """Likewise, the wide lines that it draws where there is no vessel."""
    hidden: Floats
    """The share of the nearby vessels that cannot be seen."""
    widening: Floats
    """The logarithm of the factor by which the wide vessels' widths are off."""
    damage: Floats
    """For each of `DAMAGE`, the chance that it is the cause."""
    pictures: Floats
    """The chance of each of `PICTURES`, for the photo as a whole."""
    error: float
    """How far the density, the mean width or the regions' densities are off, whichever is worst, as a share."""
    unclear: float
    """The chance that it is like the real photos in which haze, blur or darkness hides the small vessels."""
    retina: Floats
    """How much of each cell is retina."""
    vessels: Floats
    """How much of each cell is vessel."""
    green: Floats
    """The mean green level of that retina."""
    thickness: float
    """How much of their 8-pixel squares the mask's thickest vessels cover."""

    @property
    def may_be_wide(self) -> bool:
        """The network has met only drawn wide fields and is unsure of real ones, so thin vessels add to the odds."""
        return bool(self.pictures[PICTURES.index(WIDE_FIELD)] * self._odds_of_wide > self.pictures[0])

    @property
    def picture(self) -> str:
        """Empty for an ordinary fundus photo."""
        # Haze thins the mask too, so thinness alone must not come before the damage.
        odds = np.where(np.equal(PICTURES, WIDE_FIELD), min(self._odds_of_wide, 100), 1)
        return PICTURES[(self.pictures * odds).argmax()]

    @property
    def _odds_of_wide(self) -> float:
        return float(10 ** ((_EVEN_ODDS - self.thickness) / _TENFOLD))

    def width_error(self, where: Floats) -> float:
        return mean(np.abs(self.widening), where * self.vessels)

    def cause(self, where: Floats) -> str:
        """The damage that explains most of the errors there."""
        errors = (self.lost + self.gained) * self.retina + np.abs(self.widening) * self.vessels / _USUAL_DENSITY
        return DAMAGE[(self.damage * errors * where).sum(axis=(1, 2)).argmax()]


def mean(values: Floats, weights: Floats) -> float:
    return float((values * weights).sum() / max(weights.sum(), 1e-6))


def estimate(features: Floats) -> Estimates:
    errors, damage, pictures, verdicts = (each[0] for each in _session().run(None, {"features": features[None]}))
    retina, vessels = (_cells(features[planes].mean(axis=0)) for planes in (INSIDE, MASK))
    green = 255 * _cells(features[COLOURS][1]) / np.maximum(retina, 1e-3)
    seen = retina, vessels, green, _thickness(features)
    return Estimates._make([*errors, damage, pictures, *verdicts.tolist(), *seen])


def _thickness(features: Floats) -> float:
    mask = features[MASK].reshape(4, 4, GRID, GRID).transpose(2, 0, 3, 1).reshape(4 * GRID, -1)
    covered = np.partition(cv2.blur(mask, (2, 2)), -_THICKEST, axis=None)[-_THICKEST:]
    return float(covered.mean() / 255)


@cache
def _session() -> Any:
    """It has no threads of its own, so a forked process can go on using it."""
    return ort.InferenceSession(BUNDLED_GRADE / FP32.graph_file, session_options(), [CPU_PROVIDER])


def _cells(levels: Floats) -> Floats:
    cells: Floats = (levels[::2, ::2] + levels[::2, 1::2] + levels[1::2, ::2] + levels[1::2, 1::2]) / (4 * 255)
    return cells
