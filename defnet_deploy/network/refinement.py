"""A light network that sees an answer, and corrects it. So it can learn that a vessel keeps its class along its length.

This follows stacked hourglasses (Newell et al., 2016) and RRWNet (Morano et al., 2024).
"""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from defnet_deploy.network.blocks import ConvUnit, PlainBlock
from defnet_deploy.network.fusion import upsample


class Refinement(nn.Module):
    """Its finest level, where most of a network's work lies, has a single convolution."""

    def __init__(self, channels: Sequence[int], logits: int) -> None:
        super().__init__()
        self.feedback = nn.Conv2d(logits, channels[0], 1)
        self.down = nn.ModuleList(PlainBlock(above, width, 2) for above, width in pairwise(channels))
        self.narrowings = nn.ModuleList(nn.Conv2d(below, width, 1) for width, below in pairwise(channels))
        self.up = nn.ModuleList(ConvUnit(width, width) for width in channels[:-1])
        self.head = nn.Conv2d(channels[0], logits, 1)

    def forward(self, features: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Takes and gives the finest level's features, and the logits in cells."""
        levels = [features + self.feedback(logits.sigmoid())]
        for block in self.down:
            levels.append(block(F.max_pool2d(levels[-1], 2)))
        x = levels.pop()
        for level in reversed(range(len(levels))):
            x = levels[level] + self.up[level](levels[level] + upsample(self.narrowings[level](x)))
        return x, logits + self.head(x)
