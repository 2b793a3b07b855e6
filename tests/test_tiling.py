import numpy as np
import pytest
from support import ROOT

from defnet_deploy import DefnetError, Segmenter
from defnet_deploy.evaluation.metrics import dice
from defnet_deploy.imaging.canvases.tiling import Tiling, pad, stitch


@pytest.mark.parametrize("seed", range(40))
def test_an_identity_network_returns_any_image(seed):
    random = np.random.default_rng(seed)
    image = random.integers(0, 256, (random.integers(1, 4), *random.integers(1, 500, 2)), np.uint8)
    tile = 64 * int(random.integers(1, 6))
    whole = pad(image)
    grid = Tiling.of(tile, int(random.integers(16, tile + 1))).grid(whole)
    np.testing.assert_allclose(stitch(whole, grid, np.float32), whole, atol=1e-3)


@pytest.mark.parametrize("tile", [384, 512])
def test_large_tiles_agree_and_leave_no_seam(tile, rgb, clean):
    with Segmenter(backend="cpu", tile=tile) as tiled:
        result = tiled.segment(rgb)
    assert dice(result.mask, clean.mask) >= 0.995
    difference = np.abs(result.probability - clean.probability)
    assert max(difference.mean(axis=0).max(), difference.mean(axis=1).max()) < 1 / 255


def test_the_papers_patches_agree_with_large_tiles_for_a_model_that_learnt_from_such_patches(rgb):
    model = ROOT / "tests" / "stored" / "model-3"
    with Segmenter(model, "cpu", tile=64, stride=16) as patchwise, Segmenter(model, "cpu") as whole:
        assert dice(patchwise.segment(rgb).mask, whole.segment(rgb).mask) > 0.95


@pytest.mark.parametrize(("tile", "stride"), [(100, None), (0, None), (8192, None), (64, 65), (64, 0)])
def test_impossible_tiles_are_refused(tile, stride):
    with pytest.raises(DefnetError, match="must be"):
        Segmenter(tile=tile, stride=stride)
