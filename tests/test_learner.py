"""Training steps, on either device."""

import numpy as np
import pytest
import torch
from support import LABEL, PHOTO

from defnet_deploy.datasets.labels import Labelled, read_label
from defnet_deploy.imaging.canvases.canvas import prepare
from defnet_deploy.settings import Architecture
from defnet_deploy.training.learner import Learner
from defnet_deploy.training.patches import Batches
from defnet_deploy.training.position import Position
from defnet_deploy.training.recipe import Recipe, Schedule
from defnet_deploy.training.vessel_patches import VesselPhoto

STEPS = 40  # past SOAP's first regular turn of its bases
RECIPE = Recipe(
    architecture=Architecture(channels=(8, 8), units=(1, 1)), schedule=Schedule(batch_size=4, patch=64, averaging=0.9)
)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_resumed_steps_learn_what_plain_ones_do(device, monkeypatch, tmp_path):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch cannot use the GPU")
    monkeypatch.setattr("defnet_deploy.training.learner.best_device", lambda: torch.device(device))
    canvas = prepare(PHOTO, RECIPE.preprocessing)
    labelled = Labelled(canvas, read_label(LABEL, canvas.photo.shape), canvas.fov())
    batches, position = Batches([VesselPhoto.of("one", labelled)], [], RECIPE), Position(RECIPE, "", None)

    def losses(learner, steps):
        return torch.stack([learner.learn(batches[step], step, step / STEPS) for step in steps]).tolist()

    resumed = losses(first := Learner(RECIPE), range(20))
    first.save(tmp_path / "checkpoint", position)
    (second := Learner(RECIPE)).restore(tmp_path / "checkpoint", position)
    resumed += losses(second, range(20, STEPS))

    plain = losses(Learner(RECIPE), range(STEPS))
    assert np.mean(plain[-5:]) < 0.7 * plain[0]
    np.testing.assert_allclose(resumed, plain, rtol=0.05 if device == "cuda" else 1e-4)
