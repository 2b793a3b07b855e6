"""--vessels takes other tools' folders as they write them."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import defnet, read_mask, rows

from defnet_deploy.evaluation.metrics import dice


@pytest.fixture
def measure(rgb):
    """Gives the rows of some photos, all alike, with some masks."""

    def run(photos, masks, status=0):
        for folder, pictures in (("photos", dict.fromkeys(photos, rgb)), ("given", masks)):
            Path(folder).mkdir()
            for name, pixels in pictures.items():
                Image.fromarray(pixels).save(Path(folder, name), compress_level=1)
        defnet("segment", "photos", "--vessels", "given", status=status)
        return rows()

    return run


def test_probabilities_may_have_a_background_of_0_to_2(measure, clean):
    noise = np.random.default_rng(0).integers(3, size=clean.mask.shape, dtype=np.uint8)
    soft, hard = np.uint8(255 * clean.probability), clean.mask * np.uint8(255)
    given = {
        "flat.png": np.maximum(soft, clean.fov),
        "noisy.png": np.dstack([np.maximum(soft, noise)] * 3),
        "sure.png": np.maximum(hard, 2 * clean.fov.view(np.uint8)),
        "hard.png": np.maximum(hard, noise),
        "hard inside.png": np.maximum(hard, (1 + noise) % 3 * clean.fov),
        "sparse.png": np.maximum(hard, noise == 1),
        "painted.png": np.where(np.arange(840) < 300, hard, clean.mask),
    }
    for row in measure(given, given).values():
        assert dice(read_mask(Path("defnet-out", row["mask"])), clean.mask) > 0.95, row["image"]


def test_of_a_probability_and_a_binary_mask_the_binary_one_counts(measure, clean):
    measure(["a.png"], {"a_seg.png": np.uint8(100 * clean.probability), "a_bin_seg.png": clean.mask})
    assert np.array_equal(read_mask("defnet-out/masks/a.png.png"), clean.mask)


def test_what_is_not_a_photos_mask_is_refused_with_the_way_on(measure, clean):
    given = {"pat7_visit2.png": clean.mask, "pat8_visit2_seg.png": clean.mask, "pat9.png": clean.mask[20:-20, 40:-40]}
    table = measure(["pat7.png", "pat8.png", "pat9.png"], given, status=1)
    assert "pat7_visit2.png may be another photo's" in table["pat7.png"]["error"]
    assert "pat8_visit2_seg.png may be another photo's" in table["pat8.png"]["error"]
    assert "give its cropped photos" in table["pat9.png"]["error"]
