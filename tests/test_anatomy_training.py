"""Users' own labels of anatomy."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image
from support import NO_EXPORT, ROOT, defnet, read_mask, rows

from defnet_deploy import DefnetError
from defnet_deploy.datasets.landmark_sets import find_landmark_sets
from defnet_deploy.model.folder import load_model
from defnet_deploy.settings import Preprocessing, read_toml
from defnet_deploy.training.corpus import load_corpus
from defnet_deploy.training.patches import Batches
from defnet_deploy.training.recipe import Augmentation, Data, Recipe
from defnet_deploy.training.retakes import retake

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
    Path("short.toml").write_text(
        """learn = "arteries"
        architecture = { channels = [16, 16], units = [1, 1], encoders = ["rc"], refinements = 1 }
        preprocessing = { diameter = 512 }
        schedule = { steps = 120, batch_size = 4, patch = 64 }
        data = { validations = 1 }"""
    )
    assert "--anatomy defnet-arteries" in defnet("train", "--recipe", "short.toml")
    assert load_model().is_bundled
    assert "on 2 of these" in defnet("evaluate", own_set, "--model", "defnet-arteries", "--json", "scores.json")
    assert json.loads(Path("scores.json").read_text())["sets"]["data"]["model"]["pooled"]["balanced_accuracy"] > 0.75
    defnet("segment", "data/images/a.png", "--anatomy", "defnet-arteries", "--save", "arteries")
    found = read_mask(Path("defnet-out", rows()["a.png"]["arteries"]))
    as_labelled, _, as_bundled = np.asarray(Image.open("data/labels/a.png"))[found].mean(axis=0)
    assert as_labelled > 2 * as_bundled


def test_adapting_an_anatomy_model_takes_its_kind_from_it(own_set):
    Path("short.toml").write_text("data = { validations = 1 }\nschedule = { steps = 2, batch_size = 1, patch = 96 }")
    defnet("train", "--from", "landmarks", "--recipe", "short.toml", "--threads", 1, prelude=NO_EXPORT)
    assert load_model("defnet-landmarks").description.architecture == load_model("landmarks").description.architecture


@pytest.mark.parametrize("name", ["landmarks-1.toml", "landmarks.toml"])
def test_landmark_patches_keep_their_targets_in_place(name, own_set):
    recipe = read_toml(ROOT / "train" / name, Recipe)
    changes = replace(recipe.augmentation, atrophy=0, dim_disc=0, shadows=0)  # These hide what is looked for here.
    recipe = Recipe(
        learn="landmarks", preprocessing=recipe.preprocessing, schedule=recipe.schedule, augmentation=changes
    )
    batches = Batches(load_corpus([own_set], recipe).training, [], recipe)
    _, _, green, _, disc, fovea, *known = np.concatenate([batches[step].numpy() for step in range(10)]).swapaxes(0, 1)
    assert green[disc > 127].mean() - 50 > green[green > 0].mean() > green[fovea > 127].mean() + 5
    assert (np.min(known, axis=0)[green > 0] > 127).mean() > 0.98


@pytest.fixture
def retakes(own_set):
    """Gives pairs from the same aim: without one kind of change, and with it."""
    (photo,) = load_corpus([own_set], Recipe(learn="landmarks", preprocessing=Preprocessing(diameter=288))).training

    def pairs(**change):
        both = Augmentation(), Augmentation(**change)
        return [[retake(photo, 288, each, np.random.default_rng(seed)) for each in both] for seed in range(12)]

    return pairs


def green_over(photo, part):
    return photo.inputs[..., 2][part & (photo.inputs[..., 2] > 0)].mean()


def disc_of(photo):
    return photo.targets[..., 0] > 127


def beside_disc(photo):
    return (cv2.dilate(photo.targets[..., 0], np.ones((21, 21), np.uint8)) > 127) & ~disc_of(photo)


def sharpness(photo):
    return np.abs(cv2.Laplacian(photo.inputs[..., 2], cv2.CV_32F)).sum()


@pytest.mark.parametrize(
    ("change", "falling"),
    [
        ("dim_disc", lambda photo: green_over(photo, disc_of(photo))),
        ("atrophy", lambda photo: green_over(photo, disc_of(photo)) - green_over(photo, beside_disc(photo))),
        ("shadows", sharpness),
        ("defocus", sharpness),
    ],
)
def test_a_retake_changes_the_picture_and_not_its_targets(change, falling, retakes):
    pairs = retakes(**{change: 1})
    assert all(np.array_equal(plain.targets, changed.targets) for plain, changed in pairs)
    assert np.median([falling(changed) / falling(plain) for plain, changed in pairs]) < 0.95


def test_a_retake_moves_the_disc_to_the_rim_with_its_target(retakes):
    moved = [photo for _, photo in retakes(rim=1)]
    radii = [np.hypot(*(np.argwhere(disc_of(photo)) - 144).T).max() for photo in moved]
    assert np.median(radii) > 140
    assert all(green_over(photo, disc_of(photo)) > green_over(photo, beside_disc(photo)) + 20 for photo in moved)


def test_retakes_are_validated_too_and_are_for_landmarks_only(own_set):
    recipe = Recipe(learn="landmarks", preprocessing=Preprocessing(diameter=96), augmentation=Augmentation(atrophy=0.5))
    assert list(load_corpus([own_set], recipe).validation) == ["data", "data/retakes"]
    with pytest.raises(ValueError, match="are for landmarks"):
        Recipe(learn="arteries", augmentation=recipe.augmentation)


@pytest.fixture
def namesakes(rgb, segmenter):
    """Model-labelled: a left eye with both centres, and a right eye, of the same stem, with the disc's alone."""
    landmarks = segmenter.segment(rgb, anatomy=True).anatomy.landmarks
    (x, y, _), fovea = landmarks.disc, landmarks.fovea
    Path("data").mkdir()
    Image.fromarray(rgb).save("data/a.jpg", quality=95)
    Image.fromarray(rgb[:, ::-1]).save("data/a.jpeg", quality=95)
    Path("data/centres.csv").write_text(f"{HEADER}a.jpg,{x},{y},{fovea[0]},{fovea[1]}\na.jpeg,{840 - x},{y},,")
    return Path("data")


def test_namesakes_are_scored_apart_and_an_unlisted_fovea_is_no_miss(namesakes):
    defnet("evaluate", namesakes, "--model", "landmarks", "--json", "scores.json")
    scores = json.loads(Path("scores.json").read_text())["sets"]["data"]["model"]
    found = {name: (each["disc_found"], each["fovea_found"]) for name, each in scores["photos"].items()}
    assert found == {"a.jpg": (1, 1), "a.jpeg": (1, None)}
    assert scores["pooled"]["fovea_found"] == scores["pooled"]["eye_right"] == 1


def test_namesakes_are_split_apart_and_an_unlisted_fovea_teaches_nothing(namesakes):
    recipe = Recipe(learn="landmarks", data=Data(validation_photos=("a.jpg",)))
    (photo,) = load_corpus([namesakes], recipe).training
    disc, _, disc_known, fovea_known = cv2.split(photo.targets)
    assert green_over(photo, (disc & disc_known) > 0) > 200
    assert not fovea_known.any()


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
        (f"{HEADER}a.png,,,3,4", "two numbers for the disc"),
        (f"{HEADER}a.png,1,2,nan,nan", "two or none for the fovea"),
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
