"""The calibres' own grade follows what happens to zone B, and little else."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from support import doubled, with_lashes

from defnet_deploy.analysis.drawings import Drawings
from defnet_deploy.imaging.canvases.canvas import canvas_of
from defnet_deploy.model.folder import SAMPLE_PHOTO

CALIBRES = ("crae_px", "crve_px", "temporal_crae_px", "temporal_crve_px")


@pytest.fixture(scope="module")
def photo():
    return np.asarray(Image.open(SAMPLE_PHOTO).resize((1000, 1000), Image.Resampling.LANCZOS))


@pytest.fixture(scope="module")
def untouched(photo, segmenter):
    return segmenter.segment(photo, anatomy=True)


@pytest.fixture(scope="module")
def places(photo, untouched):
    """Each pixel's place is x + iy in disc radii from the disc's centre. The fovea lies to the right."""
    disc, (rows, columns) = untouched.anatomy.landmarks.disc, np.indices(photo.shape[:2])
    return ((columns - disc.x + 1j * (rows - disc.y)) / disc.radius)[..., None]


@pytest.fixture(scope="module")
def measured(untouched, segmenter):
    """The disc and fovea are given, so that a test shows the grade and not whether they are still found."""
    given = {"disc": untouched.anatomy.disc, "fovea": untouched.anatomy.landmarks.fovea}
    return lambda pixels: segmenter.measure(pixels.clip(0, 255).astype(np.uint8) * untouched.fov[..., None], **given)


def blend(photo, other, beyond):
    return photo + (other - photo.astype(float)) * np.clip(0.5 + 2 * beyond, 0, 1)


def assert_same_calibres(result, untouched, tolerance, scale=1):
    values, expected = result.values(), untouched.values()
    assert values["calibre_quality"] == "good"
    assert (shared := [name for name in CALIBRES if name in values and name in expected])
    assert [values[name] / scale for name in shared] == pytest.approx([expected[name] for name in shared], tolerance)


def test_a_clear_photo_has_good_calibres(untouched):
    values = untouched.values()
    assert (values["calibre_quality"], values.get("calibre_reason")) == ("good", None)
    assert "temporal_avr" in values


@pytest.mark.parametrize(
    "spoil",
    [
        lambda photo, places: blend(photo, photo * 0.04, places.real - 4),
        lambda photo, places: blend(photo, cv2.GaussianBlur(photo, (0, 0), 5), places.real - 4),
        lambda photo, _: with_lashes(photo, (650, 1800), [(x, 690) for x in range(450, 900, 32)]),
    ],
    ids=["shadow", "blur", "lashes"],
)
def test_a_fault_away_from_the_zone_costs_only_the_whole_retinas_grade(spoil, photo, places, untouched, segmenter):
    """The outline is kept, since one that moves by a pixel can by itself move a temporal calibre by 3%."""
    pipeline, canvas, anatomy = segmenter.pipeline, untouched.canvas, untouched.anatomy
    spoilt = replace(canvas.photo, rgb=spoil(photo, places).astype(np.uint8))
    found = pipeline.predict(canvas_of(spoilt, canvas.retina, pipeline.preprocessing))
    result = pipeline.with_anatomy(found, Drawings(disc=anatomy.disc, fovea=anatomy.landmarks.fovea))
    assert result.quality.grade == "poor"
    assert_same_calibres(result, untouched, tolerance=0.02)


@pytest.mark.parametrize(
    ("reason", "spoil"),
    [
        ("blurred", lambda photo, places: blend(photo, cv2.GaussianBlur(photo, (0, 0), 5), 3.5 - abs(places))),
        ("too dark", lambda photo, places: blend(photo, photo * 0.05, 1.4 - abs(places - 1 + 2.4j))),
        ("overexposed", lambda photo, places: blend(photo, photo + 220.0, 1.2 - abs(places - 1 - 2.4j))),
        ("lashes or eyelid", lambda photo, _: with_lashes(photo, (100, -600), [(x, 400) for x in range(90, 450, 30)])),
        ("double image", lambda photo, _: doubled(photo, 6, -12)),
    ],
)
def test_a_fault_in_the_zone_is_named(reason, spoil, photo, places, measured):
    values = measured(spoil(photo, places)).values()
    assert (values["calibre_quality"], values["calibre_reason"]) == ("poor", reason)


def test_a_veil_over_the_zone_makes_the_calibres_poor(photo, places, measured):
    veiled = blend(photo, photo * 0.15 + (170, 110, 80), 3.6 - abs(places))
    assert measured(veiled).anatomy.calibre_reason in ("hazy", "blurred")


def test_a_shadow_through_which_the_vessels_show_costs_nothing(photo, places, untouched, measured):
    assert_same_calibres(measured(blend(photo, photo * 0.25, 1.4 - abs(places - 1 + 2.4j))), untouched, tolerance=0.03)


def test_a_small_copy_keeps_its_calibres_until_its_vessels_have_too_few_pixels(photo, untouched, segmenter):
    def shrunk(scale):
        return segmenter.segment(
            cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), anatomy=True
        )

    assert_same_calibres(shrunk(0.7), untouched, tolerance=0.1, scale=0.7)
    assert shrunk(0.35).anatomy.calibre_reason == "too small"


def test_a_wide_field_has_poor_calibres(wide_field, segmenter):
    assert segmenter.segment(wide_field, anatomy=True).anatomy.calibre_reason == "wide field"


def test_without_a_calibre_the_reason_says_what_is_lacking(photo, untouched, segmenter):
    results = {
        "no disc": segmenter.segment(photo[150:850, 330:], anatomy=True),
        "no colour": segmenter.segment(photo[..., 1], anatomy=True),
        "too few vessels": segmenter.measure(
            photo, mask=untouched.mask & (np.arange(1000) > 450), disc=untouched.anatomy.disc
        ),
    }
    assert [result.anatomy.calibre_reason for result in results.values()] == list(results)
    assert not any(name in result.values() for result in results.values() for name in CALIBRES)
