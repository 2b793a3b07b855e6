"""./defnet-model is taken unasked only if it is not clearly worse than the bundled model."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import LABEL, NO_EXPORT, PHOTO, defnet

from defnet_deploy.model.folder import load_model


def record(folder, **scores):
    about = json.loads((folder / "model.json").read_text())
    about["provenance"].pop("bundled_f1", None)
    about["provenance"] |= scores
    (folder / "model.json").write_text(json.dumps(about))


@pytest.mark.parametrize(
    ("scores", "is_taken"),
    [
        ({"validation_f1": 0.63, "bundled_f1": 0.81}, False),
        ({"validation_f1": 0.76, "bundled_f1": 0.81}, True),
        ({"validation_f1": 0.63, "bundled_f1": 0.55}, True),
        ({"validation_f1": 0.4, "bundled_f1": 0.3}, False),
        ({"validation_f1": 0.63}, False),
        ({"validation_f1": 0.76}, True),
    ],
    ids=["cut short", "a short run", "a hard camera", "failed", "older and cut short", "older"],
)
def test_the_choice_follows_the_validation_photos(scores, is_taken, model_copy):
    record(model_copy.rename("defnet-model"), **scores)
    assert load_model().is_bundled != is_taken
    assert not load_model("defnet-model").is_bundled


@pytest.mark.parametrize(
    ("own", "verdict", "otherwise"),
    [(0.63, "Passing over", "--model defnet-model"), (0.76, "Taking", "--model bundled")],
)
def test_a_command_says_why_and_how_to_choose_otherwise(own, verdict, otherwise, model_copy):
    record(model_copy.rename("defnet-model"), validation_f1=own, bundled_f1=0.81)
    (line,) = (line for line in defnet("segment", PHOTO, "--dry-run").splitlines() if line.startswith(verdict))
    assert f"{own:.3f}" in line
    assert "0.810" in line
    assert otherwise in line


def test_training_scores_the_bundled_model_as_it_scores_its_own():
    """A run that cannot improve on the bundled model keeps its weights, so the two figures must agree."""
    for folder, file in (("images", PHOTO), ("labels", LABEL)):
        Path("data", folder).mkdir(parents=True)
        for turns in range(2):
            Image.fromarray(np.rot90(Image.open(file), turns)).save(f"data/{folder}/{turns}.png", compress_level=1)
    Path("idle.toml").write_text("schedule = { steps = 1, batch_size = 2 }\ndata = { validations = 1 }")
    output = defnet("train", "--from", "bundled", "--recipe", "idle.toml", prelude=NO_EXPORT)
    provenance = load_model("defnet-model").description.provenance
    assert provenance.bundled_f1 == pytest.approx(provenance.validation_f1, abs=0.01)
    assert f"bundled model scores {provenance.bundled_f1:.3f}" in output
    assert "take it unasked" in output
