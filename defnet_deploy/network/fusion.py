"""Multi-scale fusion (MF): every encoder level contributes to every skip connection.

The paper resizes all levels to the skip's shape, then concatenates, convolves and averages them. Those steps are
linear, so here the averaging comes first and the gate is computed on the deepest level's small grid.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def upsample(x: Tensor, factor: int = 2) -> Tensor:
    return F.interpolate(x, scale_factor=float(factor), mode="bilinear")


def sliding_mean(x: Tensor, reach: int) -> Tensor:
    """Over a square that extends so far to each side, less any part that lies beyond the edge."""
    side = 2 * reach + 1
    for kernel, padding in (((1, side), (0, reach)), ((side, 1), (reach, 0))):
        x = F.avg_pool2d(x, kernel, stride=1, padding=padding, count_include_pad=False)
    return x


class MFBlock(nn.Module):
    """Brings all levels to one level's shape, sums them, and gates the sum by their pooled context."""

    def __init__(self, channels: Sequence[int], level: int) -> None:
        super().__init__()
        self.level = level
        self.projections = nn.ModuleList(nn.Conv2d(width, channels[level], 1) for width in channels)
        self.gate = nn.Conv2d(len(channels) * channels[level], channels[level], 1)

    def forward(self, features: Sequence[Tensor], contexts: Sequence[Tensor]) -> Tensor:
        """`features` holds each level, shrunk to this block's size if it was larger."""
        fused: Tensor = self.projections[-1](features[-1])
        for level in reversed(range(len(features) - 1)):
            if level >= self.level:
                fused = upsample(fused)
            fused = self.projections[level](features[level]) + fused

        pooled = [project(context) for project, context in zip(self.projections, contexts, strict=True)]
        gate = torch.sigmoid(self.gate(torch.cat(pooled, dim=1)))
        if not self.training:
            gate = upsample(gate, 2 ** (len(features) - 1 - self.level))
        return fused * gate


class Fusion(nn.Module):
    """One MF block per skip connection."""

    def __init__(self, channels: Sequence[int], window: int) -> None:
        """`window` counts positions of the deepest level."""
        super().__init__()
        self.reach = window // 2
        self.blocks = nn.ModuleList(MFBlock(channels, level) for level in range(len(channels) - 1))

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        views = [list(features)]
        for level in range(1, len(features)):
            views.append([F.avg_pool2d(x, 2) for x in views[-1][:level]] + list(features[level:]))
        contexts = [self.context(x) for x in views.pop()]
        return [block(view, contexts) for block, view in zip(self.blocks, views, strict=True)]

    def context(self, x: Tensor) -> Tensor:
        if self.training:
            return x.mean(dim=(2, 3), keepdim=True)
        # A patch-sized sliding window keeps the training statistics on tiles of any size (TLC, Chu et al., 2022).
        # It runs in FP32, since a runtime may accumulate FP16 sums in FP16.
        return sliding_mean(x.to(torch.promote_types(x.dtype, torch.float32)), self.reach).to(x.dtype)
