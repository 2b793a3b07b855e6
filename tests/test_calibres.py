"""Central calibres, on drawn trees whose widths are known."""

import math

import cv2
import numpy as np
import pytest
from drawing import DISC_RADIUS, Drawing, towards
from support import dicom

from defnet_deploy.analysis.calibres import central_calibre
from defnet_deploy.reporting.cohort import is_calibre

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
    assert (found.crae_px, found.crve_px, found.avr) == pytest.approx((crae, crve, crae / crve), rel=0.02)
    assert (found.artery_count, found.vein_count, found.disc_fovea_px) == (6, 6, pytest.approx(300, rel=1e-3))


def crve_with_a_fork_at(radii, segmenter):
    drawing = among_others()
    fork = drawing.line("veins", drawing.around_disc(1, -40), drawing.around_disc(radii, -40), 15)
    for degrees, width in ((-15, 12), (-70, 11)):
        drawing.line("veins", fork, fork + towards(2.5 * DISC_RADIUS, degrees), width)
    return drawing.measured(segmenter).anatomy.measurements.crve_px


@pytest.mark.parametrize(("radii", "expected"), [(1.5, [12, 11]), (2.85, [15]), (3.3, [15])])
def test_a_trunk_or_its_branches_count_but_never_both(radii, expected, segmenter):
    assert crve_with_a_fork_at(radii, segmenter) == pytest.approx(crve_with(expected), rel=0.02)


def test_a_fork_in_the_middle_of_the_zone_gives_half_the_circles_to_the_trunk(segmenter):
    assert crve_with_a_fork_at(2.5, segmenter) == pytest.approx((crve_with([15]) + crve_with([12, 11])) / 2, rel=0.02)


def test_a_vessel_counts_once_despite_a_twig_and_a_gap(segmenter):
    drawing = among_others()
    for start, end, width in (((1, -40), (2.05, -40), 15), ((2.4, -40), (4, -40), 15), ((2.7, -40), (3.5, -15), 4)):
        drawing.line("veins", drawing.around_disc(*start), drawing.around_disc(*end), width)
    assert drawing.measured(segmenter).anatomy.measurements.crve_px == pytest.approx(crve_with([15]), rel=0.02)


def test_an_artery_and_a_vein_that_run_side_by_side_stay_two(segmenter):
    drawing = Drawing().spokes("veins", [13] * 6)
    for _, start, end, _ in list(drawing.lines):
        aside = 1j * (end - start) / abs(end - start) * 0.013
        drawing.line("arteries", start + aside, end + aside, 9)
    found = drawing.measured(segmenter, drawn_wider=1.25).anatomy.measurements
    expected = central_calibre([9] * 6, 0.88), central_calibre([13] * 6, 0.95)
    assert (found.crae_px, found.crve_px) == pytest.approx(expected, rel=0.02)


def test_a_squeezed_photo_measures_as_if_round(segmenter):
    found = Drawing().spokes("veins", [12] * 6).measured(segmenter, squeeze=0.7).anatomy.measurements
    assert found.crve_px == pytest.approx(central_calibre([12] * 6, 0.95), rel=0.03)


def beside_the_rim(**where):
    return Drawing(disc=-0.41, **where).spokes("veins", [13, 7, 16, 16, 7, 11], turn=30)


def test_temporal_calibres_need_only_the_temporal_side_and_never_stand_in(segmenter):
    drawing = beside_the_rim(fovea=-0.1).spokes("arteries", [9, 6, 14, 14, 6, 8], turn=15)
    found = drawing.measured(segmenter).anatomy.measurements
    assert (found.temporal_crve_px, found.temporal_crae_px) == pytest.approx(
        (0.95 * math.hypot(13, 11), 0.88 * math.hypot(9, 8)), rel=0.03
    )
    assert (found.crve_px, found.avr, found.zone_c_crve_px) == (None, None, None)
    assert "too little of zone B is in view" in found.note


def test_without_a_fovea_only_a_stated_eye_tells_the_temporal_side(segmenter):
    """The photo's middle tells nothing: in a nasal field it lies on the other side."""
    drawing = beside_the_rim(fovea=None)
    unstated = drawing.measured(segmenter).anatomy
    assert (unstated.landmarks.fovea, unstated.measurements.temporal_crve_px) == (None, None)
    assert "the temporal side cannot be told" in unstated.measurements.note
    rgb, given = unstated.vessels.canvas.photo.rgb, drawing.parts()[1]
    left, right = (segmenter.measure(dicom(rgb, ImageLaterality=side), **given).anatomy.measurements for side in "LR")
    assert left.temporal_crve_px == pytest.approx(0.95 * math.hypot(13, 11), rel=0.03)
    assert (right.temporal_crve_px, "the temporal half of zone B is not in view" in right.note) == (None, True)


