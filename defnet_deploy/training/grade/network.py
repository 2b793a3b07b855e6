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
    lost_trunks: Tensor
    false_trunks: Tensor
    hidden: Tensor
    widening: Tensor
    damage: Tensor
    picture: Tensor
    error: Tensor
    unclear: Tensor


class Grader(nn.Module):
    """Maps features (N, planes, 56, 56) to maps of six errors and of their causes, and to verdicts on the whole."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.local = nn.Sequential(nn.Conv2d(_LOCAL, width, 3, 2, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU())
        self.regional = _pointwise(2 * _REGIONAL, width)
        self.near = PlainBlock(width, width, 1)
        self.far = PlainBlock(width, width, 3)
        self.whole = nn.Sequential(_pointwise(2 * width + _REGIONAL, 2 * width), _pointwise(2 * width, width))
        self.merged = nn.Sequential(ConvUnit(width, width), _pointwise(width, width))
        self.maps = nn.Conv2d(width, 6 + len(DAMAGE), 1)
        self.picture = nn.Conv2d(width, len(PICTURES), 1)
        self.verdicts = nn.Sequential(_pointwise(2 * width + 4, width), nn.Conv2d(width, 2, 1))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        *shares, hidden, widening, damage, picture, error, unclear = self.logits(features)
        errors = torch.stack([*map(torch.exp, shares), hidden.sigmoid(), widening], dim=1)
        verdicts = torch.stack([error.exp(), unclear.sigmoid()], dim=1)
        return errors, damage.softmax(dim=1), picture.softmax(dim=1), verdicts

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
        x = self.merged(x + upsample(far) + whole)
        maps = self.maps(x).float()
        # An untrained network starts near the usual errors.
        shares, widening = maps[:, :5] - 2.5, maps[:, 5] / 10

        retina, lost, gained = amounts[:, -1], shares[:, 0].exp(), shares[:, 1].exp()
        findings = torch.stack([lost, gained, (lost - gained).abs(), widening.abs()], dim=1).detach()
        in_all, found = (_mean_over(retina[:, None], each) for each in (x, findings))
        verdicts = self.verdicts(torch.cat([in_all, whole, _logarithm(found)], dim=1)).flatten(1).float() - 2.5
        picture = self.picture(whole).flatten(1).float()
        return Logits._make([*shares.unbind(dim=1), widening, maps[:, 6:], picture, *verdicts.unbind(dim=1)])


def _mean_over(retina: Tensor, planes: Tensor) -> Tensor:
    return (planes * retina).mean(dim=(2, 3), keepdim=True) / (retina.mean(dim=(2, 3), keepdim=True) + 1e-3)


def _pointwise(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


def _logarithm(amounts: Tensor) -> Tensor:
    return (amounts.relu() + 1e-3).log() + 3
