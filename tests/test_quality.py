import io
from dataclasses import replace

import cv2
import numpy as np
import pytest
import skimage.data
from PIL import Image
from support import ROOT, doubled, encode, with_lashes

from defnet_deploy import PhotoError, Segmenter
from defnet_deploy.model.folder import SAMPLE_PHOTO


def test_a_clear_photo_is_good(clean):
    assert (clean.quality.grade, clean.quality.reason) == ("good", "")
    assert clean.quality.score > 0.9


def test_photos_with_lesions_are_good(data, segmenter):
    assert [segmenter.segment(path).quality.grade for path in data.glob("unlabelled/*")] == ["good"] * 5


@pytest.mark.parametrize(
    ("reason", "degrade"),
    [
        ("too dark", lambda rgb: rgb / 20),
        ("overexposed", lambda rgb: rgb * 5),
        ("blurred", lambda rgb: cv2.GaussianBlur(rgb, (0, 0), 5)),
        ("compressed", lambda rgb: np.asarray(Image.open(io.BytesIO(encode(np.uint8(rgb), "JPEG", quality=20))))),
        ("hazy", lambda rgb: np.random.default_rng(0).normal(rgb * 0.04 + (190, 140, 110), 2)),
    ],
)
def test_a_degraded_photo_is_poor_with_its_reason(reason, degrade, rgb, clean, segmenter):
    photo = degrade(rgb.astype(np.float32)).clip(0, 255).astype(np.uint8) * clean.fov[..., None]
    quality = segmenter.segment(photo).quality
    assert (quality.grade, quality.reason) == ("poor", reason)
    assert quality.score < 0.5


def shaded(rgb, share):
    return rgb * np.clip((np.linspace(0, 1, len(rgb)) - share) * 8, 0.05, 1)[:, None, None]


def glaring(rgb, radius):
    rows, columns = np.indices(rgb.shape[:2])
    return rgb + 300 * np.exp(-((rows - 300) ** 2 + (columns - 500) ** 2) / radius**2)[..., None]


@pytest.mark.parametrize(
    ("degrade", "steps"),
    [
        (lambda rgb, sigma: cv2.GaussianBlur(rgb, (0, 0), sigma), (0.6, 1.2, 2.5, 4)),
        (lambda rgb, veil: rgb * (1 - veil) + veil * np.float32([190, 140, 110]), (0.3, 0.5, 0.8, 0.92)),
        (lambda rgb, length: cv2.blur(rgb, (1, length)), (3, 7, 13)),
        (lambda rgb, sigma: np.vstack([rgb[:400], cv2.GaussianBlur(rgb, (0, 0), sigma)[400:]]), (1.5, 3)),
        (shaded, (0.1, 0.3, 0.5)),
        (glaring, (60, 140, 260)),
    ],
    ids=["blur", "haze", "shake", "smear", "shadow", "glare"],
)
def test_each_step_lowers_the_score_and_a_good_photo_keeps_its_width(degrade, steps, rgb, clean, segmenter):
    photos = (
        degrade(rgb.astype(np.float32), step).clip(0, 255).astype(np.uint8) * clean.fov[..., None] for step in steps
    )
    results = [clean, *map(segmenter.segment, photos)]
    assert (np.diff([result.quality.score for result in results]) < 0).all()
    assert results[-1].quality.grade == "poor"
    for result in (each for each in results if each.quality.grade == "good"):
        assert result.measurements.width_px == pytest.approx(clean.measurements.width_px, rel=0.1)


def test_the_gradable_share_is_what_a_smudge_leaves(rgb, clean, segmenter):
    hidden = cv2.circle(np.zeros(rgb.shape[:2], np.uint8), (520, 300), 190, 1, cv2.FILLED) > 0
    photo = np.where(hidden[..., None], cv2.GaussianBlur(rgb, (0, 0), 25), rgb)
    quality = segmenter.segment(photo).quality
    assert clean.quality.gradable_share > 0.97
    assert quality.gradable_share == pytest.approx(1 - hidden.sum() / clean.fov.sum(), abs=0.09)
    assert quality.reason == "blurred"


@pytest.mark.parametrize("model", ["bundled", "accurate"])
def test_hrfs_sharpest_photos_are_good_until_they_are_blurred(model, data):
    with Segmenter(model, "cpu") as segmenter:
        assert [segmenter.segment(data / f"HRF/images/{name}.jpg").quality.grade for name in ("11_h", "12_h")] == [
            "good"
        ] * 2
        blurred = cv2.GaussianBlur(np.asarray(Image.open(data / "HRF/images/12_h.jpg")), (0, 0), 9)
        assert segmenter.segment(blurred).quality.reason == "blurred"


