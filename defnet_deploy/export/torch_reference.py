"""PyTorch in FP32 and unfolded: the reference that all others derive from."""

from collections.abc import Sequence
from functools import cached_property, partial

import torch

from defnet_deploy.backends.options import Options
from defnet_deploy.backends.protocol import Backend
from defnet_deploy.backends.pytorch import TorchBackend
from defnet_deploy.export.parity import FP32_ERROR, Parity, Reference
from defnet_deploy.imaging.canvases.frame import Frame
from defnet_deploy.model.folder import Model
from defnet_deploy.network.deployed import Deployed
from defnet_deploy.network.weights import load_network

# Two correct runtimes each round in their own way, and folding the batch norms rounds once more.
_ROUNDINGS_ALLOWED = 8
_LARGEST_ROUNDING = 1e-3


class TorchReference(Reference):
    def __init__(self, model: Model, canvases: Sequence[Frame], options: Options, *, use_gpu: bool) -> None:
        self._open = partial(_open, model, options, use_gpu=use_gpu)
        super().__init__(model, canvases, options, self._open(torch.float32), "PyTorch FP32")

    def _default_error_limit(self, parity: Parity) -> float:
        """No graph can be asked to follow PyTorch more closely than PyTorch follows exact arithmetic."""
        if not FP32_ERROR < parity.max_error <= _LARGEST_ROUNDING:
            return FP32_ERROR
        return max(FP32_ERROR, _ROUNDINGS_ALLOWED * self._own_rounding)

    @cached_property
    def _own_rounding(self) -> float:
        return self.compare(self._open(torch.float64)).max_error


def _open(model: Model, options: Options, dtype: torch.dtype, *, use_gpu: bool) -> Backend:
    network = Deployed(load_network(model), fold=False, dtype=dtype)
    return TorchBackend(network, model.description.preprocessing, options, use_gpu=use_gpu)
