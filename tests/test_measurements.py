"""Against shapes with known answers."""

import math

import cv2
import msgspec
import numpy as np
import pytest

from defnet_deploy.analysis.measurements import Tree
from defnet_deploy.imaging.outline.retina import Box, Retina
from defnet_deploy.imaging.outline.rim import Circle

SIDE = 1024
ROWS, COLUMNS = np.mgrid[:SIDE, :SIDE] - SIDE / 2 + 0.25


class WholeFrame(Retina):
    def inside(self, shape):
        return np.ones(shape, bool)


def measured(mask):
    return Tree(mask, WholeFrame(Circle(SIDE / 2, SIDE / 2, SIDE / 2), Box(0, 0, SIDE, SIDE), has_rim=True)).measure()


@pytest.mark.parametrize("degrees", [0, 10, 22.5, 45, 60, 90])
@pytest.mark.parametrize("width", [4, 9])
def test_a_straight_line(degrees, width):
    turned = (COLUMNS + 1j * ROWS) * np.exp(1j * math.radians(degrees))
    result = measured((abs(turned.real) < 450) & (abs(turned.imag) < width / 2))
    assert result.vessel_density == pytest.approx(900 * width / SIDE**2, rel=0.12)
    assert result.width_px == pytest.approx(result.vessel_density * SIDE**2 / 900, rel=0.03)
    assert result.tortuosity == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("degrees", [60, 120, 180])
def test_an_arc(degrees):
    angle, points = math.radians(degrees), COLUMNS + 1j * ROWS
    result = measured((abs(abs(points) - 300) < 3) & (abs(np.angle(points)) < angle / 2))
    assert result.tortuosity == pytest.approx(angle / 2 / math.sin(angle / 2), rel=0.015)
    assert result.width_px == pytest.approx(6, rel=0.03)


def test_a_cross_is_four_straight_segments():
    result = measured((abs(ROWS) < 3) | (abs(COLUMNS) < 3))
    assert result.tortuosity == pytest.approx(1, abs=0.005)
    assert result.width_px == pytest.approx(6, rel=0.02)


@pytest.mark.parametrize(
    ("mask", "dimension"),
    [
        (abs(ROWS) < 0.5, 1),
        (np.bitwise_and(*np.indices((SIDE, SIDE))) == 0, math.log2(3)),
        ((abs(ROWS) < 128) & (abs(COLUMNS) < 128), 2),
    ],
    ids=["line", "Sierpinski triangle", "square"],
)
def test_fractal_dimension(mask, dimension):
    assert measured(mask).fractal_dimension == pytest.approx(dimension, abs=0.01)


def test_an_empty_mask_has_only_a_density():
    assert msgspec.structs.astuple(measured(np.zeros((SIDE, SIDE), bool))) == (0, None, None, None)


@pytest.mark.parametrize(("change", "scale"), [(np.fliplr, 1), (lambda rgb: cv2.resize(rgb, None, fx=2, fy=2), 2)])
def test_one_eye_measures_the_same_mirrored_or_enlarged(change, scale, rgb, clean, segmenter):
    expected = msgspec.structs.asdict(clean.measurements)
    expected["width_px"] *= scale
    assert msgspec.structs.asdict(segmenter.segment(change(rgb)).measurements) == pytest.approx(expected, rel=0.05)


def test_the_width_is_that_of_the_main_vessels_however_many_thin_ones_are_found():
    main, thin = (abs(ROWS % 256 - 128) < 5) & (abs(COLUMNS) < 450), abs(ROWS % 256 - 30) < 1.5
    assert measured(main | thin).width_px == measured(main).width_px == pytest.approx(10, rel=0.02)
