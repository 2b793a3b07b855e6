"""The network as every backend sees it: 8-bit tiles in, probabilities out."""

import copy

import torch
from torch import Tensor, nn

from defnet_deploy.network.blocks import ConvUnit
from defnet_deploy.network.defnet import DEFNet


class Deployed(nn.Module):
    """A frozen copy of a network."""

    def __init__(self, network: DEFNet, *, fold: bool, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).eval()
        if fold:
            # Before any cast: a running variance can exceed FP16's range although the folded kernel does not.
            for unit in [module for module in self.network.modules() if isinstance(module, ConvUnit)]:
                unit.fold()
        self.dtype, self.outputs = dtype, network.outputs
        self.to(dtype).eval().requires_grad_(False)

    def forward(self, tiles: Tensor) -> Tensor:
        return torch.sigmoid(self.network(tiles.to(self.dtype)))
