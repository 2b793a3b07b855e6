import json
import re
from pathlib import Path

import cv2
import msgspec
import numpy as np
import pytest
from PIL import Image
from support import LABEL, NO_EXPORT, PHOTO, ROOT, defnet, refusal, rows, start, wait_for, without

from defnet_deploy import DefnetError
from defnet_deploy.datasets.catalogue import Sample
from defnet_deploy.datasets.labels import Labelled, load_sample
from defnet_deploy.model.folder import BUNDLED_ANATOMY, BUNDLED_FOLDER, BUNDLED_MODELS, load_model
from defnet_deploy.model.profile import Profile
from defnet_deploy.network.weights import load_network
from defnet_deploy.settings import Preprocessing, read_toml
from defnet_deploy.training.adaptation import adaptation_recipe
from defnet_deploy.training.corpus import load_corpus
from defnet_deploy.training.learner import Learner
from defnet_deploy.training.patches import Batches
from defnet_deploy.training.position import Position
from defnet_deploy.training.publishing import publish
from defnet_deploy.training.recipe import Recipe, Schedule
from defnet_deploy.training.threads import ThreadGovernor
from defnet_deploy.training.validation import validate
from defnet_deploy.training.vessel_patches import VesselPhoto
from defnet_deploy.training.workspace import Workspace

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


