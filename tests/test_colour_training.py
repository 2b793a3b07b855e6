"""Vessel models that take plain colours, and the changes that teach them pale arteries."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from msgspec.structs import replace
from support import LABEL, PHOTO

from defnet_deploy.model.folder import load_model
from defnet_deploy.settings import Preprocessing
from defnet_deploy.training.adaptation import adaptation_recipe
from defnet_deploy.training.corpus import load_corpus
from defnet_deploy.training.patches import Batches
from defnet_deploy.training.recipe import Augmentation, Recipe, Schedule

PLAIN = Recipe(
    preprocessing=Preprocessing(diameter=864, channel="colour"),
    schedule=Schedule(batch_size=1, patch=384),
    augmentation=Augmentation(exposure=0),
)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    for name, source in (("images", PHOTO), ("labels", LABEL)):
        (folder / name).mkdir()
        for stem in "ab":
            Path(folder, name, stem).with_suffix(source.suffix).symlink_to(source)
    return load_corpus([folder], replace(PLAIN, augmentation=Augmentation(pale_arteries=1))).training


def with_and_without(photos, **change):
    """The green and the label of the same six patches."""
    for recipe in (PLAIN, replace(PLAIN, augmentation=replace(PLAIN.augmentation, **change))):
        patches = np.concatenate([Batches(photos, [], recipe)[step].numpy() for step in range(6)])
        yield patches[:, 1].astype(float), patches[:, 3] > 127


def test_pale_arteries_are_lighter_and_keep_their_label(photos):
    (plain, vessels), (pale, same) = with_and_without(photos, pale_arteries=1)
    np.testing.assert_array_equal(same, vessels)
    is_lighter = pale > plain + 2
    assert 0.1 < is_lighter[vessels].mean() < 0.55  # The veins are left alone.
    assert cv2.dilate(np.vstack(vessels).view(np.uint8), np.ones((5, 5)))[np.vstack(is_lighter)].mean() > 0.97


def test_a_drawn_artery_is_labelled(photos):
    (plain, before), (paired, after) = with_and_without(photos, paired_vessels=1)
    added = after & ~before
    assert (after >= before).all()
    assert added.sum() > 0.05 * before.sum()
    assert np.abs(paired - plain)[added].mean() > 20 * np.abs(paired - plain)[~after].mean()


def test_flames_darken_the_retina_and_are_no_vessels(photos):
    (plain, vessels), (bled, same) = with_and_without(photos, flames=1)
    np.testing.assert_array_equal(same, vessels)
    assert (bled <= plain).all()
    assert np.count_nonzero(bled < 0.85 * plain) > 1000


def test_the_default_model_can_be_adapted_with_its_own_changes(photos):
    recipe = adaptation_recipe(load_model("bundled"), 10, None)
    assert recipe.augmentation.pale_arteries
    assert Batches(photos, [], recipe)[0].shape[1] == 6
