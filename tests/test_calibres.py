"""Central calibres, on drawn trees whose widths are known."""

import math

import cv2
import numpy as np
import pytest
from drawing import DISC_RADIUS, Drawing, towards

from defnet_deploy.analysis.calibres import central_calibre

OTHERS = [10] * 5


def crve_with(widths):
    return central_calibre([*widths, *OTHERS], 0.95)


def among_others():
    """Five veins that leave the upper temporal side free."""
    drawing = Drawing()
    for degrees, width in zip((40, 90, 140, 190, 240), OTHERS, strict=True):
        drawing.line("veins", drawing.around_disc(1, degrees), drawing.around_disc(4, degrees), width)
    return drawing


def test_knudtsons_formula_by_hand():
    first = [0.88 * math.hypot(*pair) for pair in ((100, 50), (90, 60), (80, 70))]
    expected = 0.88 * math.hypot(0.88 * math.hypot(first[0], first[2]), first[1])
    assert central_calibre([70, 100, 20, 50, 90, 60, 80], 0.88) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_a_tree_of_slanted_vessels_that_cross(seed, segmenter):
    random = np.random.default_rng(seed)
    arteries, veins = random.uniform(5, 11, 7), random.uniform(7, 14, 6)
    drawing = Drawing().spokes("arteries", arteries, random.uniform(0, 360), bend=30)
    found = drawing.spokes("veins", veins, random.uniform(0, 360), bend=-20).measured(segmenter).anatomy.measurements
    crae, crve = central_calibre(arteries, 0.88), central_calibre(veins, 0.95)
    assert (found.crae_px, found.crve_px, found.avr) == pytest.approx((crae, crve, crae / crve), rel=0.03)
    assert (found.artery_count, found.vein_count, found.disc_fovea_px) == (6, 6, pytest.approx(300, rel=1e-3))


@pytest.mark.parametrize(("radii", "expected"), [(1.5, [12, 11]), (2.85, [15]), (3.3, [15])])
def test_a_trunk_or_its_branches_count_but_never_both(radii, expected, segmenter):
    drawing = among_others()
    fork = drawing.line("veins", drawing.around_disc(1, -40), drawing.around_disc(radii, -40), 15)
    for degrees, width in ((-15, 12), (-70, 11)):
        drawing.line("veins", fork, fork + towards(2.5 * DISC_RADIUS, degrees), width)
    assert drawing.measured(segmenter).anatomy.measurements.crve_px == pytest.approx(crve_with(expected), rel=0.02)


def test_a_vessel_counts_once_despite_a_twig_and_a_gap(segmenter):
    drawing = among_others()
    for start, end, width in (((1, -40), (2.05, -40), 15), ((2.4, -40), (4, -40), 15), ((2.7, -40), (3.5, -15), 4)):
        drawing.line("veins", drawing.around_disc(*start), drawing.around_disc(*end), width)
    assert drawing.measured(segmenter).anatomy.measurements.crve_px == pytest.approx(crve_with([15]), rel=0.03)


def test_an_artery_and_a_vein_that_run_side_by_side_stay_two(segmenter):
    drawing = Drawing().spokes("veins", [13] * 6)
    for _, start, end, _ in list(drawing.lines):
        aside = 1j * (end - start) / abs(end - start) * 0.013
        drawing.line("arteries", start + aside, end + aside, 9)
    found = drawing.measured(segmenter, drawn_wider=1.25).anatomy.measurements
    expected = central_calibre([9] * 6, 0.88), central_calibre([13] * 6, 0.95)
    assert (found.crae_px, found.crve_px) == pytest.approx(expected, rel=0.06)


def test_a_squeezed_photo_measures_as_if_round(segmenter):
    found = Drawing().spokes("veins", [12] * 6).measured(segmenter, squeeze=0.7).anatomy.measurements
    assert found.crve_px == pytest.approx(central_calibre([12] * 6, 0.95), rel=0.03)


@pytest.mark.parametrize("fovea", [-0.1, None])
def test_temporal_calibres_need_only_the_temporal_side_and_never_stand_in(fovea, segmenter):
    drawing = Drawing(disc=-0.41, fovea=fovea).spokes("veins", [13, 7, 16, 16, 7, 11], turn=30)
    found = drawing.spokes("arteries", [9, 6, 14, 14, 6, 8], turn=15).measured(segmenter).anatomy.measurements
    assert (found.temporal_crve_px, found.temporal_crae_px) == pytest.approx(
        (0.95 * math.hypot(13, 11), 0.88 * math.hypot(9, 8)), rel=0.03
    )
    assert (found.crve_px, found.avr) == (None, None)
    assert "too little of zone B is in view" in found.note


def test_what_cannot_be_told_is_empty_with_its_reason(segmenter):
    drawing = Drawing().spokes("arteries", [9] * 3, turn=37).spokes("veins", [9] * 5)
    found = drawing.measured(segmenter).anatomy.measurements
    assert (found.crae_px, found.avr, found.vein_count) == (None, None, 5)
    assert "fewer than 4 arteries in zone B" in found.note
    found = drawing.spokes("undecided", [18] * 2, turn=55).measured(segmenter).anatomy.measurements
    assert (found.crve_px, "undecided vessels in zone B may be wide veins" in found.note) == (None, True)


def test_a_narrower_field_gives_the_same_calibres(data, segmenter):
    whole = segmenter.segment(data / "Fundus-AVSeg/images/089_N.jpg", anatomy=True)
    rgb, (x, y, radius), disc = whole.canvas.photo.full_size(), whole.canvas.retina.circle, whole.anatomy.landmarks.disc
    centre = round(x + math.copysign(radius / 3, disc.x - x)), round(y)
    inside = cv2.circle(np.zeros(rgb.shape[:2], np.uint8), centre, round(radius * 0.66), 1, cv2.FILLED)
    before, after = (
        each.anatomy.measurements for each in (whole, segmenter.segment(rgb * inside[..., None], anatomy=True))
    )
    assert (after.crae_px, after.crve_px) == pytest.approx((before.crae_px, before.crve_px), rel=0.04)
