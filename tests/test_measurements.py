"""Shapes, widths and angles, on drawings whose answers are known."""

import csv
import math
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import cv2
import msgspec
import numpy as np
import pytest
from drawing import Drawing, towards
from PIL import Image
from skimage.measure import euler_number, label
from support import defnet, rows

from defnet_deploy.analysis.features import fractal_dimension
from defnet_deploy.analysis.field import merged
from defnet_deploy.analysis.skeleton import find_paths
from defnet_deploy.analysis.thinning import thin


def polyline(drawing, kind, points, width):
    for start, end in pairwise(points):
        drawing.line(kind, start, end, width)
    return drawing


@pytest.mark.parametrize("seed", range(5))
def test_thinning_keeps_every_piece_and_hole(seed):
    mask = cv2.GaussianBlur(np.random.default_rng(seed).random((90, 120)), (0, 0), 2.5) > 0.5
    mask = np.pad(mask, 1)
    lines = thin(mask) > 0
    specks = label(mask).max() - label(lines).max()  # A round blob thins to one pixel, which is no line.
    assert not (lines & ~mask).any()
    assert euler_number(lines, 2) == euler_number(mask, 2) - specks
    assert set(label(mask)[lines]) == set(range(1, label(mask).max() + 1)) or specks <= 3
    assert not cv2.erode(lines.view(np.uint8), np.ones((2, 3), np.uint8), borderValue=0).any()


@pytest.mark.parametrize("seed", range(5))
def test_paths_end_at_the_junctions_that_labelling_finds(seed):
    mask = cv2.GaussianBlur(np.random.default_rng(seed).random((151, 203)), (0, 0), 2) > 0.5
    labels = label(cv2.dilate(np.uint8(thin(mask) > 2), np.ones((3, 3), np.uint8)))
    lines, junctions = find_paths(mask)
    ends = lines.points[np.c_[lines.firsts, lines.lasts]]
    expected = labels[ends.imag.astype(int), ends.real.astype(int)]
    assert np.array_equal(junctions > 0, expected > 0)
    assert (
        len({*zip(junctions.flat, expected.flat, strict=True)}) == len({*junctions.flat}) == len({*expected.flat}) > 20
    )


@pytest.mark.parametrize("seed", range(4))
def test_any_tangle_can_be_measured(seed, segmenter, rgb):
    noise = np.random.default_rng(seed).random((3, *rgb.shape[:2]))
    mask, arteries, veins = (abs(cv2.GaussianBlur(each, (0, 0), 3 + seed) - 0.5) < 0.005 for each in noise)
    result = segmenter.measure(rgb, mask=mask, arteries=arteries, veins=veins)
    assert all(math.isfinite(each) for each in result.values(regions=True).values() if not isinstance(each, str))
    assert all(each.parent is None or each.parent < each.segment for each in result.anatomy.segments)


@pytest.mark.parametrize(("side", "drawn_wider"), [(600, 1.3), (1000, 0.8), (1000, 1.4), (2000, 1)])
def test_widths_are_the_photos_own_despite_blur_noise_a_reflex_and_the_masks_style(side, drawn_wider, segmenter):
    widths = [4, 5, 6.5, 8, 11, 15]
    drawing = Drawing(side).spokes("arteries", widths).spokes("veins", widths, turn=37)
    found = drawing.measured(segmenter, blur=0.7, noise=2, reflex=0.2, drawn_wider=drawn_wider).anatomy.segments
    for kind in ("artery", "vein"):
        assert sorted(each.width_px for each in found if each.vessel_class == kind) == pytest.approx(widths, rel=0.05)


