"""How far a backend's stitched output lies from PyTorch's in FP32."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from defnet_deploy.arrays import Floats
from defnet_deploy.backends.options import Options
from defnet_deploy.backends.predictor import Predictor
from defnet_deploy.backends.protocol import Backend
from defnet_deploy.backends.pytorch import TorchBackend
from defnet_deploy.backends.runtimes import TORCH
from defnet_deploy.errors import NotANumberError
from defnet_deploy.evaluation.metrics import dice
from defnet_deploy.imaging.frame import Frame
from defnet_deploy.model.folder import Model
from defnet_deploy.model.precisions import FP32, Precision
from defnet_deploy.model.profile import Tolerances
from defnet_deploy.network.deployed import Deployed
from defnet_deploy.network.weights import load_network

FP32_ERROR = 1e-4
# Two correct runtimes each round in their own way, and folding the batch norms rounds once more.
_ROUNDINGS_ALLOWED = 8
_LARGEST_ROUNDING = 1e-3


@dataclass(frozen=True)
class Parity:
    """The errors are of probabilities inside the retina; the masks have the photos' own size."""

    max_error: float
    mean_error: float
    flipped_pixels: int
    dice: float
    """Of the worst photo."""
    vessel_pixels: int = 0
    """In our masks and PyTorch's together."""

    @property
    def pooled_dice(self) -> float:
        return 1 - self.flipped_pixels / max(self.vessel_pixels, 1)


class Reference:
    """PyTorch's answers for some photos."""

    def __init__(self, model: Model, canvases: Sequence[Frame], options: Options, *, use_gpu: bool) -> None:
        self.model, self._canvases, self._use_gpu = model, canvases, use_gpu
        self.options = replace(options, backend=TORCH.name, precision=FP32.name, engine=None)
        backend = self._torch(torch.float32)
        self.device = backend.device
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
        found = parity.pooled_dice if precision.held_to == "pooled masks" else parity.dice
        return found >= tolerances.lowest_dice(precision) and not math.isnan(parity.max_error)

    def error_limit(self, parity: Parity, tolerances: Tolerances) -> float:
        """No graph can be asked to follow PyTorch more closely than PyTorch follows exact arithmetic."""
        if tolerances.fp32_error is not None:
            return tolerances.fp32_error
        if not FP32_ERROR < parity.max_error <= _LARGEST_ROUNDING:
            return FP32_ERROR
        return max(FP32_ERROR, _ROUNDINGS_ALLOWED * self._own_rounding)

    @cached_property
    def _own_rounding(self) -> float:
        return self.compare(self._torch(torch.float64)).max_error

    def _torch(self, dtype: torch.dtype) -> Backend:
        network = Deployed(load_network(self.model), fold=False, dtype=dtype)
        return TorchBackend(network, self.model.description.preprocessing, self.options, use_gpu=self._use_gpu)

    def _predict(self, backend: Backend) -> list[Floats]:
        with closing(Predictor(backend, self.options)) as predictor:
            return [predictor(canvas) for canvas in self._canvases]

    def _compare_photo(self, canvas: Frame, actual: Floats, expected: Floats) -> Parity:
        errors, threshold = np.abs(actual - expected)[:, canvas.inside], self.model.description.threshold
        masks = [[canvas.to_mask(plane, threshold) for plane in pair] for pair in zip(actual, expected, strict=True)]
        flipped = sum(int(np.count_nonzero(ours != theirs)) for ours, theirs in masks)
        drawn = sum(int(np.count_nonzero(mask)) for pair in masks for mask in pair)
        return Parity(float(errors.max()), float(errors.mean()), flipped, min(dice(*pair) for pair in masks), drawn)
