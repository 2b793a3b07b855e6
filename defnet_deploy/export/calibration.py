"""What a graph's activations look like on real photos. Only ranges and means leave this module."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime as ort

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.backends.onnx_sessions import CPU_PROVIDER, session_options
from defnet_deploy.imaging.canvases.tiling import Tiling, pad
from defnet_deploy.model.folder import GRAPH_INPUT

LEVELS = 127
_TILING = Tiling(256, 256)
_VALUES_PER_TENSOR = 200_000
_CLIPS = np.geomspace(0.1, 1, 25)  # as shares of the largest value


class Activation(NamedTuple):
    step: float
    """The one that loses least, to rounding and clipping together."""
    means: Floats
    """One per channel."""


def calibrate(model: onnx.ModelProto, photos: Sequence[Pixels]) -> dict[str, Activation]:
    """For every node's output. `photos` are network inputs, (channels, H, W)."""
    names = [node.output[0] for node in model.graph.node]
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names[:-1])
    session = ort.InferenceSession(exposed.SerializeToString(), session_options(optimise=False), [CPU_PROVIDER])

    tiles, random = [tile for photo in photos for tile in _tiles(photo)], np.random.default_rng(0)
    values, means = defaultdict(list), defaultdict(list)
    for tile in tiles:
        for name, tensor in zip(names, session.run(names, {GRAPH_INPUT: tile[None]}), strict=True):
            values[name].append(random.choice(tensor.ravel(), _VALUES_PER_TENSOR // len(tiles) + 1))
            means[name].append(tensor.mean(axis=(0, 2, 3)))
    return {name: Activation(_best_step(np.concatenate(values[name])), np.mean(means[name], axis=0)) for name in names}


def _tiles(photo: Pixels) -> Iterator[Pixels]:
    grid = _TILING.grid(whole := pad(photo))
    height, width = grid.tile_shape
    tiles = (whole[:, y : y + height, x : x + width] for y in grid.rows.starts for x in grid.columns.starts)
    return (np.ascontiguousarray(tile) for tile in tiles if tile.any())


def _best_step(values: Floats) -> float:
    sizes = np.abs(values)
    steps = _CLIPS * max(sizes.max(), 1e-6) / LEVELS
    # Rounding errors are spread evenly over a step; zeros, half of what a ReLU gives, have none.
    losses = [
        np.count_nonzero(sizes) * step**2 / 12 + np.sum((sizes[sizes > LEVELS * step] - LEVELS * step) ** 2)
        for step in steps
    ]
    return float(steps[np.argmin(losses)])
