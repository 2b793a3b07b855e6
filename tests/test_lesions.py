"""Outlined haemorrhages as hard negatives."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from defnet_deploy import DefnetError
from defnet_deploy.datasets.lesion_sets import find_lesions
from defnet_deploy.training.corpus import load_corpus
from defnet_deploy.training.patches import Batches
from defnet_deploy.training.recipe import Augmentation, Data, Recipe


def save(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


@pytest.fixture
def sets(rgb, clean):
    for name in ("a.png", "b.png"):
        save(f"own/images/{name}", rgb)
        save(f"own/labels/{name}", clean.mask)
    blot = cv2.circle(np.zeros(rgb.shape[:2], np.uint8), (500, 300), 12, 255, cv2.FILLED)
    save("bled/images/blot.png", np.where(blot[..., None], rgb // 2, rgb))
    save("bled/lesions/blot.png", blot)
    save("bled/images/healthy.png", rgb)
    return [Path("own")], Path("bled")


def test_a_lesion_darkens_a_patch_and_leaves_its_label(sets):
    recipe = Recipe(augmentation=Augmentation(lesions=1, exposure=0))
    corpus = load_corpus(sets[0], recipe, sets[1])
    assert "lesions,blot,lesions," in corpus.split_table(None)
    assert "healthy" not in corpus.split_table(None)
    for step in range(20):
        plain, bled = (
            Batches(corpus.training, each, recipe)[step][0].numpy() for each in ([], [*corpus.lesions.values()])
        )
        np.testing.assert_array_equal(plain[1:], bled[1:])
        np.testing.assert_array_equal(plain[0] > 0, bled[0] > 0)
        assert (bled[0] <= plain[0]).all()
        if plain[0].all():
            assert 200 < np.count_nonzero(bled[0] < 0.8 * plain[0]) < 1200


def test_slips_are_refused_with_their_cause(sets, rgb):
    own, bled = sets
    with pytest.raises(DefnetError, match="needs --lesions"):
        load_corpus(own, Recipe(augmentation=Augmentation(lesions=0.3)))
    with pytest.raises(DefnetError, match="no outlined lesions"):
        load_corpus(own, Recipe(), own[0])
    with pytest.raises(DefnetError, match="names Own, but the sets are own"):
        load_corpus(own, Recipe(data=Data(weights={"Own": 2})))
    save(bled / "lesions/misspelt.png", rgb[..., 0])
    with pytest.raises(DefnetError, match=r"misspelt\.png has no photo"):
        load_corpus(own, Recipe(), bled)
    (bled / "lesions/misspelt.png").unlink()
    for level, cause in ((0, "mark no lesions"), (255, "mostly white")):
        save(bled / "lesions/blot.png", np.full(rgb.shape[:2], level, np.uint8))
        with pytest.raises(DefnetError, match=cause):
            load_corpus(own, Recipe(), bled)


def test_idrid_is_read_as_distributed_and_never_its_test_photos():
    for split, number in (("a. Training Set", "01"), ("b. Testing Set", "55")):
        for name in (
            f"1. Original Images/{split}/IDRiD_{number}.jpg",
            f"2. All Segmentation Groundtruths/{split}/2. Haemorrhages/IDRiD_{number}_HE.tif",
            f"2. All Segmentation Groundtruths/{split}/3. Hard Exudates/IDRiD_{number}_EX.tif",
        ):
            save(f"IDRiD/A. Segmentation/{name}", np.zeros((8, 8), np.uint8))
    for folder in ("IDRiD", "IDRiD/A. Segmentation"):
        assert [sample.label.name for sample in find_lesions(Path(folder))] == ["IDRiD_01_HE.tif"]