def test_a_small_sharp_photo_is_good_and_a_thumbnail_is_not(rgb, segmenter):
    small, thumbnail = (
        segmenter.segment(cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
        for scale in (0.72, 0.25)
    )
    assert (small.quality.grade, thumbnail.quality.grade) == ("good", "poor")


@pytest.mark.parametrize("centre", [(560, 680), (760, 700)], ids=["disc and macula", "macula"])
def test_a_narrow_field_is_good_until_it_is_blurred(centre, segmenter):
    """A 30° camera spreads the same detail over more pixels."""
    whole = np.asarray(Image.open(SAMPLE_PHOTO).resize((1411, 1411)))
    narrow = whole * cv2.circle(np.zeros_like(whole), centre, 440, (1, 1, 1), cv2.FILLED)
    assert segmenter.segment(narrow).quality.reason == ""
    assert segmenter.segment(cv2.GaussianBlur(whole, (0, 0), 6) * (narrow > 0)).quality.reason == "blurred"


def test_a_clear_retina_that_has_lost_vessels_to_disease_is_good(rgb, clean, segmenter):
    """Mottling takes the place of the temporal third's vessels."""
    lost = (np.arange(rgb.shape[1]) > 540) & clean.fov
    bare = cv2.morphologyEx(rgb, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (15, 15)))
    spots = cv2.GaussianBlur((np.random.default_rng(0).random(lost.shape) > 0.995).astype(np.float32), (0, 0), 2.5)
    mottled = (bare * (1 + spots[..., None] * (1, 5, 3))).clip(max=255).astype(np.uint8)
    result = segmenter.segment(np.where(lost[..., None], mottled, rgb))
    assert result.mask[lost].mean() < 0.2 * clean.mask[lost].mean()
    assert result.quality.reason == ""


VEILED = pytest.mark.xfail(strict=True, reason="docs/quality.md states it: bleeding or scars hide half of the vessels")


@pytest.mark.parametrize("name", ["034", *(pytest.param(each, marks=VEILED) for each in ("022", "054"))])
def test_clear_eyes_with_severe_retinopathy_are_good(name, data, segmenter):
    assert segmenter.segment(data / f"IDRiD/centres/train/IDRiD_{name}.jpg").quality.reason == ""


@pytest.mark.parametrize("name", ["026", "111", "341"])
def test_a_real_hazy_photo_is_poor(name, data, segmenter):
    """The network was not fitted to these."""
    assert segmenter.segment(data / f"IDRiD/centres/train/IDRiD_{name}.jpg").quality.reason == "hazy"


def test_a_deep_shadow_is_obscured_though_some_vessels_show_through_it(rgb, segmenter):
    shadow = cv2.GaussianBlur(cv2.circle(np.zeros(rgb.shape[:2]), (560, 330), 190, 1, cv2.FILLED), (0, 0), 15)
    assert (
        segmenter.segment((rgb * (1 - 0.86 * shadow[..., None])).astype(np.uint8)).quality.reason == "partly obscured"
    )


@pytest.mark.parametrize(
    ("reason", "change"),
    [
        ("red and blue swapped", lambda rgb: rgb[..., ::-1]),
        ("mean colour subtracted", lambda rgb: cv2.addWeighted(rgb, 4, cv2.GaussianBlur(rgb, (0, 0), 12), -4, 128)),
    ],
)
def test_a_processed_copy_is_named(reason, change, rgb, clean, segmenter):
    assert segmenter.segment(change(rgb) * clean.fov[..., None]).quality.reason == reason


@pytest.mark.parametrize(
    "change",
    [
        lambda rgb: np.pad(rgb, ((300, 700), (200, 200), (0, 0)), constant_values=255),
        lambda rgb: rgb // 3,
        lambda rgb: cv2.addWeighted(rgb, 2, cv2.GaussianBlur(rgb, (0, 0), 1.2), -1, 0),
        lambda rgb: np.asarray(Image.open(io.BytesIO(encode(rgb, "JPEG", quality=75)))),
        lambda rgb: np.random.default_rng(0).normal(rgb, 2 * (rgb > 0)).clip(0, 255).astype(np.uint8),
    ],
    ids=["on a white page", "dark", "sharpened", "saved again", "grainy"],
)
def test_a_harmless_change_leaves_a_photo_good(change, rgb, segmenter):
    assert segmenter.segment(change(rgb)).quality.reason == ""


