"""Scores a network on whole held-out photos at their own size, and picks its threshold."""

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

_THRESHOLDS = np.arange(5, 96) / 100


class Validation(NamedTuple):
    f1: float
    threshold: float


def validate(
    network: DEFNet, preprocessing: Preprocessing, sets: dict[str, list[Labelled]], threshold: float | None = None
) -> Validation:
    """Sets count equally, so that a camera with more pixels does not set the threshold alone, where none is given."""
    options = Options(batch_size=1)
    predictor = Predictor(TorchBackend(Deployed(network, fold=True), preprocessing, options), options)

    def counts(photo: Labelled) -> Floats:
        (probability,) = predictor(photo.canvas)
        return histogram(photo.canvas.to_photo(probability)[photo.fov], photo.vessels[photo.fov])

    with closing(predictor):
        curves = [f1_by_threshold(np.sum([counts(photo) for photo in photos], axis=0)) for photos in sets.values()]
    if threshold:
        return Validation(float(np.mean(curves, axis=0)[int(threshold * BINS)]), threshold)
    f1 = np.mean(curves, axis=0)[(_THRESHOLDS * BINS).astype(int)]
    # Labels differ in boldness from photo to photo, so a few photos give an unsteady optimum: 0.5 counts as one more.
    photos = sum(map(len, sets.values()))
    chosen = np.abs(_THRESHOLDS - (photos * _THRESHOLDS[f1.argmax()] + 0.5) / (photos + 1)).argmin()
    return Validation(float(f1[chosen]), float(_THRESHOLDS[chosen]))