def test_what_cannot_be_told_is_empty_with_its_reason(segmenter):
    drawing = Drawing().spokes("arteries", [9] * 3, turn=37).spokes("veins", [9] * 5)
    found = drawing.measured(segmenter).anatomy.measurements
    assert (found.crae_px, found.avr, found.vein_count) == (None, None, 5)
    assert "fewer than 4 arteries in zone B" in found.note
    found = drawing.spokes("undecided", [18] * 2, turn=55).measured(segmenter).anatomy.measurements
    assert (found.crve_px, "undecided vessels in zone B may be wide veins" in found.note) == (None, True)


def test_zone_c_reaches_two_disc_diameters_and_has_micrometres(segmenter):
    drawing = Drawing()
    for kind, turn, inner, outer in (("arteries", 7, 10, 7), ("veins", 37, 14, 11)):
        for degrees in range(turn, 360, 60):
            step = drawing.line(kind, drawing.around_disc(1, degrees), drawing.around_disc(3.5, degrees), inner)
            drawing.line(kind, step, drawing.around_disc(6, degrees), outer)
    result = drawing.measured(segmenter)
    found, values = result.anatomy.measurements, result.values(pixel_size=10)
    crae, crve = central_calibre([8.5] * 6, 0.88), central_calibre([12.5] * 6, 0.95)
    assert (found.zone_c_crae_px, found.zone_c_crve_px) == pytest.approx((crae, crve), rel=0.03)
    assert (values["zone_c_avr"], values["zone_c_crve_um"]) == pytest.approx((crae / crve, 10 * crve), rel=0.03)
    assert found.crve_px == pytest.approx(central_calibre([14] * 6, 0.95), rel=0.02)


def test_zone_c_needs_a_third_of_its_outer_circle_in_view(segmenter, monkeypatch):
    monkeypatch.setattr("drawing.DISC_RADIUS", 0.12)
    found = Drawing(disc=0, fovea=None).spokes("veins", [20] * 6).measured(segmenter).anatomy.measurements
    assert found.crve_px == pytest.approx(central_calibre([20] * 6, 0.95), rel=0.03)
    assert (found.zone_c_crve_px, "too little of zone C is in view" in found.note) == (None, True)


@pytest.mark.parametrize("stretches", [[(1, 1.9), (3.1, 6)], [(2.9, 6)]], ids=["a long gap", "no beginning"])
def test_a_trunk_counts_where_the_mask_has_lost_it(stretches, segmenter):
    drawing = among_others().spokes("veins", [5], turn=-80)
    for start, end in stretches:
        drawing.line("veins", drawing.around_disc(start, -40), drawing.around_disc(end, -40), 16)
    assert drawing.measured(segmenter).anatomy.measurements.crve_px == pytest.approx(crve_with([16]), rel=0.02)


@pytest.mark.parametrize(("start", "end"), [((3.3, -47), (6, -75)), ((3.7, -49), (6, -55))], ids=["near", "far"])
def test_a_branch_whose_fork_is_lost_does_not_count_beside_its_trunk(start, end, segmenter):
    drawing = among_others()
    bend = drawing.line("veins", drawing.around_disc(1, -46), drawing.around_disc(2.9, -46), 15)
    drawing.line("veins", bend, drawing.around_disc(6, -25), 15)
    drawing.line("veins", drawing.around_disc(*start), drawing.around_disc(*end), 13)
    assert drawing.measured(segmenter).anatomy.measurements.crve_px == pytest.approx(crve_with([15]), rel=0.02)


def test_a_trunk_that_is_traced_towards_the_disc_keeps_its_own_width(segmenter):
    """A thinner vein starts nearer to the disc and meets the trunk far out, so the tree reaches it from there."""
    drawing = among_others()
    meeting = drawing.line("veins", drawing.around_disc(1.5, -20), drawing.around_disc(4.5, -40), 16)
    bend = drawing.line("veins", drawing.around_disc(1, -80), drawing.around_disc(3.2, -80), 6)
    drawing.line("veins", bend, drawing.around_disc(4.2, -68), 6)
    drawing.line("veins", drawing.around_disc(4.2, -68), meeting, 6)
    drawing.line("veins", meeting, drawing.around_disc(6, -40), 6)
    assert drawing.measured(segmenter).anatomy.measurements.crve_px == pytest.approx(crve_with([16]), rel=0.02)


def test_a_band_that_does_not_come_from_the_disc_is_not_counted_farther_in(segmenter):
    drawing = among_others().spokes("veins", [10], turn=-80)
    drawing.line("veins", drawing.around_disc(3.1, -55), drawing.around_disc(4.5, -15), 22)
    assert drawing.measured(segmenter).anatomy.measurements.crve_px == pytest.approx(crve_with([10]), rel=0.02)


def test_a_stub_at_the_rim_does_not_count_on_the_circles_beyond(segmenter):
    drawing = Drawing(disc=-0.375, fovea=-0.075)
    for degrees in (-100, -60, -20, 20, 60, 100):
        drawing.line("veins", drawing.around_disc(1, degrees), drawing.around_disc(6, degrees), 10)
    drawing.line("veins", drawing.around_disc(1.45, 180), drawing.around_disc(1.85, 180), 18)
    assert drawing.measured(segmenter).anatomy.measurements.crve_px == pytest.approx(crve_with([10]), rel=0.03)


