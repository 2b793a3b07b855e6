"""Discs that are hard to outline come out right, or are left empty with the true reason."""

import cv2
import numpy as np
import pytest

from defnet_deploy.analysis import landmarks
from defnet_deploy.analysis.drawings import Drawings
from defnet_deploy.imaging.canvases.colour_canvas import ColourCanvas
from defnet_deploy.model.kinds import LANDMARKS

SMEAR = (17, 13)  # pixels


@pytest.fixture(scope="module")
def plain(segmenter, rgb):
    return segmenter.segment(rgb, anatomy=True).anatomy


@pytest.fixture(scope="module")
def places(plain, rgb):
    """As x + iy from the disc's centre, in its radii. The fovea lies to the right."""
    (x, y, radius), (rows, columns) = plain.landmarks.disc, np.indices(rgb.shape[:2])
    return (columns - x + 1j * (rows - y)) / radius


def feathered(part, sigma=2):
    return cv2.GaussianBlur(np.float32(part), (0, 0), sigma)[..., None]


def recoloured(rgb, part, colour):
    """The part keeps its detail, and takes that colour on average."""
    return rgb * (1 + feathered(part) * (colour / rgb[part].mean(axis=0) - 1))


def atrophy_below(rgb, places, disc):
    oval = np.hypot((places.real - 0.4) / 1.2, (places.imag - 0.6) / 1.4) < 1
    return recoloured(rgb, oval & ~disc, (250, 190, 135))


def halo_of_atrophy(rgb, places, disc):
    scalloped = np.abs(places - 0.2) < 1.5 + 0.1 * np.sin(5 * np.angle(places))
    return recoloured(rgb, scalloped & ~disc, (245, 165, 120))


def reddish_disc_with_a_pale_cup(rgb, places, disc):
    return recoloured(rgb, disc & (np.abs(places - 0.1) > 0.5), (235, 110, 75))


def narrow_field(rgb, places, _):
    return rgb * (np.abs(places - 1.5) < 3.6)[..., None]


def disc_at_the_rim(rgb, places, _):
    return rgb * (np.abs(places - 4.8) < 5.6)[..., None]


def shadow_from_the_side(rgb, places, _):
    return rgb * np.interp(places.real + 0.3 * places.imag, (2, 4.5), (1, 0.15))[..., None]


def smeared_disc(rgb, places, _):
    return rgb + feathered(np.abs(places.real) < 3, 12) * (cv2.blur(np.float32(rgb), SMEAR) - rgb) * (rgb > 0)


def seen(segmenter, pixels):
    return segmenter.segment(np.uint8(pixels.clip(0, 255)), anatomy=True).anatomy.landmarks


@pytest.mark.parametrize(
    "change",
    [
        atrophy_below,
        halo_of_atrophy,
        reddish_disc_with_a_pale_cup,
        narrow_field,
        disc_at_the_rim,
        shadow_from_the_side,
    ],
)
def test_a_hard_disc_keeps_its_place_and_size(change, segmenter, rgb, places, plain):
    x, y, radius = plain.landmarks.disc
    disc = seen(segmenter, change(rgb, places, plain.disc)).disc
    assert disc.radius == pytest.approx(radius, rel=0.07)
    assert (disc.x, disc.y) == pytest.approx((x, y), abs=0.15 * radius)


def test_a_smeared_disc_stays_put_and_grows_by_less_than_the_smear(segmenter, rgb, places, plain):
    x, y, radius = plain.landmarks.disc
    disc = seen(segmenter, smeared_disc(rgb, places, plain.disc)).disc
    assert (disc.x, disc.y) == pytest.approx((x, y), abs=0.15 * radius)
    assert disc.radius == pytest.approx(radius, abs=np.mean(SMEAR) / 2)


@pytest.mark.parametrize(("gap", "reason"), [(0.2, landmarks.DISC_CUT), (2, landmarks.NO_DISC)])
def test_a_disc_beyond_the_rim_is_empty_with_the_true_reason(gap, reason, segmenter, rgb, places):
    found = seen(segmenter, rgb * (np.abs(places - 5 - gap) < 5)[..., None])
    assert (found.disc, found.note.split("; ")[0]) == (None, reason)


@pytest.mark.parametrize(
    ("spots", "reason"),
    [
        ([(80, 20, 0.02)], landmarks.NO_DISC),
        ([(80, 20, 0.5)], landmarks.DISC_FAINT),
        ([(80, 20, 0.7)], landmarks.DISC_FAINT),
        ([(80, 20, 1), (200, 18, 1)], landmarks.DISC_RIVALLED),
        ([(80, 6, 1)], landmarks.DISC_MISSIZED),
        ([(-5, 25, 1)], landmarks.DISC_CUT),
    ],
)
def test_each_doubt_of_the_network_has_its_own_reason(spots, reason, clean):
    canvas = ColourCanvas.of(clean.canvas, clean.coverage, LANDMARKS, 288)
    disc, fovea = np.zeros((2, *canvas.shape), np.float32)
    for x, radius, probability in spots:
        cv2.circle(disc, (x, 144), radius, probability, cv2.FILLED)
    found = landmarks.find_landmarks(canvas, disc * canvas.inside, fovea)
    assert (found.disc, found.why_no_disc) == (None, reason)


@pytest.mark.parametrize(("side", "reason"), [(0, landmarks.NO_DISC), (60, landmarks.DRAWING_UNFIT)])
def test_only_an_empty_drawing_says_that_no_disc_is_in_view(side, reason, segmenter, clean):
    corner = np.zeros_like(clean.mask)
    corner[:side, :side] = True
    found = segmenter.pipeline.with_anatomy(clean, Drawings(disc=corner)).anatomy.landmarks
    assert (found.disc, found.note) == (None, reason)
