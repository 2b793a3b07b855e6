"""Every class of a label is a vessel, and no fringe is."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image
from support import LABEL, encode, read_mask

from defnet_deploy.evaluation.metrics import dice
from defnet_deploy.imaging.markings import read_marking

VESSELS = read_mask(LABEL)
CLASSES = (VESSELS * (1 + np.indices(VESSELS.shape)[1] // 40 % 2)).astype(np.uint8)
WHITE = VESSELS * np.uint8(255)


def coloured(*colours):
    return np.array([(0, 0, 0), *colours], np.uint8)[CLASSES]


def smoothed(pixels):
    return cv2.GaussianBlur(pixels, (0, 0), 0.7)


def palette():
    picture = Image.fromarray(CLASSES).convert("P")
    picture.putpalette([0, 0, 0, 128, 0, 0, 0, 0, 128])
    return picture


EXACT = {
    "0, 1 and 2": CLASSES,
    "16-bit 0, 1 and 2": CLASSES.astype(np.uint16),
    "1 and 255": coloured((1, 1, 1), (255, 255, 255)),
    "3 and 253": np.where(VESSELS, 253, 3).astype(np.uint8),
    "red and blue": coloured((255, 0, 0), (0, 0, 255)),
    "palette": palette(),
    "1 and 1000": np.uint16([0, 1, 1000])[CLASSES],
    "numbered pieces": (VESSELS * (1 + np.indices(VESSELS.shape)[0] // 20)).astype(np.uint8),
    "a colour map": np.uint8([(0, 0, 128), (120, 255, 120), (128, 0, 0)])[CLASSES],
    "black and faint on transparency": np.uint8([(0, 0, 0, 0), (0, 0, 0, 255), (0, 0, 255, 110)])[CLASSES],
}
FRINGED = {
    "smoothed": lambda: encode(smoothed(WHITE), "PNG"),
    "smoothed classes": lambda: encode(smoothed(coloured((128, 0, 0), (0, 0, 255))), "PNG"),
    "smoothed alpha": lambda: encode(np.dstack([np.full_like(WHITE, 255)] * 3 + [smoothed(WHITE)]), "PNG"),
    **{f"JPEG {quality}": lambda quality=quality: encode(WHITE, "JPEG", quality=quality) for quality in (60, 95, 100)},
    "JPEG saved as PNG": lambda: encode(Image.open(io.BytesIO(encode(WHITE, "JPEG", quality=95))), "PNG"),
    "smoothed to 16 levels": lambda: encode(smoothed(WHITE) // 16 * 17, "GIF"),
    "dim and bright JPEG": lambda: encode(WHITE // np.uint8(np.where(np.arange(999) < 500, 1, 6)), "JPEG", quality=95),
    "red and blue JPEG": lambda: encode(coloured((255, 0, 0), (0, 0, 255)), "JPEG", quality=90),
}


@pytest.mark.parametrize("name", EXACT)
def test_every_class_counts(name):
    assert np.array_equal(read_marking(encode(EXACT[name], "PNG")), VESSELS)


@pytest.mark.parametrize("name", FRINGED)
def test_a_fringe_does_not(name):
    found = read_marking(FRINGED[name]())
    assert dice(found, VESSELS) > 0.96
    assert found.sum() == pytest.approx(VESSELS.sum(), rel=0.03)


def test_a_halved_label_keeps_its_area():
    halved = np.asarray(Image.fromarray(WHITE[:, :-1]).reduce(2))
    assert dice(read_marking(encode(halved, "PNG")), halved > 127) > 0.98
