import msgspec
import pytest
import torch
from support import ROOT
from torch.nn import functional as F

from defnet_deploy.network.contrast import LocalContrast
from defnet_deploy.network.defnet import DEFNet
from defnet_deploy.network.deployed import Deployed
from defnet_deploy.network.fusion import Fusion
from defnet_deploy.settings import read_toml
from defnet_deploy.training.recipe import Recipe

RECIPES = [ROOT / "train" / "paper.toml", *sorted((ROOT / "train" / "ablation").glob("*.toml"))]


@pytest.fixture(params=RECIPES, ids=lambda path: path.stem)
def network(request):
    architecture = read_toml(request.param, Recipe).architecture
    torch.manual_seed(0)
    return DEFNet(msgspec.structs.replace(architecture, channels=(4, 8, 8, 12)))


def test_every_parameter_learns(network):
    logits = network(255 * torch.rand(2, 1, 64, 128))
    assert logits.shape == (2, 1, 64, 128)
    logits.square().mean().backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in network.parameters())


def test_folding_keeps_the_output(network):
    tiles = torch.randint(0, 256, (2, 1, 64, 64), dtype=torch.uint8)
    network(tiles.float())  # moves the running statistics
    folded = Deployed(network, fold=True)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in folded.modules())
    torch.testing.assert_close(folded(tiles), Deployed(network, fold=False)(tiles), atol=1e-5, rtol=0)


@pytest.mark.parametrize("cell", [1, 2, 4])
def test_contrasts_hardly_depend_on_exposure_tint_or_haze(cell, rgb):
    plain = torch.tensor(rgb[256:512, 256:512]).permute(2, 0, 1)[None].float()
    contrasts, green = LocalContrast(cell), slice(*{1: (1, 2), 2: (1, 5), 4: (4, 20)}[cell])
    expected = contrasts(plain)
    assert 0.05 < expected[:, green].abs().mean() < 0.3
    tinted = contrasts(plain * torch.tensor([0.5, 1.6, 2]).view(3, 1, 1))
    assert (tinted - expected).abs().mean() < 0.15 * expected.abs().mean()
    # This veil leaves a third of the plain contrast.
    assert contrasts(plain / 2 + plain.mean(dim=(2, 3), keepdim=True)).std() > 0.55 * expected.std()


def test_the_papers_network_has_its_width():
    architecture = read_toml(RECIPES[0], Recipe).architecture
    assert architecture.channels == (64, 128, 256, 512)
    with torch.device("meta"):
        parameters = sum(parameter.numel() for parameter in DEFNet(architecture).parameters())
    assert parameters == pytest.approx(22.5e6, rel=0.01)


def test_the_gate_is_the_papers_although_it_pools_first():
    fusion = Fusion((3, 5, 7), window=8)
    features = [torch.randn(2, width, side, side) for width, side in ((3, 16), (5, 8), (7, 4))]
    block = fusion.blocks[1]
    first, second, third = (project(x) for project, x in zip(block.projections, features, strict=True))
    maps = [F.avg_pool2d(first, 2), second, F.interpolate(third, scale_factor=2, mode="bilinear")]
    gate = block.gate(torch.cat(maps, dim=1)).mean(dim=(2, 3), keepdim=True).sigmoid()
    torch.testing.assert_close(fusion(features)[1], sum(gate * x for x in maps))
    # A window that spans the tile from every position is the global mean again.
    torch.testing.assert_close(fusion.eval()(features)[1], sum(gate * x for x in maps))


def test_outside_training_distant_pixels_have_no_effect(network):
    tiles = torch.randint(0, 256, (1, 1, 64, 1024), dtype=torch.uint8)
    changed = tiles.clone()
    changed[..., 640:] = 0
    deployed = Deployed(network, fold=False)
    torch.testing.assert_close(deployed(changed)[..., :128], deployed(tiles)[..., :128], atol=1e-6, rtol=0)
