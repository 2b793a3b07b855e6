"""What the network learns from."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from defnet_deploy.datasets.labels import Labelled
from defnet_deploy.settings import Preprocessing
from defnet_deploy.training.loss import segmentation_loss
from defnet_deploy.training.patches import Batches
from defnet_deploy.training.recipe import Augmentation, Loss, Recipe
from defnet_deploy.training.vessel_patches import VesselPhoto


@pytest.mark.parametrize(
    ("weights", "added"),
    [
        (Loss(dice=0), 0),
        (Loss(dice=2), 2 * (1 - (2 * 1.4 + 1) / (1.6 + 2 + 1))),
        (Loss(dice=0, skeleton=3), 3 * (1 - (0.8 + 1) / (1 + 1))),
    ],
)
def test_the_loss_of_four_pixels_one_of_them_outside_the_retina(weights, added):
    logits = torch.tensor([0.8, 0.6, 0.2, 0.99]).logit().view(1, 1, 1, 4)
    vessels, fov, centre_lines = (1, 1, 0, 0), (1, 1, 1, 0), (1, 0, 0, 0)
    targets = 255 * torch.tensor([vessels, fov, centre_lines], dtype=torch.uint8).view(1, 3, 1, 4)
    cross_entropy = -math.log(0.8 * 0.6 * (1 - 0.2)) / (3 + 1)
    assert float(segmentation_loss([logits], targets, weights)) == pytest.approx(cross_entropy + added)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("channel", ["green", "colour"])
def test_labels_stay_on_their_vessels_through_every_augmentation(channel, seed, clean):
    """A label that is shifted by one pixel must fit worse."""
    photo = VesselPhoto.of("own", Labelled(clean.canvas, clean.mask, clean.fov))
    drawn = 160 - photo.targets[..., 0] // 2
    photo = replace(photo, pixels=np.dstack([drawn] * 3) if channel == "colour" else drawn)
    everything = Augmentation(scale=1.5, rotation=0.7, exposure=1, blur=1, noise=1, compression=1)
    recipe = Recipe(seed=seed, preprocessing=Preprocessing(channel=channel), augmentation=everything)
    for patch in Batches([photo], [], recipe)[0].numpy():
        pixels, vessels = patch[len(recipe.inputs) // 2], patch[-3]
        if vessels.mean() > 10 and pixels.all():
            shifts = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1)]
            fits = {
                shift: np.corrcoef(pixels.ravel(), np.roll(vessels, shift, (0, 1)).ravel())[0, 1] for shift in shifts
            }
            assert min(fits, key=fits.get) == (0, 0)
            assert fits[0, 0] < -0.8
            return
    pytest.fail("no patch had vessels")
