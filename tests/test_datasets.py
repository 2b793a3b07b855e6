"""The public sets are recognised as distributed, with their splits."""

from pathlib import Path

import pytest

from defnet_deploy import DefnetError
from defnet_deploy.datasets.catalogue import find_datasets


def create(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def names(folder, split):
    return {found.name: [sample.name for sample in found.samples] for found in find_datasets([Path(folder)], split)}


def test_a_folder_of_sets_splits_without_overlap(data):
    train, test = names(data, "train"), names(data, "test")
    assert {name: len(photos) for name, photos in train.items()} == {
        "CHASE_DB1": 20,
        "FIVES": 20,
        "Fundus-AVSeg": 80,
        "HRF": 30,
        "STARE": 10,
    }
    for name, count in {"CHASE_DB1": 8, "Fundus-AVSeg": 20, "HRF": 12, "STARE": 10}.items():
        assert len(test[name]) == count
        assert not set(train[name]) & set(test[name])


def test_drive():
    create("DRIVE/training/images/21_training.tif", "DRIVE/training/1st_manual/21_manual1.gif")
    create("DRIVE/training/mask/21_training_mask.gif", "DRIVE/test/images/01_test.tif")
    create("DRIVE/test/1st_manual/01_manual1.gif", "DRIVE/test/2nd_manual/01_manual2.gif")
    assert names(".", "train") == {"DRIVE": ["21"]}
    assert find_datasets([Path("DRIVE")], "train")[0].samples[0].mask.name == "21_training_mask.gif"
    assert find_datasets([Path("DRIVE/test")], "test")[0].samples[0].second_label.name == "01_manual2.gif"
    with pytest.raises(DefnetError, match="no photo of the train split"):
        names("DRIVE/test", "train")


def test_fives_repeats_its_names_in_both_halves():
    create(*(f"F/{half}/{kind}/1_A.png" for half in ("train", "test") for kind in ("Original", "Ground truth")))
    assert names("F", "train") == {"FIVES": ["train/1_A"]}
    with pytest.raises(DefnetError, match="no photo of the train split"):
        names("F/test", "train")


def test_fundus_avseg_is_never_split_without_its_lists():
    create("AV/images/001_G.png", "AV/annotation/001_G.png", "AV/training.txt")
    with pytest.raises(DefnetError, match=r"testing\.txt is missing"):
        names("AV", "train")


def test_own_sets_pair_by_name_and_keep_a_test_folder_out():
    create(*(f"own/{half}/{file}" for half in ("train", "test") for file in ("images/v1.2.JPG", "labels/v1.2.png")))
    create("own/train/images/Thumbs.db", "own/train/images/._v1.2.JPG")
    (found,) = find_datasets([Path("own")], "train")
    assert [sample.photo for sample in found.samples] == [Path("own/train/images/v1.2.JPG").resolve()]
    assert not found.unpaired


def test_folder_names_in_any_letter_case():
    create("own/Images/a.jpg", "own/LABELS/a.png")
    assert names("own", "train") == {"own": ["a"]}


def test_an_ambiguous_name_is_refused():
    create("images/a.jpg", "images/a.png", "labels/a.png")
    with pytest.raises(DefnetError, match="same name"):
        names(".", "train")


@pytest.mark.parametrize("layout", ["set/{kind}/{half}/a.png", "{half}/clinic/{kind}/a.png"])
def test_a_test_folder_at_any_level_is_never_trained_on(layout):
    create(*(layout.format(kind=kind, half=half) for kind in ("images", "labels") for half in ("train", "Test")))
    (found,) = find_datasets([Path()], "train")
    assert [sample.photo for sample in found.samples] == [Path(layout.format(kind="images", half="train")).resolve()]
