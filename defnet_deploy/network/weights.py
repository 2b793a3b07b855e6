"""Weights on disk, as safetensors: nothing is ever unpickled."""

from collections.abc import Mapping

import safetensors.torch
import torch
from torch import Tensor

from defnet_deploy.errors import FormatError
from defnet_deploy.model.folder import WEIGHTS_FILE, Model
from defnet_deploy.network.defnet import DEFNet


def snapshot(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Independent, contiguous CPU copies, as safetensors requires; recurrent steps share their kernel."""
    return {name: value.detach().cpu().clone(memory_format=torch.contiguous_format) for name, value in state.items()}


def load_network(model: Model) -> DEFNet:
    about = model.description
    network = DEFNet(about.architecture, len(about.inputs), len(about.outputs), about.preprocessing.is_colour)
    path = model.folder / WEIGHTS_FILE
    try:
        network.load_state_dict(safetensors.torch.load(path.read_bytes()))
    except (RuntimeError, safetensors.SafetensorError):
        raise FormatError(f"{path} does not fit the architecture in model.json") from None
    return network.eval()
