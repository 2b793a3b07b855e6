import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import stats
from sklearn import metrics
from support import LABEL, PHOTO, ROOT, defnet, encode, read_mask, refusal

from defnet_deploy.evaluation.intervals import bootstrap, coarsened
from defnet_deploy.evaluation.metrics import BINS, dice, f1_by_threshold
from defnet_deploy.evaluation.scores import Tally
from defnet_deploy.model.folder import load_model


@pytest.mark.parametrize("seed", range(3))
def test_pooled_metrics_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    truth, fov = random.random((2, 3, 60, 50)) < np.reshape((0.15, 0.8), (2, 1, 1, 1))
    probability = np.clip(random.normal(0.25 + 0.4 * truth, 0.2), 0, 1).astype(np.float32)
    tally = sum(map(Tally.of, probability >= 0.5, truth, fov, probability), Tally())

    real, drawn = truth[fov], probability[fov] >= 0.5
    expected = {
        "auc": metrics.roc_auc_score(real, probability[fov]),
        "f1": metrics.f1_score(real, drawn),
        "accuracy": metrics.accuracy_score(real, drawn),
        "sensitivity": metrics.recall_score(real, drawn),
        "specificity": metrics.recall_score(~real, ~drawn),
    }
    assert {name: tally.scores()[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    assert f1_by_threshold(tally.counts)[BINS // 2] == pytest.approx(expected["f1"])


def test_cl_dice_counts_a_thin_vessel_like_a_thick_one():
    truth = np.zeros((100, 400), bool)
    truth[20:29] = truth[70] = True
    thick_only = truth & (np.arange(100) < 50)[:, None]
    scores = Tally.of(thick_only, truth, np.ones_like(truth)).scores()
    assert scores["f1"] == pytest.approx(18 / 19)
    assert scores["cl_dice"] == pytest.approx(2 / 3, abs=0.01)


def evaluate(data, name, *options):
    output = defnet("evaluate", data / name, "--masks", data / "fov-masks", "--json", "scores.json", *options)
    return output, json.loads(Path("scores.json").read_text())["sets"][name]


def test_bundled_model_against_a_persons_label(segmenter):
    assert dice(segmenter.segment(PHOTO).mask, read_mask(LABEL)) > 0.78


@pytest.mark.parametrize(
    ("name", "message"), [("Image_12R.png", "is no field-of-view mask"), ("12R_mask.png", "no mask for Image_12R.jpg")]
)
def test_wrong_field_of_view_masks_are_refused(name, message):
    Path("fov").mkdir()
    shutil.copy(LABEL, Path("fov", name))
    assert message in refusal("evaluate", PHOTO.parent, "--masks", "fov")


@pytest.mark.parametrize("picture", [lambda: PHOTO.read_bytes(), lambda: encode(~read_mask(LABEL), "PNG")])
def test_a_photo_or_an_inverted_label_is_no_field_of_view(picture):
    Path("fov").mkdir()
    Path("fov/Image_12R.png").write_bytes(picture())
    assert "fov/Image_12R.png" in refusal("evaluate", PHOTO.parent, "--masks", "fov")


def test_cl_dice_counts_a_vessel_along_the_pictures_edge():
    truth = np.zeros((20, 20), bool)
    truth[[0, 10], 2:18] = True
    predicted = truth & (np.arange(20) > 0)[:, None]
    assert Tally.of(predicted, truth, np.ones_like(truth)).scores()["cl_dice"] == pytest.approx(2 / 3)


def test_the_interval_matches_scipys_bootstrap_over_photos():
    random = np.random.default_rng(0)
    truth = random.random((30, 40, 40)) < 0.2
    probability = (0.3 + 0.4 * truth + random.normal(size=truth.shape) * random.uniform(0.1, 0.3, (30, 1, 1))).clip(
        0, 1
    )
    tallies = [
        coarsened(Tally.of(each >= 0.5, real, real | True, each)) for each, real in zip(probability, truth, strict=True)
    ]
    scorers = {"f1": lambda real, each: metrics.f1_score(real, each >= 0.5), "auc": metrics.roc_auc_score}
    for name, scorer in scorers.items():
        expected = stats.bootstrap(
            [np.arange(30)],
            lambda drawn, scorer=scorer: scorer(truth[drawn].ravel(), probability[drawn].ravel()),
            n_resamples=200,
            method="percentile",
            rng=random,
        )
        assert bootstrap(tallies)[name] == pytest.approx(tuple(expected.confidence_interval), abs=0.008)
    assert bootstrap(tallies) == bootstrap(tallies)


def test_another_tools_masks_score_like_our_own():
    def scores(*options):
        defnet("evaluate", PHOTO.parent, "--json", "scores.json", *options)
        return json.loads(Path("scores.json").read_text())["sets"]["CHASE_DB1"]["model"]["pooled"]

    defnet("segment", PHOTO, "--save", "probability")
    ours = scores()
    assert scores("--predictions", "defnet-out/masks") == ours | {"auc": None}
    Path("halves").mkdir()
    (probability,) = Path("defnet-out/probabilities").iterdir()
    Image.open(probability).point(lambda level: 255 * (level > 127)).save(Path("halves", probability.name))
    assert scores("--predictions", probability.parent) == scores("--predictions", "halves")
    assert 0 < abs(scores("--backend", "cpu", "--precision", "fp16")["auc"] - ours["auc"]) < 1e-3
    assert "could both belong" in refusal("evaluate", PHOTO.parent, "--predictions", "defnet-out")
    assert "no prediction for" in refusal("evaluate", PHOTO.parent, "--predictions", "defnet-out/journal")


def test_bundled_model_on_chase(data):
    output, result = evaluate(data, "CHASE_DB1", "--errors", "errors")
    assert list(result["model"]["photos"]) == [f"Image_{child}{eye}" for child in range(11, 15) for eye in "LR"]
    published = json.loads((ROOT / "benchmarks" / "results" / "accuracy.json").read_text())["bundled"]
    assert published["model"] == load_model().hash
    assert result["model"]["pooled"]["f1"] == pytest.approx(published["CHASE_DB1"]["scores"]["f1"], abs=2e-4)
    low, high = result["model"]["intervals"]["f1"]
    assert low < result["model"]["pooled"]["f1"] < high < low + 0.05
    assert f"{low:.4f}" in output
    assert result["seen_in_training"] == 0
    assert f"{result['second_observer']['pooled']['f1']:.4f}" in output
    colours = Image.open("errors/CHASE_DB1/Image_11L.errors.png").getcolors()
    assert len(colours) == 4


@pytest.mark.parametrize("model", ["bundled", "accurate"])
def test_f1_on_chase_is_at_least_80_percent(model, data):
    assert evaluate(data, "CHASE_DB1", "--model", model)[1]["model"]["pooled"]["f1"] >= 0.80


def test_bundled_model_on_a_camera_it_never_saw(data):
    _, result = evaluate(data, "STARE", "--split", "all")
    assert len(result["model"]["photos"]) == 20
    assert result["model"]["pooled"]["f1"] >= 0.82
    second = np.mean([scores["f1"] for scores in result["second_observer"]["photos"].values()])
    assert second == pytest.approx(0.740, abs=0.002)


def test_the_bundled_models_photos_are_known_under_any_name(data):
    for folder, name in (("images", "Image_01L.jpg"), ("labels", "Image_01L_1stHO.png")):
        Path(folder).mkdir()
        shutil.copy(data / "CHASE_DB1" / name, Path(folder, "eye").with_suffix(Path(name).suffix))
    assert "trained or validated on 1 of these" in defnet("evaluate", ".")


def test_unlabelled_and_already_seen_photos_are_named(data):
    for name in ("Image_01L.jpg", "Image_01L_1stHO.png", "Image_01R.jpg"):
        Path(name).symlink_to(data / "CHASE_DB1" / name)
    output = defnet("evaluate", ".", "--split", "train")
    assert "Image_01R.jpg has no label" in output
    assert "trained or validated on 1 of these" in output
