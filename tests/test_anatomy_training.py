"""Users' own labels of anatomy."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from support import ROOT, defnet, rows

from defnet_deploy import DefnetError
from defnet_deploy.datasets.landmark_sets import find_landmark_sets
from defnet_deploy.model.folder import load_model
from defnet_deploy.settings import read_toml
from defnet_deploy.training.corpus import load_corpus
from defnet_deploy.training.patches import Batches
from defnet_deploy.training.recipe import Recipe

HEADER = "image,disc_x,disc_y,fovea_x,fovea_y\n"


@pytest.fixture
def own_set(rgb, segmenter):
    """Model-labelled, with the classes swapped, so that there is something to learn."""
    anatomy = segmenter.segment(rgb, anatomy=True).anatomy
    label = np.uint8(
        np.dstack(
            [anatomy.veins & ~anatomy.arteries, anatomy.arteries & anatomy.veins, anatomy.arteries & ~anatomy.veins]
        )
        * 255
    )
    for folder, pixels in (("images", rgb), ("labels", label), ("discs", anatomy.disc)):
        Path("data", folder).mkdir(parents=True)
        for name, flipped in (("a", pixels), ("b", pixels[::-1])):
            Image.fromarray(flipped).save(f"data/{folder}/{name}.png", compress_level=1)
    (x, y, _), fovea = anatomy.landmarks.disc, anatomy.landmarks.fovea
    Path("data/centres.csv").write_text(
        f"{HEADER}images/a.png,{x},{y},{fovea[0]},{fovea[1]}\nimages/b.png,{x},{800 - y},{fovea[0]},{800 - fovea[1]}"
    )
    return Path("data")


def test_train_evaluate_and_use_a_model_of_arteries(own_set):
    Path("short.toml").write_text("[data]\nvalidations = 1\n[schedule]\nsteps = 60\npatch = 96\nlearning_rate = 0.01")
    assert "--anatomy defnet-arteries" in defnet("train", "--from", "arteries", "--recipe", "short.toml")
    assert load_model().is_bundled
    assert "on 2 of these" in defnet("evaluate", own_set, "--model", "defnet-arteries", "--json", "scores.json")
    assert json.loads(Path("scores.json").read_text())["sets"]["data"]["model"]["pooled"]["balanced_accuracy"] > 0.75
    defnet("segment", "data/images/a.png", "--anatomy", "defnet-arteries", "--measure")
    assert float(rows()["a.png"]["artery_density"]) > float(rows()["a.png"]["vein_density"])


def test_landmark_patches_keep_their_targets_in_place(own_set):
    recipe = read_toml(ROOT / "train" / "landmarks.toml", Recipe)
    recipe = Recipe(
        learn="landmarks",
        preprocessing=recipe.preprocessing,
        schedule=recipe.schedule,
        augmentation=recipe.augmentation,
    )
    batches = Batches(load_corpus([own_set], recipe).training, [], recipe)
    _, _, green, _, disc, fovea, *known = np.concatenate([batches[step].numpy() for step in range(10)]).swapaxes(0, 1)
    assert green[disc > 127].mean() - 50 > green[green > 0].mean() > green[fovea > 127].mean() + 5
    assert (np.min(known, axis=0)[green > 0] > 127).mean() > 0.98


def test_landmarks_are_scored_against_outlines_and_centres(own_set):
    defnet("evaluate", own_set, "--model", "landmarks", "--json", "scores.json")
    scores = json.loads(Path("scores.json").read_text())["sets"]["data"]["model"]
    assert set(scores["photos"]["a"].values()) == {1}
    assert 0.85 < scores["photos"]["b"]["disc_dice"] < 1


def test_a_missing_centre_and_an_unfilled_disc_are_refused_by_name(own_set):
    Path("data/centres.csv").write_text(f"{HEADER}images/a.png,160,370,0,0")
    Image.fromarray(cv2.circle(np.zeros((800, 840), np.uint8), (160, 430), 50, 255, 3)).save("data/discs/b.png")
    with pytest.raises(DefnetError, match=r"a\.png lies outside its retina.*b\.png shows a ring"):
        load_corpus([own_set], Recipe(learn="landmarks"))


def test_a_plain_vessel_label_is_refused_by_name(own_set, clean):
    Image.fromarray(clean.mask).save("data/labels/a.png")
    with pytest.raises(DefnetError, match=r"a\.png does not show arteries in red"):
        load_corpus([own_set], Recipe(learn="arteries"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER.replace("disc_x", "x"), "needs the columns"),
        (f"{HEADER}a.png,1,5,2,3,4", "row 2"),
        (f"{HEADER}\na.png,1,2,3,", "row 3"),
        (f"{HEADER}a.png,1,2,3,4\na.png,1,2,3,4", "listed twice"),
    ],
)
def test_a_wrong_list_of_centres_is_refused(text, message):
    Path("centres.csv").write_text(text)
    with pytest.raises(DefnetError, match=message):
        find_landmark_sets([Path()], None)


def test_a_list_of_centres_with_semicolons_and_decimal_commas():
    Path("a.png").touch()
    Path("centres.csv").write_text(f"{HEADER.replace(',', ';')}a.png;1,5;2;3;4")
    assert find_landmark_sets([Path()], None)[0].samples[0].centres == (1.5 + 2j, 3 + 4j)


def test_a_list_of_centres_as_a_spreadsheet_saves_it():
    Path("a b.png").touch()
    Path("centres.csv").write_text(
        'Fovea_X,fovea_y, image,disc_x,disc_y,notes\n3,4,"a b.png",1, 2,x\n,,,,,\n', "utf-8-sig", newline="\r\n"
    )
    assert [sample.centres for sample in find_landmark_sets([Path()], None)[0].samples] == [(1 + 2j, 3 + 4j)]
