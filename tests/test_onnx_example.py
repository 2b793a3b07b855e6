"""examples/onnx_client.py, which imports nothing of ours, gives our masks."""

import subprocess
import sys

import pytest
from support import PHOTO, ROOT, read_mask, without

from defnet_deploy.evaluation.metrics import dice


def agreement(photo, segmenter, *box):
    ours = segmenter.segment(photo)
    x, y, radius = ours.canvas.retina.circle
    script = f"{without('defnet_deploy')}; import runpy; runpy.run_path({str(ROOT / 'examples' / 'onnx_client.py')!r})"
    circle = (f"{value:.1f}" for value in (x, y, 2 * radius))
    subprocess.run(
        [
            sys.executable,
            "-c",
            script,
            segmenter.model.folder / "model.onnx",
            photo,
            *circle,
            *map(str, box),
            "mask.png",
        ],
        check=True,
    )
    return dice(read_mask("mask.png"), ours.mask)


@pytest.mark.parametrize("photo", [ROOT / "examples" / "retina.jpg", PHOTO], ids=lambda path: path.name)
def test_on_small_photos(photo, segmenter):
    assert agreement(photo, segmenter) >= 0.99


@pytest.mark.parametrize("name", ["HRF/images/11_h.jpg", "FIVES/Original/2_A.png", "IDRiD/centres/test/IDRiD_001.jpg"])
def test_on_large_and_clipped_photos(name, data, segmenter):
    assert agreement(data / name, segmenter) >= 0.99


def test_on_a_photo_with_straight_borders(data, segmenter):
    photo = data / "RIDB" / "IM000001_1.JPG"
    rows, columns = segmenter.segment(photo).fov.nonzero()
    assert agreement(photo, segmenter, rows.min(), columns.min(), rows.max() + 1, columns.max() + 1) >= 0.99