def test_train_export_segment_use_the_new_model(own_set, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # With a GPU, an export without an engine fails.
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

    output = defnet("export", "defnet-model", "--fp16", prelude=without("tensorrt", "tensorrt_rtx"))
    assert "No engine was built" in output
    assert "pip install" in output
    assert Path("defnet-model/model.fp16.onnx").exists()
    named = "--model", "defnet-model"  # The bundled model drew these labels, so it is clearly better on them.
    assert f"Model: defnet-model ({model.hash[:8]}, validation F1" in defnet("segment", "data/images", *named)
    assert json.loads(Path("defnet-out/defnet-run.json").read_text())["model"] == model.hash
    assert {row["status"] for row in rows().values()} == {"ok"}
    assert "trained or validated on 3 of these" in defnet("evaluate", own_set.rename("renamed"), *named)
    assert "holds a finished model" in refusal("train", "--recipe", "tiny.toml", "--resume")
    Path("defnet-model/metrics.csv").write_text("my notes")
    publish(BUNDLED_FOLDER, Path("defnet-model"))
    assert [path.read_text() for path in Path("defnet-model").glob("*-*.csv")] == ["my notes"]


@pytest.mark.parametrize("optimiser", ["soap", "adamw"])
def test_a_killed_run_resumes_to_the_same_weights(optimiser, own_set, monkeypatch):
    Path("tiny.toml").write_text(TINY.replace("steps = 240", f'steps = 60\noptimiser = "{optimiser}"'))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # GPU kernels are not deterministic
    command = "train", "--recipe", "tiny.toml", "--threads", 1
    with start(*command) as run:
        wait_for(Path("defnet-model/unfinished/checkpoint.safetensors").exists)
        run.kill()
    assert load_model().is_bundled
    if optimiser == "soap":
        assert "--resume" in refusal("train", "--recipe", "tiny.toml")
        assert "another recipe" in refusal("train", "--resume")
    defnet(*command, "--resume", prelude=NO_EXPORT)
    defnet(*command, "-o", "unbroken", prelude=NO_EXPORT)
    assert load_model("defnet-model").hash == load_model("unbroken").hash


def test_minutes_replace_the_recipes_steps(own_set):
    Path("tiny.toml").write_text(TINY.replace("steps = 240", "steps = 100_000_000"))
    defnet("train", "--recipe", "tiny.toml", "--minutes", 0.2, prelude=NO_EXPORT, timeout=120)
    assert 0 < load_model("defnet-model").description.provenance.minutes <= 0.4


def test_loading_uses_none_of_the_schedule():
    position = Position(Recipe(), "", minutes=1, seconds=25)
    position.advance(0.1)
    assert position.progress == pytest.approx(0.1 / 20)
    while position.progress < 1:
        position.advance(0.1)
    assert position.seconds == pytest.approx(45, abs=0.11)


def test_the_default_recipe_needs_no_warm_up():
    recipe = Recipe(schedule=Schedule(warmup=0))
    sample = Sample("own", "photo", "photo", None, PHOTO, LABEL, None, None)
    batches = Batches([VesselPhoto.of("own", load_sample(sample, recipe.preprocessing))], [], recipe)
    learner = Learner(recipe)
    losses = [float(learner.learn(batches[step], step, 0)) for step in range(20)]
    assert max(losses) < 1.2 * losses[0]
    assert losses[-1] < 0.7 * losses[0]


def test_threads_are_given_up_while_they_stall_and_taken_back_afterwards(monkeypatch):
    monkeypatch.setattr("torch.set_num_threads", (used := []).append)
    governor = ThreadGovernor(8, single_thread_seconds=0.1)
    for free_cores in (8, 2, 8):
        for _ in range(2000):
            governor.observe(0.1 / governor.threads if governor.threads <= free_cores else 2)
        assert governor.threads == free_cores
    assert used[:3] == [8, 4, 2]


def spoiling_at(step):
    """A prelude under which the weights blow up."""
    return f"""
from defnet_deploy.training.learner import Learner
learn = Learner.learn
def spoil(self, batch, step, progress):
    self.network.head.weight.data *= 100 if step >= {step} else 1
    return learn(self, batch, step, progress)
Learner.learn = spoil
"""


def test_a_diverged_run_stops_early_and_leaves_nothing_in_the_way(own_set):
    output = defnet("train", "--recipe", "tiny.toml", "--threads", 1, prelude=spoiling_at(5), status=1)
    assert "training diverged by step 16" in output
    assert not list(Path("defnet-model").iterdir())


def test_a_run_that_diverges_late_can_keep_its_best_weights(own_set):
    assert "--resume makes a model" in defnet("train", "--recipe", "tiny.toml", prelude=spoiling_at(125), status=1)
    assert "threads: 1" in defnet("train", "--recipe", "tiny.toml", "--resume", "--threads", 1, prelude=NO_EXPORT)
    assert load_model("defnet-model").description.provenance.validation_f1 > 0.6


def test_a_graph_that_fails_its_check_does_not_cost_the_weights(own_set):
    Path("tiny.toml").write_text(TINY.replace("steps = 240", "steps = 90"))
    prelude = "from defnet_deploy.export.parity import Reference; Reference.accepts = lambda *_: False"
    assert "--backend torch" in defnet("train", "--recipe", "tiny.toml", prelude=prelude, status=1)
    assert "1 done" in defnet("segment", "data/images/0.png", "--model", "defnet-model", "--backend", "torch")


@pytest.mark.parametrize("learning_rate", [None, 0.02], ids=["by itself", "far too fast"])
def test_adapting_a_model_gains_or_else_keeps_the_start(learning_rate, own_set, clean):
    bold = cv2.dilate(clean.mask.astype(np.uint8), np.ones((3, 3)), iterations=int(not learning_rate))
    for turns in range(3):
        Image.fromarray(np.rot90(bold, turns)).save(f"data/labels/{turns}.png")
    changes = f"learning_rate = {learning_rate}" if learning_rate else ""
    Path("short.toml").write_text(f"[data]\nvalidations = 1\n[schedule]\nsteps = 20\n{changes}")
    output = defnet("train", "--from", "bundled", "--recipe", "short.toml", prelude=NO_EXPORT)
    before, after = map(float, re.search(r"F1: (\S+) before, (\S+) after", output).groups())
    if learning_rate:
        assert (after, load_model("defnet-model").hash) == (before, load_model("bundled").hash)
    else:
        assert after > before + 0.03
    assert {"data", "HRF"} < {row["set"] for row in load_model("defnet-model").read_split()}
    assert "remove them" in refusal("train", "--from", "bundled", "--recipe", "tiny.toml", "--overwrite")


def test_an_outlier_is_never_the_one_validation_photo_of_an_adaptation(own_set, clean):
    """The labels grow bolder, so that the start scores photo 1 in the middle."""
    for turns in range(3):
        bold = cv2.dilate(clean.mask.astype(np.uint8), np.ones((3, 3)), iterations=turns)
        Image.fromarray(np.rot90(bold, turns)).save(f"data/labels/{turns}.png")
    start = load_model("bundled")
    recipe = adaptation_recipe(start, 3, None)
    assert recipe.loss.skeleton == start.description.provenance.recipe["loss"]["skeleton"] > 0
    held_out = load_corpus([own_set], recipe, start=start).held_out
    assert [sample.name for sample in held_out if held_out[sample]] == ["1"]


def test_a_useless_model_is_used_only_when_named_and_replaces_no_good_one(own_set, model_copy):
    Path("tiny.toml").write_text(TINY.replace("steps = 240", "steps = 1"))
    mine = Path("defnet-model/unfinished/chapter.txt")
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    assert "training has failed" in defnet("train", "--recipe", "tiny.toml", status=1)
    assert list(mine.parent.iterdir()) == [mine]
    assert "Model: bundled" in defnet("segment", "data/images/0.png")
    defnet("segment", "data/images/0.png", "--model", "defnet-model", "-o", "named")
    assert rows("named")["0.png"]["quality"] == "poor"
    assert "is kept" in defnet(
        "train", "--recipe", "tiny.toml", "-o", model_copy, "--overwrite", status=1, prelude=NO_EXPORT
    )
    assert load_model(model_copy).hash == load_model().hash


@pytest.mark.parametrize("name", ["metrics.csv", "model.json", "unfinished/metrics.csv"])
def test_training_replaces_no_file_of_the_users(name):
    (mine := Path("study", name)).parent.mkdir(parents=True)
    mine.write_text("mine")
    with pytest.raises(DefnetError, match="move it"):
        Workspace(Path("study")).require_free(overwrite=True)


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
    assert validate(network, Preprocessing(), {"own": [bold] * photos}).threshold == threshold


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
        ("[augmentation]\npale_arteries = 0.3", 'channel = "colour"'),
        ("[", "bad.toml"),
    ],
)
def test_a_wrong_recipe_is_refused(text, named):
    Path("bad.toml").write_text(text)
    assert named in refusal("train", "--recipe", "bad.toml")


def test_committed_recipes_and_profiles_load():
    recipes = {path.name: read_toml(path, Recipe) for path in ROOT.glob("train/**/*.toml") if path.stem != "grade"}
    profiles = {path.name: read_toml(path, Profile) for path in ROOT.glob("export/*.toml")}
    assert recipes["default.toml"] == Recipe()
    assert profiles["default.toml"] == Profile()
    for name in (*BUNDLED_MODELS, *BUNDLED_ANATOMY):
        provenance = load_model(name).description.provenance
        settings = {key: value for key, value in provenance.recipe.items() if key != "from"}
        recipe = recipes[f"{name}.toml"]
        public = msgspec.structs.replace(recipe, data=msgspec.structs.replace(recipe.data, validation_photos=()))
        assert msgspec.convert(settings, Recipe) in (recipe, public)
        assert provenance.training_photos.keys() <= {"CHASE_DB1", "HRF", "FIVES", "Fundus-AVSeg", "centres", "outlines"}