@pytest.mark.parametrize("seed", range(6))
def test_every_fork_is_found_with_its_angle_and_no_crossing_counts(seed, segmenter):
    random, drawing, angles = np.random.default_rng(seed), Drawing([700, 1000, 1500][seed % 3], disc=0, fovea=0.3), []
    unit = drawing.side / 1000
    for heading in random.uniform(0, 90) + np.arange(4) * 90:
        fork = drawing.line("arteries", towards(0.07, heading), towards(0.25, heading), 11 * unit)
        left, right = random.uniform(20, 45, 2)
        angles.append(left + right)
        for turn in (left, -right):
            drawing.line("arteries", fork, fork + towards(0.15, heading + turn), 8 * unit)
        across = towards(0.07, heading + random.uniform(40, 140))
        drawing.line("veins", towards(0.16, heading) - across, towards(0.16, heading) + across, 12 * unit)
    anatomy = drawing.measured(segmenter).anatomy
    arteries, veins = anatomy.measurements.arteries, anatomy.measurements.veins
    assert (arteries.branch_points, veins.branch_points, veins.branching_angle) == (4, 0, None)
    assert arteries.branching_angle == pytest.approx(np.median(angles), abs=3)
    assert "too few forks of veins" in anatomy.measurements.note
    ends = [(each.starts_at, each.ends_at) for each in anatomy.segments if each.vessel_class == "artery"]
    assert sorted(ends) == [("crossing", "fork")] * 4 + [("end", "crossing")] * 4 + [("fork", "end")] * 8
    by_number = {each.segment: each for each in anatomy.segments}
    for each in anatomy.segments:
        if parent := by_number.get(each.parent):
            assert math.dist((each.start_x, each.start_y), (parent.end_x, parent.end_y)) < 10 * unit


@pytest.mark.parametrize("degrees", [35, 60, 90])
def test_two_vessels_of_one_class_that_cross_do_not_fork(degrees, segmenter):
    drawing = Drawing()
    for turn in (10, 10 + degrees):
        drawing.line("veins", 0.2j - towards(0.12, turn), 0.2j + towards(0.12, turn), 8)
    anatomy = drawing.measured(segmenter).anatomy
    assert anatomy.measurements.veins.branch_points == 0
    assert sorted(each.vessel for each in anatomy.segments) == [1, 1, 2, 2]


@pytest.mark.parametrize("degrees", [0, 10, 22.5, 45, 60])
def test_a_straight_line(degrees, segmenter):
    result = polyline(Drawing(), "veins", [0.1j + towards(0.3, degrees), 0.1j - towards(0.3, degrees)], 9).measured(
        segmenter
    )
    assert result.measurements.vessel_density == pytest.approx(607 * 9 / (math.pi * 501.5**2), rel=0.12)
    assert result.measurements.tortuosity < 1.005
    assert result.anatomy.measurements.veins.curvature < 0.8  # The pixel grid, and a hook at each end.


@pytest.mark.parametrize(
    ("draw", "dimension"),
    [
        (lambda rows, columns: rows == 256, 1),
        (lambda rows, columns: rows & columns == 0, math.log2(3)),
        (lambda rows, columns: (rows < 256) & (columns < 256), 2),
    ],
    ids=["line", "Sierpinski triangle", "square"],
)
def test_fractal_dimension(draw, dimension):
    boxes = merged(merged(draw(*np.indices((512, 512)))))
    subject = SimpleNamespace(segments=SimpleNamespace(boxes=boxes), region=SimpleNamespace(boxes=True))
    assert fractal_dimension(subject) == pytest.approx(dimension, abs=0.01)


@pytest.mark.parametrize(("degrees", "radius"), [(120, 0.3), (180, 0.1)])
def test_an_arc(degrees, radius, segmenter):
    points = [0.1 + towards(radius, turn) for turn in np.linspace(-degrees / 2, degrees / 2, 60)]
    veins = polyline(Drawing(), "veins", points, 6).measured(segmenter).anatomy.measurements.veins
    assert veins.tortuosity == pytest.approx(math.radians(degrees / 2) / math.sin(math.radians(degrees / 2)), rel=0.02)
    assert veins.curvature == pytest.approx(0.3 / radius, rel=0.08)


