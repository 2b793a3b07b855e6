"""Scores a network on whole held-out photos at their own size, and picks its threshold."""

from typing import NamedTuple

import numpy as np
import torch

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.datasets.labels import Labelled
from defnet_deploy.errors import DefnetError
from defnet_deploy.evaluation.metrics import BINS, f1_by_threshold, histogram
from defnet_deploy.imaging.tiling import Tiling, stitch
from defnet_deploy.network.defnet import DEFNet
from defnet_deploy.network.deployed import Deployed

_THRESHOLDS = np.arange(5, 96) / 100


class Validation(NamedTuple):
    f1: float
    threshold: float


def validate(network: DEFNet, sets: dict[str, list[Labelled]], device: torch.device) -> Validation:
    """Sets count equally, so that a camera with more pixels does not set the threshold alone."""
    deployed = Deployed(network, fold=True)

    def predict(tiles: Pixels) -> Floats:
        probability = torch.cat([deployed(tile[None, None].to(device)) for tile in torch.from_numpy(tiles)])
        if not probability.isfinite().all():
            raise DefnetError("training diverged; lower `schedule.learning_rate` in the recipe")
        return probability[:, 0].cpu().numpy()

    def counts(photo: Labelled) -> Floats:
        canvas = photo.canvas
        probability = stitch(canvas.pixels, Tiling.of().grid(canvas.shape), predict) * canvas.inside
        return histogram(canvas.to_photo(probability)[photo.fov], photo.vessels[photo.fov])

    curves = [f1_by_threshold(np.sum([counts(photo) for photo in photos], axis=0)) for photos in sets.values()]
    f1 = np.mean(curves, axis=0)[(_THRESHOLDS * BINS).astype(int)]
    # Labels differ in boldness from photo to photo, so a few photos give an unsteady optimum: 0.5 counts as one more.
    photos = sum(map(len, sets.values()))
    chosen = np.abs(_THRESHOLDS - (photos * _THRESHOLDS[f1.argmax()] + 0.5) / (photos + 1)).argmin()
    return Validation(float(f1[chosen]), float(_THRESHOLDS[chosen]))
