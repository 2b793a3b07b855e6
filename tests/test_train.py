import json
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
from PIL import Image
from support import ROOT, defnet, refusal, rows, start, wait_for, without

from defnet_deploy import DefnetError
from defnet_deploy.datasets.labels import Labelled
from defnet_deploy.model import BUNDLED_FOLDER, load_model
from defnet_deploy.network.weights import load_network
from defnet_deploy.profile import Profile
from defnet_deploy.settings import read_toml
from defnet_deploy.training.corpus import load_corpus
from defnet_deploy.training.recipe import Recipe
from defnet_deploy.training.validation import validate

TINY = """
[architecture]
channels = [8, 8]
units = [1, 1]
[preprocessing]
diameter = 384
[schedule]
steps = 240
batch_size = 4
patch = 64
averaging = 0.9
[loss]
skeleton = 0.1
[augmentation]
blur = 0.2
noise = 0.2
compression = 0.2
blotches = 0.2
[data]
validations = 6
"""


@pytest.fixture
def own_set(rgb, clean):
    """Labelled by the bundled model, as 0 and 1."""
    Path("tiny.toml").write_text(TINY)
    for folder, pixels in (("images", rgb), ("labels", clean.mask.astype(np.uint8))):
        Path("data", folder).mkdir(parents=True)
        for turns in range(3):
            Image.fromarray(np.rot90(pixels, turns)).save(f"data/{folder}/{turns}.png", compress_level=1)
    return Path("data")


def test_train_export_segment_use_the_new_model(own_set):
    defnet("train", "--recipe", "tiny.toml")
    model = load_model("defnet-model")
    provenance = model.description.provenance
    log = np.genfromtxt("defnet-model/metrics.csv", delimiter=",", names=True)
    assert provenance.validation_f1 == log["validation_f1"].max() > 0.6
    assert (provenance.steps, provenance.training_photos, provenance.validation_photos) == (
        240,
        {"data": 2},
        {"data": 1},
    )

    output = defnet("export", "--fp16", prelude=without("tensorrt", "tensorrt_rtx"))
    assert "No engine was built" in output
    assert "pip install" in output
    assert Path("defnet-model/model.fp16.onnx").exists()
    assert f"Model: defnet-model ({model.hash[:8]}, validation F1" in defnet("segment", "data/images")
    assert json.loads(Path("defnet-out/defnet-run.json").read_text())["model"] == model.hash
    assert {row["status"] for row in rows().values()} == {"ok"}
    assert "holds a finished model" in refusal("train", "--recipe", "tiny.toml", "--resume")


@pytest.mark.parametrize("optimiser", ["soap", "adamw"])
def test_a_killed_run_resumes_to_the_same_weights(optimiser, own_set, monkeypatch):
    Path("tiny.toml").write_text(TINY.replace("steps = 240", f'steps = 90\noptimiser = "{optimiser}"'))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # GPU kernels are not deterministic
    with start("train", "--recipe", "tiny.toml") as run:
        wait_for(Path("defnet-model/unfinished/checkpoint.safetensors").exists)
        run.kill()
    assert load_model().is_bundled
    assert "--resume" in refusal("train", "--recipe", "tiny.toml")
    assert "another recipe" in refusal("train", "--resume")
    defnet("train", "--recipe", "tiny.toml", "--resume")
    defnet("train", "--recipe", "tiny.toml", "-o", "unbroken")
    assert load_model().hash == load_model("unbroken").hash


def test_minutes_replace_the_recipes_steps(own_set):
    Path("tiny.toml").write_text(TINY.replace("steps = 240", "steps = 100_000_000"))
    defnet("train", "--recipe", "tiny.toml", "--minutes", 0.2, timeout=120)
    assert 0 < load_model().description.provenance.minutes <= 0.3


def test_every_unpaired_file_is_named(own_set):
    Path("data/labels/1.png").rename("data/labels/one.png")
    with pytest.raises(DefnetError, match=r"images/1\.png has no label.*labels/one\.png has no photo"):
        load_corpus([own_set], Recipe())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda label: label[:500], r"0\.png is 840 x 500, but its photo is 840 x 800.*2\.png"),
        (lambda label: label * 0, "mark no vessels"),
        (lambda label: 1 - label, "white vessels on black"),
    ],
)
def test_bad_labels_are_refused(change, message, own_set):
    for path in own_set.glob("labels/*"):
        Image.fromarray(change(np.asarray(Image.open(path)))).save(path)
    with pytest.raises(DefnetError, match=message):
        load_corpus([own_set], Recipe())


@pytest.mark.parametrize(("photos", "threshold"), [(1, 0.35), (5, 0.25)])
def test_few_photos_move_the_threshold_only_part_of_the_way(photos, threshold, clean):
    bold = Labelled(clean.canvas, clean.probability > 0.2, clean.fov)
    network = load_network(load_model(BUNDLED_FOLDER))
    assert validate(network, {"own": [bold] * photos}, torch.device("cpu")).threshold == threshold


def test_validation_holds_out_whole_children_and_no_test_photo(data):
    held_out = load_corpus([data / "CHASE_DB1"], Recipe()).held_out
    assert max(sample.name for sample in held_out) == "Image_10R"
    first, second = (sample.name for sample, is_held_out in held_out.items() if is_held_out)
    assert first[:-1] == second[:-1]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[schedule]\nstpes = 5", "stpes"),
        ("[schedule]\npatch = 70", "patch"),
        ("seed = 'a'", "seed"),
        ("[", "bad.toml"),
    ],
)
def test_a_wrong_recipe_is_refused(text, named):
    Path("bad.toml").write_text(text)
    assert named in refusal("train", "--recipe", "bad.toml")


def test_committed_recipes_and_profiles_load():
    recipes = {path.name: read_toml(path, Recipe) for path in ROOT.glob("train/**/*.toml")}
    profiles = {path.name: read_toml(path, Profile) for path in ROOT.glob("export/*.toml")}
    assert recipes["default.toml"] == Recipe()
    assert profiles["default.toml"] == Profile()
    provenance = load_model(BUNDLED_FOLDER).description.provenance
    assert recipes["bundled.toml"] == msgspec.convert(provenance.recipe, Recipe)
    assert provenance.training_photos.keys() == {"CHASE_DB1", "HRF", "FIVES"}
