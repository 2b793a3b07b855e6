"""Which pixels a click takes, on drawn vessels and on real ones."""

import cv2
import numpy as np
import pytest
from support import PHOTO, ROOT

from defnet_deploy.analysis.drawings import Drawings
from defnet_deploy.analysis.landmarks import Landmarks
from defnet_deploy.results.corrections import NO_CORRECTIONS
from defnet_deploy.reviewing.edits import Classify
from defnet_deploy.reviewing.marking import as_corrections, with_mark
from defnet_deploy.reviewing.markings import Markings
from defnet_deploy.reviewing.vessels import TracedVessels
from defnet_deploy.segmentation import Anatomy

TRUNK, UP, DOWN = ((420, 400), (540, 400)), ((540, 400), (660, 300)), ((540, 400), (660, 500))
ACROSS, APART = ((480, 280), (480, 520)), ((200, 250), (300, 550))
CROSSING, FORK = (400, 480), (400, 538)


@pytest.fixture
def draw(rgb):
    def lines(*ends):
        return cv2.polylines(np.zeros(rgb.shape[:2], np.uint8), np.int32(ends), False, 1, 7).view(bool)

    return lines


@pytest.fixture
def click(segmenter, clean):
    def at(x, y, verdict, arteries, veins, undecided=False, with_branches=False):
        found = segmenter.pipeline.predict(clean.canvas, arteries | veins | undecided)
        anatomy = Anatomy(Landmarks(), found, found, Drawings(arteries=arteries, veins=veins), None, {})
        vessels = TracedVessels(anatomy)
        edit = Classify(x, y, verdict, with_branches, version="")
        return vessels.marked(with_mark(edit, vessels, Markings.none_on(NO_CORRECTIONS)))

    return at


def is_like(mask, wanted):
    """But for a few pixels where vessels meet."""
    return np.count_nonzero(mask ^ wanted) < 45


def test_erasing_a_tree_spares_the_vein_that_crosses_it(draw, click):
    after = click(440, 400, "none", draw(TRUNK, UP, DOWN, APART), veins := draw(ACROSS), with_branches=True)
    assert (after.veins == veins).all()
    assert (after.arteries == draw(APART)).all()
    assert (after.mask == draw(ACROSS, APART)).all()


def test_a_branch_changes_without_its_trunk_or_its_sister(draw, click):
    after = click(600, 350, "vein", arteries := draw(TRUNK, UP, DOWN), veins := draw(ACROSS))
    assert is_like(after.veins, draw(ACROSS, UP))
    assert is_like(after.arteries, draw(TRUNK, DOWN))
    assert after.arteries[FORK]
    assert ((after.arteries | after.veins) == (arteries | veins)).all()


def test_two_vessels_of_one_class_come_to_share_their_crossing(draw, click):
    after = click(480, 300, "vein", draw(TRUNK, UP, DOWN, ACROSS), draw(APART))
    assert is_like(after.arteries, draw(TRUNK, UP, DOWN))
    assert is_like(after.veins, draw(ACROSS, APART))
    assert (after.arteries[CROSSING], after.veins[CROSSING]) == (True, True)


def test_an_undecided_vessel_gets_a_class(draw, click):
    after = click(250, 400, "artery", draw(TRUNK), draw(ACROSS), undecided=draw(APART))
    assert (after.arteries == draw(TRUNK, APART)).all()
    assert not after.undecided.any()


@pytest.mark.parametrize("photo", [PHOTO, ROOT / "examples/retina.jpg"], ids=lambda path: path.stem)
def test_on_real_photos_swapping_twice_changes_nothing_and_no_other_vessel_follows(photo, segmenter):
    vessels, random = TracedVessels.of(segmenter.segment(photo, anatomy=True)), np.random.default_rng(0)
    markings, other = Markings.none_on(NO_CORRECTIONS), {"artery": "vein", "vein": "artery"}
    first = vessels.clickable(markings)
    long = [number for number, each in enumerate(first) if each.kind in other and len(each.line) > 20]

    def swapped(markings, number):
        kind, line, _ = vessels.clickable(markings)[number]
        place = vessels.field.to_photo(line[len(line) // 2])
        return with_mark(Classify(place.real, place.imag, other[kind], version=""), vessels, markings)

    for number in (chosen := random.permutation(long)[:12].tolist()):
        markings = swapped(markings, number)
    after = vessels.marked(markings)
    assert np.array_equal(after.mask, vessels.classes.mask)
    for number in long:
        kind = other[first[number].kind] if number in chosen else first[number].kind
        points = vessels.field.to_photo(first[number].line)
        pixels = points.imag.astype(int), points.real.astype(int)
        was_its_own = {"artery": vessels.classes.arteries, "vein": vessels.classes.veins}[first[number].kind][pixels]
        assert {"artery": after.arteries, "vein": after.veins}[kind][pixels][was_its_own].mean() > 0.95
    for number in random.permutation(chosen).tolist():
        markings = swapped(markings, number)
    assert not any(as_corrections(vessels, markings)[0].values())
