"""How far a backend's stitched output lies from a reference's in FP32."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from defnet_deploy.arrays import Floats
from defnet_deploy.backends.options import Options
from defnet_deploy.backends.predictor import Predictor
from defnet_deploy.backends.protocol import Backend
from defnet_deploy.errors import NotANumberError
from defnet_deploy.evaluation.metrics import dice
from defnet_deploy.imaging.canvases.frame import Frame
from defnet_deploy.model.folder import Model
from defnet_deploy.model.precisions import Precision
from defnet_deploy.model.profile import Tolerances

FP32_ERROR = 1e-4


@dataclass(frozen=True)
class Parity:
    """The errors are of probabilities inside the retina; the masks have the photos' own size."""

    max_error: float
    mean_error: float
    flipped_pixels: int
    dice: float
    """The worst photo's."""
    vessel_pixels: int = 0
    """The count in our masks and the reference's together."""

    @property
    def pooled_dice(self) -> float:
        return 1 - self.flipped_pixels / max(self.vessel_pixels, 1)


class Reference:
    """One backend's answers for some photos, to which the others are held."""

    def __init__(self, model: Model, canvases: Sequence[Frame], options: Options, backend: Backend, title: str) -> None:
        """Closes the backend."""
        self.model, self._canvases, self.title, self.device = model, canvases, title, backend.device
        self.options = replace(options, backend=backend.name, precision=backend.precision.name, engine=None)
        self._expected = self._predict(backend)

    def compare(self, backend: Backend) -> Parity:
        """Closes the backend."""
        try:
            photos = list(map(self._compare_photo, self._canvases, self._predict(backend), self._expected))
        except NotANumberError:
            return Parity(math.nan, math.nan, 0, 0)
        return Parity(
            max_error=max(photo.max_error for photo in photos),
            mean_error=float(np.mean([photo.mean_error for photo in photos])),
            flipped_pixels=sum(photo.flipped_pixels for photo in photos),
            dice=min(photo.dice for photo in photos),
            vessel_pixels=sum(photo.vessel_pixels for photo in photos),
        )

    def accepts(self, parity: Parity, precision: Precision, tolerances: Tolerances) -> bool:
        if precision.held_to == "probabilities":
            return parity.max_error <= self.error_limit(parity, tolerances)
        found = parity.pooled_dice if self.pools(precision) else parity.dice
        return found >= tolerances.lowest_dice(precision) and not math.isnan(parity.max_error)

    def pools(self, precision: Precision) -> bool:
        return precision.held_to == "pooled masks" or self.model.description.kind.marks_spots

    def error_limit(self, parity: Parity, tolerances: Tolerances) -> float:
        return self._default_error_limit(parity) if tolerances.fp32_error is None else tolerances.fp32_error

    def _default_error_limit(self, parity: Parity) -> float:
        return FP32_ERROR

    def _predict(self, backend: Backend) -> list[Floats]:
        with closing(Predictor(backend, self.options)) as predictor:
            return [predictor(canvas) for canvas in self._canvases]

    def _compare_photo(self, canvas: Frame, actual: Floats, expected: Floats) -> Parity:
        errors, threshold = np.abs(actual - expected)[:, canvas.inside], self.model.description.threshold
        masks = [[canvas.to_mask(plane, threshold) for plane in pair] for pair in zip(actual, expected, strict=True)]
        flipped = sum(int(np.count_nonzero(ours != theirs)) for ours, theirs in masks)
        drawn = sum(int(np.count_nonzero(mask)) for pair in masks for mask in pair)
        return Parity(float(errors.max()), float(errors.mean()), flipped, min(dice(*pair) for pair in masks), drawn)
