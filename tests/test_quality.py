import cv2
import numpy as np
import pytest
import skimage.data

from defnet_deploy import PhotoError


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