def test_a_trunk_that_leaves_the_view_still_counts(segmenter):
    drawing = Drawing(disc=-0.385, fovea=-0.085).spokes("veins", [18], turn=180)
    for degrees, width in zip((-100, -60, -20, 20, 60, 100), [*OTHERS, 4], strict=True):
        drawing.line("veins", drawing.around_disc(1, degrees), drawing.around_disc(6, degrees), width)
    found = drawing.measured(segmenter).anatomy.measurements
    assert (found.crve_px, found.zone_c_crve_px) == pytest.approx([crve_with([18])] * 2, rel=0.03)


def test_a_fork_on_the_only_circles_in_view_does_not_decide(segmenter):
    drawing = Drawing(disc=-0.38, fovea=-0.08)
    for degrees in (-110, -80, 30, 70, 110):
        drawing.line("veins", drawing.around_disc(1, degrees), drawing.around_disc(5, degrees), 10)
    fork = drawing.line("veins", drawing.around_disc(1, -30), drawing.around_disc(2.15, -30), 20)
    drawing.line("veins", fork, drawing.around_disc(5, -35), 8)
    assert drawing.measured(segmenter).anatomy.measurements.crve_px == pytest.approx(crve_with([8]), rel=0.03)


def test_one_undecided_trunk_among_many_vessels_withholds_what_it_would_change(segmenter):
    drawing = Drawing().spokes("arteries", [8] * 12, turn=5).spokes("veins", [7] * 6 + [14] * 6, turn=20)
    found = drawing.spokes("undecided", [13], turn=72).measured(segmenter).anatomy.measurements
    assert (found.temporal_crve_px, found.crve_px) == (None, pytest.approx(central_calibre([14] * 6, 0.95), rel=0.03))
    assert "undecided vessels in zone B may be wide temporal veins" in found.note


def test_arteries_much_wider_than_the_veins_give_no_calibres(segmenter):
    drawing = Drawing().spokes("arteries", [15, 9, 14, 9, 8, 14]).spokes("veins", [7] * 6, turn=37)
    values = drawing.measured(segmenter).values()
    assert not [name for name in values if is_calibre(name)]
    assert "veins may have been taken for arteries" in values["measure_note"]


def test_wide_temporal_arteries_cost_only_the_temporal_calibres(segmenter):
    """In some eyes a main vein leaves the disc on the nasal side."""
    drawing = Drawing().spokes("arteries", [11, 7, 7, 7, 7, 11], turn=15).spokes("veins", [6, 6, 17, 17, 6, 6], turn=35)
    found = drawing.measured(segmenter).anatomy.measurements
    assert (found.temporal_avr, found.temporal_crae_px, found.avr < 0.9) == (None, None, True)
    assert "the temporal arteries are wider than the temporal veins" in found.note


@pytest.mark.parametrize("count", [4, 5])
def test_four_or_five_vessels_give_what_six_would(count, segmenter):
    widths = [14, 12.5, 11, 10, 9, 8]
    found = Drawing().spokes("veins", widths[:count]).measured(segmenter).anatomy.measurements
    assert (found.crve_px, found.vein_count) == (pytest.approx(central_calibre(widths, 0.95), rel=0.02), count)


def test_a_pale_artery_is_measured_where_it_is_darker_or_else_withheld(segmenter):
    def measured(pale_until):
        drawing = Drawing().spokes("veins", [14] * 6, turn=37)
        for degrees in range(7, 360, 60):
            step = drawing.line("pale", drawing.around_disc(1, degrees), drawing.around_disc(pale_until, degrees), 11)
            drawing.line("arteries", step, drawing.around_disc(6, degrees), 11)
        return drawing.measured(segmenter, blur=1.5, drawn_wider=1.3).anatomy.measurements

    assert measured(pale_until=3.2).crae_px == pytest.approx(central_calibre([11] * 6, 0.88), rel=0.04)
    found = measured(pale_until=5.9)
    assert (found.crae_px, found.avr, "arteries in zone B are too pale to measure" in found.note) == (None, None, True)
    assert found.crve_px


def test_a_narrower_field_gives_the_same_calibres(data, segmenter):
    whole = segmenter.segment(data / "Fundus-AVSeg/images/089_N.jpg", anatomy=True)
    rgb, (x, y, radius), disc = whole.canvas.photo.full_size(), whole.canvas.retina.circle, whole.anatomy.landmarks.disc
    centre = round(x + math.copysign(radius / 3, disc.x - x)), round(y)
    inside = cv2.circle(np.zeros(rgb.shape[:2], np.uint8), centre, round(radius * 0.66), 1, cv2.FILLED)
    before, after = (
        each.anatomy.measurements for each in (whole, segmenter.segment(rgb * inside[..., None], anatomy=True))
    )
    assert (after.crae_px, after.crve_px) == pytest.approx((before.crae_px, before.crve_px), rel=0.04)
