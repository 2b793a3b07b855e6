"""Central calibres, on drawn trees whose widths are known."""

import math

import cv2
import numpy as np
import pytest

from defnet_deploy.analysis.calibres import Zone, central_calibre, widths_by_circle
from defnet_deploy.analysis.classes import measure_classes
from defnet_deploy.analysis.measurements import Tree
from defnet_deploy.imaging.outline.retina import Box, Retina
from defnet_deploy.imaging.outline.rim import Circle

SIDE, RADIUS = 900, 100
RETINA = Retina(Circle(SIDE / 2, SIDE / 2, SIDE / 2), Box(0, 0, SIDE, SIDE), has_rim=True)
DISC = Circle(SIDE / 2, SIDE / 2, RADIUS)
PLACES = np.add.outer(1j * np.arange(SIDE), np.arange(SIDE)) + (0.5 - SIDE / 2) * (1 + 1j)


def at(radii, degrees):
    return radii * RADIUS * np.exp(1j * math.radians(degrees))


def line(start, end, width):
    along = ((PLACES - start) / (end - start)).real.clip(0, 1)
    return abs(PLACES - start - along * (end - start)) < width / 2


def spokes(widths, turn=7, bend=0):
    angles = turn + np.linspace(0, 360, len(widths), endpoint=False)
    return np.any(
        [line(at(1.2, angle), at(4, angle + bend), width) for angle, width in zip(angles, widths, strict=True)], axis=0
    )


def classes_of(arteries, veins, disc=DISC):
    return measure_classes(Tree(arteries | veins, RETINA), arteries, veins, disc)


def widths_of(mask, disc=DISC, retina=RETINA):
    """On the outermost circle, the widest first."""
    zone = Zone(disc, retina)
    return sorted(widths_by_circle(zone, zone.unroll(mask))[-1], reverse=True)


def test_knudtsons_formula_by_hand():
    first = [0.88 * math.hypot(*pair) for pair in ((100, 50), (90, 60), (80, 70))]
    expected = 0.88 * math.hypot(0.88 * math.hypot(first[0], first[2]), first[1])
    assert central_calibre([70, 100, 20, 50, 90, 60, 80], 0.88) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_a_tree_of_slanted_vessels_that_cross(seed):
    random = np.random.default_rng(seed)
    arteries, veins = random.uniform(7, 16, 7), random.uniform(9, 21, 6)
    masks = spokes(arteries, random.uniform(0, 360), bend=30), spokes(veins, random.uniform(0, 360), bend=-20)
    found = classes_of(*masks)
    crae, crve = central_calibre(arteries, 0.88), central_calibre(veins, 0.95)
    assert (found.crae_px, found.crve_px, found.avr) == pytest.approx((crae, crve, crae / crve), rel=0.02)
    assert found.arteries.vessel_density == pytest.approx(masks[0].sum() / (np.pi * SIDE**2 / 4), rel=0.01)
    assert found.veins.tortuosity == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("radii", "expected"), [(1.5, [14, 12]), (2.5, [18]), (3.3, [18])])
def test_the_trunk_counts_unless_it_has_branched_before_the_zone(radii, expected):
    fork = at(radii, 40)
    tree = line(at(1, 40), fork, 18) | line(fork, fork + at(2.5, 15), 14) | line(fork, fork + at(2.5, 70), 12)
    assert widths_of(tree) == pytest.approx(expected, rel=0.04)


@pytest.mark.parametrize("degrees", [0, 33])
def test_a_vessel_counts_once_despite_a_twig_a_gap_and_the_seam(degrees):
    vessel = line(at(1, degrees), at(4, degrees), 16) | line(at(2.35, degrees), at(3.5, degrees + 25), 5)
    assert widths_of(vessel & (abs(abs(PLACES) - 2.2 * RADIUS) > 4)) == pytest.approx([16], rel=0.03)


def test_a_squeezed_photo_measures_as_if_round():
    mask = cv2.resize(spokes([16] * 6).view(np.uint8), (SIDE, 600), interpolation=cv2.INTER_NEAREST_EXACT) > 0
    oval = Retina(Circle(450, 300, 450), Box(0, 0, 600, SIDE), has_rim=True, squeeze=(1, 2 / 3))
    assert widths_of(mask, Circle(450, 300, RADIUS), oval) == pytest.approx([16] * 6, rel=0.03)


def test_what_cannot_be_told_is_empty_with_its_reason():
    few, many = spokes([12] * 3), spokes([12] * 6)
    found = classes_of(few, many)
    assert (found.crae_px, found.avr, found.note) == (None, None, "fewer than 4 arteries in zone B")
    assert found.crve_px
    found = measure_classes(Tree(many | spokes([22] * 2, turn=37), RETINA), many, many, DISC)
    assert (found.avr, found.note.count("undecided")) == (None, 2)
    found = classes_of(many, many, DISC._replace(x=130))
    assert (found.crae_px, found.crve_px, found.note) == (None, None, "too little of zone B is in view")
