import cv2
import numpy as np
import pytest
import skimage.data

from defnet_deploy import PhotoError
from defnet_deploy.analysis.quality import assess


def test_a_clear_photo_is_good(clean):
    assert (clean.quality.grade, clean.quality.reason) == ("good", "")
    assert 0.5 < clean.quality.score <= 1


def test_photos_with_lesions_are_good(data, segmenter):
    assert [segmenter.segment(path).quality.grade for path in data.glob("unlabelled/*")] == ["good"] * 5


@pytest.mark.parametrize(
    ("reason", "degrade"),
    [
        ("too dark", lambda rgb: rgb / 20),
        ("overexposed", lambda rgb: rgb * 5),
        ("blurred", lambda rgb: cv2.GaussianBlur(rgb, (0, 0), 5)),
        ("too few vessels", lambda rgb: np.random.default_rng(0).normal(rgb * 0.04 + (190, 140, 110), 2)),
    ],
)
def test_a_degraded_photo_is_poor_with_its_reason(reason, degrade, rgb, clean, segmenter):
    photo = degrade(rgb.astype(np.float32)).clip(0, 255).astype(np.uint8) * clean.fov[..., None]
    quality = segmenter.segment(photo).quality
    assert (quality.grade, quality.reason) == ("poor", reason)
    assert quality.score < 0.5


def test_rows_left_at_zero_are_noticed(rgb, segmenter):
    assert segmenter.segment(np.pad(rgb[250:], ((250, 0), (0, 0), (0, 0)))).quality.reason == "cut off"


def test_an_impossible_mask_is_never_good(clean):
    """Fine stripes have a plausible width and plenty of length."""
    stripes = np.float32(np.indices(clean.canvas.shape)[0] % 8 < 5) * clean.canvas.inside
    assert assess(clean.canvas, stripes, 0.5).reason == "too many vessels"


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