def test_arcades_sparsity_and_regions(segmenter):
    drawing = Drawing()
    for degrees, width in ((-55, 12), (45, 12), (-20, 6), (170, 15)):
        drawing.line("veins", drawing.around_disc(1, degrees), drawing.around_disc(6, degrees), width)
    result = drawing.measured(segmenter)
    values = result.values(regions=True)
    distances = cv2.distanceTransform((~result.mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    assert values["vein_arcade_angle"] == pytest.approx(100, abs=2)
    assert values["vein_sparsity"] == pytest.approx(distances[result.fov].mean() / 300, rel=0.05)
    assert (values["width_px_superior"], values["width_px_inferior"]) == pytest.approx((9, 13.5), rel=0.05)
    assert values["width_px_macula"] == pytest.approx(6, rel=0.05)
    in_zone_c = (12 + 12 + 6 + 15) * 180 / (math.pi * (300**2 - 120**2))
    assert values["vessel_density_zone_c"] == pytest.approx(in_zone_c, rel=0.03)
    assert "artery_tortuosity" not in values
    assert "too few arteries" in values["measure_note"]


def test_scattered_pieces_have_no_fractal_dimension(segmenter):
    drawing = Drawing()
    for place in np.add.outer(np.linspace(-0.3, 0.3, 5), np.linspace(-0.3j, 0.3j, 5)).ravel():
        drawing.line("veins", place, place + 0.02, 3)
    values = drawing.measured(segmenter).values()
    assert ("fractal_dimension" in values, "tortuosity" in values) == (False, True)
    assert "no fractal dimension for the scattered vessels" in values["measure_note"]


def test_a_pixel_size_is_missed_only_if_it_was_asked_for(clean):
    assert "pixel size" not in clean.values()["measure_note"]
    assert "no pixel size" in clean.values(pixel_size="disc")["measure_note"]


def test_a_region_that_is_mostly_out_of_view_has_no_values(segmenter):
    values = Drawing(disc=-0.48, fovea=-0.2).spokes("veins", [9] * 8).measured(segmenter).values(regions=True)
    assert "the zone_c region is mostly out of view" in values["measure_note"]
    assert ("vessel_density_zone_c" in values, "vessel_density_macula" in values) == (False, True)


@pytest.mark.parametrize("dots", [0, 1])
def test_a_mask_without_vessels_has_only_a_density(dots, segmenter, rgb):
    mask = np.zeros(rgb.shape[:2], bool)
    mask[400, 400] = dots
    result = segmenter.measure(rgb, mask=mask)
    assert msgspec.structs.astuple(result.measurements) == (pytest.approx(0, abs=1e-5), None, None, None)
    assert "too few vessels" in result.values(regions=True)["measure_note"]
    assert result.anatomy.segments == []


def test_a_drawn_vessel_that_the_photo_does_not_show_has_no_width(segmenter):
    drawing = Drawing().spokes("veins", [9] * 6)
    photo = Drawing().measured(segmenter, noise=0).canvas.photo.rgb
    values = segmenter.measure(photo, **drawing.parts()[1]).values()
    assert ("width_px" in values, "the photo shows no width" in values["measure_note"]) == (False, True)


@pytest.mark.parametrize(("change", "scale"), [(np.fliplr, 1), (lambda rgb: cv2.resize(rgb, None, fx=2, fy=2), 2)])
def test_one_eye_measures_the_same_mirrored_or_enlarged(change, scale, rgb, clean, segmenter):
    expected = msgspec.structs.asdict(clean.measurements)
    expected["width_px"] *= scale
    assert msgspec.structs.asdict(segmenter.segment(change(rgb)).measurements) == pytest.approx(expected, rel=0.05)


def test_all_vessels_measure_the_same_with_and_without_anatomy(rgb, clean, segmenter):
    assert segmenter.segment(rgb, anatomy=True).measurements == clean.measurements


def test_the_width_is_that_of_the_main_vessels_however_many_thin_ones_are_found(segmenter):
    drawing = Drawing()
    for row in np.linspace(-0.3, 0.3, 10):
        drawing.line("veins", row * 0.6j - 0.35, row * 1j + 0.35, 10 if len(drawing.lines) % 2 else 4)
    assert drawing.measured(segmenter).measurements.width_px == pytest.approx(10, rel=0.02)


def test_the_saved_segments_and_the_overlay_mark_the_vessels_of_each_calibre(photos):
    defnet("segment", photos / "a.jpg", "--measure", "--save", "segments,overlay")
    row = rows()["a.jpg"]
    with Path("defnet-out", row["segments"]).open(newline="") as file:
        segments = list(csv.DictReader(file))
    red, green, blue = np.moveaxis(np.asarray(Image.open(Path("defnet-out", row["overlay"])), int), -1, 0)
    is_marked = cv2.dilate(np.uint8((np.minimum(red, green) > blue + 110) & (green > 190)), np.ones((7, 7), np.uint8))
    disc, radius = complex(float(row["disc_x"]), float(row["disc_y"])), float(row["disc_diameter"]) / 2
    for kind in ("artery", "vein"):
        own = [each for each in segments if each["class"] == kind]
        assert len({each["vessel"] for each in own if each["in_calibre"]}) >= int(row[f"{kind}_count"])
        assert 2 <= len({each["vessel"] for each in own if each["in_temporal_calibre"]}) <= 6
    in_zone = [
        (bool(each["in_calibre"] or each["in_temporal_calibre"]), bool(is_marked[int(end.imag), int(end.real)]))
        for each in segments
        if 2.1 < abs((end := complex(float(each["end_x"]), float(each["end_y"]))) - disc) / radius < 2.9
    ]
    assert (True, True) in in_zone
    assert (True, False) not in in_zone


@pytest.mark.parametrize("radii", [1.05, 1.15, 1.25, 3])
def test_two_daughters_whose_trunk_is_short_or_lost_are_no_hairpin(radii, segmenter):
    drawing = Drawing()
    fork = drawing.around_disc(radii, -40)
    if radii < 2:
        drawing.line("veins", drawing.disc, fork, 12)
    for degrees in (-10, -70):
        drawing.line("veins", fork, fork + towards(0.2, degrees), 9)
    assert drawing.measured(segmenter).anatomy.measurements.veins.tortuosity < 1.01


def test_two_vessels_that_join_at_their_tips_are_not_one_tortuous_vessel(segmenter):
    drawing = polyline(Drawing(), "veins", [0.1 - 0.05j, 0.3 - 0.02j, 0.31, 0.3 + 0.02j, 0.1 + 0.08j], 6)
    drawing.line("veins", 0.2j - 0.2, 0.2j + 0.2, 9)
    assert drawing.measured(segmenter).measurements.tortuosity < 1.01


def test_a_few_classified_vessels_do_not_stand_for_their_class(segmenter):
    drawing = Drawing().spokes("undecided", [9] * 8).spokes("veins", [9], turn=30)
    values = drawing.measured(segmenter).values(regions=True)
    assert not [name for name in values if name.startswith("vein_")]
    assert ("width_px" in values, "most vessels have no class" in values["measure_note"]) == (True, True)


def test_a_magnified_vessel_whose_mask_parts_along_its_reflex_is_one(segmenter, monkeypatch):
    monkeypatch.setattr("drawing.DISC_RADIUS", 0.13)
    drawing = Drawing(disc=0, fovea=None)
    drawing.line("veins", 0.16, 0.42, 24)
    given = drawing.parts()[1]
    given["veins"][518:522] = given["mask"][518:522] = False
    (segment,) = segmenter.measure(drawing.measured(segmenter).canvas.photo.rgb, **given).anatomy.segments
    assert segment.width_px == pytest.approx(24, rel=0.05)
