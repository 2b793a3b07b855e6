"""The grade's network. It estimates, place by place, how wrong a vessel mask is and why."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from defnet_deploy.grading.features import ABSOLUTE, COLOURS, INSIDE, MASK, OUTLINE, RESOLUTION, SIGNED
from defnet_deploy.grading.reasons import DAMAGE, PICTURES
from defnet_deploy.network.blocks import ConvUnit, PlainBlock
from defnet_deploy.network.fusion import upsample

_LOCAL, _REGIONAL = 39, 22  # planes


class Logits(NamedTuple):
    """The first fields of `grading.estimates.Estimates`, before they are brought into their ranges."""

    lost: Tensor
    gained: Tensor
    trunks: Tensor
    hidden: Tensor
    widening: Tensor
    damage: Tensor
    picture: Tensor


class Grader(nn.Module):
    """Maps features (N, planes, 56, 56) to maps of five errors and of their causes, and to the kind of picture."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.local = nn.Sequential(nn.Conv2d(_LOCAL, width, 3, 2, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU())
        self.regional = _pointwise(2 * _REGIONAL, width)
        self.near = PlainBlock(width, width, 1)
        self.far = PlainBlock(width, width, 3)
        self.whole = nn.Sequential(_pointwise(2 * width + _REGIONAL, 2 * width), _pointwise(2 * width, width))
        self.merged = nn.Sequential(ConvUnit(width, width), _pointwise(width, width))
        self.maps = nn.Conv2d(width, 5 + len(DAMAGE), 1)
        self.picture = nn.Conv2d(width, len(PICTURES), 1)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        lost, gained, trunks, hidden, widening, damage, picture = self.logits(features)
        errors = torch.stack([lost.exp(), gained.exp(), trunks.exp(), hidden.sigmoid(), widening], dim=1)
        return errors, damage.softmax(dim=1), picture.softmax(dim=1)

    def logits(self, features: Tensor) -> Logits:
        inside, mask, colours = features[:, INSIDE] / 255, features[:, MASK] / 255, features[:, COLOURS]
        light = colours[:, 1:2] + 8
        detail = torch.cat([features[:, SIGNED], features[:, ABSOLUTE]], dim=1) / light
        others = [(colours + 8).log() - 4, features[:, OUTLINE] / 32, inside, features[:, RESOLUTION] / 128]
        local = torch.cat([torch.tanh(6 * detail), mask, light.log() - 4, *others], dim=1)

        # Blur is a ratio of sums over many vessels, which logarithms turn into a difference.
        density = mask.mean(dim=1, keepdim=True)
        parts = [detail, density, features[:, OUTLINE] / 255, colours / 255, inside]
        amounts = F.avg_pool2d(torch.cat(parts, dim=1), 2)
        around = F.avg_pool2d(amounts, 5, stride=1, padding=2)
        x = self.local(local) + self.regional(_logarithm(torch.cat([amounts, around], dim=1)))

        x = x + self.near(x)
        far = self.far(F.max_pool2d(x, 2))
        means = [each.mean(dim=(2, 3), keepdim=True) for each in (x, far, amounts)]
        whole = self.whole(torch.cat([*means[:2], _logarithm(means[2])], dim=1))
        maps = self.maps(self.merged(x + upsample(far) + whole))
        # An untrained network starts near the usual errors.
        lost, gained, trunks, hidden = (maps[:, :4] - 2.5).unbind(dim=1)
        return Logits(lost, gained, trunks, hidden, maps[:, 4] / 10, maps[:, 5:], self.picture(whole).flatten(1))


def _pointwise(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


def _logarithm(amounts: Tensor) -> Tensor:
    return (amounts.relu() + 1e-3).log() + 3