@pytest.mark.parametrize("options", [{"precision": "int8"}, {"model": ROOT / "tests" / "stored" / "model-3"}])
def test_other_models_are_graded_alike(options, rgb, clean):
    with Segmenter(**options) as other:
        assert other.segment(rgb).quality.reason == ""
        assert other.segment(cv2.GaussianBlur(rgb, (0, 0), 5) * clean.fov[..., None]).quality.grade == "poor"


def test_a_wide_field_is_named(wide_field, segmenter):
    assert segmenter.segment(wide_field).quality.reason == "wide field"


def with_eyelid(rgb):
    rows, columns = np.indices(rgb.shape[:2])
    below_margin = rows - 190 + ((columns - 420) / 60) ** 2
    skin = (1 + 0.09 * np.sin(below_margin / 3.5))[..., None] * (250, 175, 150)
    return np.where((below_margin < 0)[..., None], skin.clip(max=255).astype(np.uint8), rgb)


@pytest.mark.parametrize(
    ("reason", "spoil"),
    [
        ("lashes or eyelid", lambda rgb: with_lashes(rgb, (430, -500), [(x, 230) for x in range(180, 700, 45)])),
        ("lashes or eyelid", with_eyelid),
        ("double image", lambda rgb: doubled(rgb, -7, 10)),
        ("double image", lambda rgb: doubled(rgb, 3, 30)),
    ],
    ids=["lashes", "eyelid", "near ghost", "far ghost"],
)
def test_lines_that_are_no_vessels_make_a_photo_poor(reason, spoil, rgb, clean, segmenter):
    result = segmenter.segment(spoil(rgb) * clean.fov[..., None])
    found, right = result.measurements, clean.measurements
    assert max(found.vessel_density / right.vessel_density, found.width_px / right.width_px) > 1.09
    assert result.quality.reason == reason


def test_a_red_free_photo_has_no_lashes(rgb, segmenter):
    assert segmenter.segment(rgb[..., 1]).quality.reason == ""


def test_the_grade_is_the_same_with_anatomy(rgb, clean, segmenter):
    assert segmenter.segment(rgb, anatomy=True).quality == clean.quality


def test_a_flat_grey_tail_is_not_good(rgb, segmenter):
    assert segmenter.segment(np.where(np.arange(800)[:, None, None] > 620, np.uint8(128), rgb)).quality.grade == "poor"


def test_rows_left_at_zero_are_noticed(rgb, segmenter):
    assert segmenter.segment(np.pad(rgb[250:], ((250, 0), (0, 0), (0, 0)))).quality.reason == "cut off"


def test_an_impossible_mask_is_never_good(clean):
    """Fine stripes have a plausible width and plenty of length."""
    stripes = np.float32(np.indices(clean.canvas.shape)[0] % 8 < 5) * clean.canvas.inside
    assert replace(clean, vessels=stripes).quality.reason == "too many vessels"


@pytest.mark.parametrize("in_a_circle", [False, True])
def test_the_white_of_an_eye_is_no_retina(in_a_circle, clean, segmenter):
    eye = np.full((*clean.fov.shape, 3), (225, 180, 150), np.uint8)
    cv2.ellipse(eye, (420, 400), (400, 220), 0, 0, 360, (230, 222, 210), cv2.FILLED)
    cv2.circle(eye, (420, 400), 150, (140, 110, 80), cv2.FILLED)
    eye = cv2.GaussianBlur(np.where(clean.mask[..., None], eye - 25, eye), (0, 0), 1.5)
    try:
        grade = segmenter.segment(eye * clean.fov[..., None] if in_a_circle else eye).quality.grade
    except PhotoError:
        grade = "failed"
    assert grade != "good"


@pytest.mark.parametrize("in_a_circle", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        *("astronaut", "brick", "camera", "cell", "chelsea", "clock", "coffee", "coins", "grass", "gravel"),
        *("hubble_deep_field", "immunohistochemistry", "moon", "page", "rocket", "text"),
    ],
)
def test_another_kind_of_picture_is_never_good(name, in_a_circle, clean, segmenter):
    picture = np.atleast_3d(cv2.resize(getattr(skimage.data, name)(), clean.fov.shape[::-1]))
    try:
        grade = segmenter.segment(picture * clean.fov[..., None] if in_a_circle else picture).quality.grade
    except PhotoError:
        grade = "failed"
    assert grade != "good"


def test_thin_lashes_are_told_too(rgb, clean, segmenter):
    photo = with_lashes(rgb, (420, -500), [(x, 230) for x in range(200, 660, 22)], thickness=2)
    assert segmenter.segment(photo * clean.fov[..., None]).quality.reason == "lashes or eyelid"
