"""ONNX graphs. One reaches the model folder only after it has matched PyTorch on a real photo."""

import logging
import math
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import onnx
import torch
from torch.utils.flop_counter import FlopCounterMode

from defnet_deploy.backends.onnx_cpu import CpuBackend
from defnet_deploy.backends.onnx_sessions import checked_graph
from defnet_deploy.backends.options import Options
from defnet_deploy.backends.probe import save_probe
from defnet_deploy.errors import CheckError
from defnet_deploy.export.parity import Parity
from defnet_deploy.export.quantisation import quantise
from defnet_deploy.export.samples import preparing_for
from defnet_deploy.export.torch_reference import TorchReference
from defnet_deploy.files import write_atomically
from defnet_deploy.imaging.canvases.frame import Frame
from defnet_deploy.model.folder import (
    GRAPH_AXES,
    GRAPH_FLOPS_KEY,
    GRAPH_INPUT,
    GRAPH_METADATA_KEY,
    GRAPH_OUTPUT,
    SAMPLE_PHOTO,
    Model,
)
from defnet_deploy.model.precisions import FP32, INT8, Precision
from defnet_deploy.model.profile import PROBE_SIDE, Tolerances
from defnet_deploy.network.deployed import Deployed
from defnet_deploy.network.weights import load_network

_OPSET = 18
_DEFAULT_TOLERANCES = Tolerances()


def export_graph(
    model: Model, precision: Precision, tolerances: Tolerances = _DEFAULT_TOLERANCES, photos: Sequence[Frame] = ()
) -> Parity:
    """An INT8 graph is made from the FP32 one, and calibrated and checked on `photos`, or else on the sample photo."""
    about = model.description
    if about.preprocessing.diameter == "native":
        about = msgspec.structs.replace(about, preprocessing=msgspec.structs.replace(about.preprocessing, diameter=512))
    with preparing_for(about) as prepare:
        canvas = prepare(SAMPLE_PHOTO)
    photos = photos or [canvas]
    if precision == INT8:
        graph = quantise(checked_graph(model, FP32)[0], [photo.inputs for photo in photos])
    else:
        graph = trace(model, precision)
    reference = TorchReference(model, photos, Options(), use_gpu=False)

    with tempfile.TemporaryDirectory() as folder:
        trial = replace(model, folder=Path(folder))
        trial.graph_path(precision).write_bytes(graph)
        parity = reference.compare(CpuBackend(trial, Options(precision=precision.name)))
    _save_probe(model, canvas)
    if not reference.accepts(parity, precision, tolerances):
        if precision == INT8:
            raise CheckError(
                f"the INT8 graph's masks match PyTorch's only to a Dice of {parity.pooled_dice:.4f}, so it was not"
                " written, and any earlier one is kept. Give --calibrate photos that show vessels well, or use FP32"
            )
        found = f"largest error {parity.max_error:.2g}, mask Dice {parity.dice:.4f}"
        found = "it overflows" if math.isnan(parity.max_error) else found
        raise CheckError(
            f"the {precision} graph does not match PyTorch ({found}),"
            f" so it was not written. The weights run with `--backend torch --precision {FP32.name}`;"
            " `defnet export --profile` sets other tolerances"
        )
    write_atomically(model.graph_path(precision), graph)
    return parity


def trace(model: Model, precision: Precision) -> bytes:
    network = load_network(model)
    deployed = Deployed(network, fold=True, dtype=getattr(torch, precision.dtype))
    example = torch.zeros(2, len(model.description.inputs), 128, 192, dtype=torch.uint8)
    with FlopCounterMode(display=False) as counter:
        Deployed(network, fold=True)(example)

    proto = onnx_graph(
        deployed, example, input_names=[GRAPH_INPUT], output_names=[GRAPH_OUTPUT], dynamic_shapes=(GRAPH_AXES,)
    )
    description = msgspec.json.encode(model.description.shareable()).decode()
    flops = counter.get_total_flops() / example[:, 0].numel()
    onnx.helper.set_model_props(proto, {GRAPH_METADATA_KEY: description, GRAPH_FLOPS_KEY: f"{flops:.0f}"})
    return bytes(proto.SerializeToString())


def onnx_graph(network: torch.nn.Module, example: torch.Tensor, **naming: Any) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(network, (example,), opset_version=_OPSET, verbose=False, **naming)
    assert program is not None
    proto = program.model_proto
    # The exporter notes source files and their paths on this machine.
    graph = proto.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    return proto


def _save_probe(model: Model, canvas: Frame) -> None:
    """From the public sample, beside its optic disc: model folders get shared, so they hold no patient's pixels."""
    top, left = int(canvas.shape[0] * 0.3), int(canvas.shape[1] * 0.1)
    tile = canvas.inputs[:, top : top + PROBE_SIDE, left : left + PROBE_SIDE]
    probability = Deployed(load_network(model), fold=False)(torch.tensor(tile)[None])
    save_probe(model, tile, probability[0].numpy())
