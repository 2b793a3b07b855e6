"""Scores a network on whole held-out photos at their own size, and picks its threshold."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from defnet_deploy.arrays import Floats
from defnet_deploy.backends.options import Options
from defnet_deploy.backends.predictor import Predictor
from defnet_deploy.backends.pytorch import TorchBackend
from defnet_deploy.datasets.labels import Labelled
from defnet_deploy.evaluation.metrics import BINS, f1_by_threshold, histogram
from defnet_deploy.network.defnet import DEFNet
from defnet_deploy.network.deployed import Deployed
from defnet_deploy.settings import Preprocessing
from defnet_deploy.training.anatomy_photos import AnatomyPhoto

_THRESHOLDS = np.arange(5, 96) / 100


HeldOut = Labelled | AnatomyPhoto


class Validation(NamedTuple):
    f1: float
    threshold: float


def validate(
    network: DEFNet, preprocessing: Preprocessing, sets: Mapping[str, Sequence[HeldOut]], threshold: float | None = None
) -> Validation:
    """Sets count equally, so that a camera with more pixels does not set the threshold alone, where none is given."""
    options = Options(batch_size=1)
    with closing(Predictor(TorchBackend(Deployed(network, fold=True), preprocessing, options), options)) as predictor:
        pooled = [np.sum([_counts(predictor, photo) for photo in photos], axis=0) for photos in sets.values()]
    curves = [f1_by_threshold(counts) for outputs in pooled for counts in outputs if counts.any()]
    if threshold:
        return Validation(float(np.mean(curves, axis=0)[int(threshold * BINS)]), threshold)
    f1 = np.mean(curves, axis=0)[(_THRESHOLDS * BINS).astype(int)]
    # Labels differ in boldness from photo to photo, so a few photos give an unsteady optimum: 0.5 counts as one more.
    photos = sum(map(len, sets.values()))
    chosen = np.abs(_THRESHOLDS - (photos * _THRESHOLDS[f1.argmax()] + 0.5) / (photos + 1)).argmin()
    return Validation(float(f1[chosen]), float(_THRESHOLDS[chosen]))


def _counts(predictor: Predictor, photo: HeldOut) -> list[Floats]:
    """A histogram for each output. Anatomy is scored at the working size, where its label is known."""
    if isinstance(photo, Labelled):
        (probability,) = predictor(photo.canvas)
        return [histogram(photo.canvas.to_photo(probability)[photo.fov], photo.vessels[photo.fov])]
    probabilities = predictor.probabilities(photo.inputs.transpose(2, 0, 1), photo.inputs[..., 2] > 0)
    wanted, known = np.split(photo.targets.transpose(2, 0, 1) > 127, 2)
    return [
        histogram(each[where], truth[where]) for each, truth, where in zip(probabilities, wanted, known, strict=True)
    ]
