"""Turns the FP32 graph into a symmetric INT8 one, with QuantizeLinear and DequantizeLinear pairs (QDQ).

ONNX Runtime's own quantiser can write symmetric graphs, but its CPU kernels then run them slower than FP32.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.export.calibration import LEVELS, calibrate
from defnet_deploy.model import zero_points
from defnet_deploy.network.defnet import INPUT_STEP

_WEIGHT_LEVELS = 63  # Processors without VNNI add pairs of products in 16 bits, which full-range weights can overflow.
_LARGEST_LOGIT = 8
_KEEP_THEIR_STEP = ("MaxPool", "Resize", "DepthToSpace")
_REPEATING: dict[str, Any] = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
_COMPUTE = ("Conv", "Relu", "Add", "Mul", "Concat")


def quantise(graph: bytes, photos: Sequence[Pixels]) -> bytes:
    """The fusion gates' pooled context stays in FP32: it is small, and its errors would scale whole feature maps."""
    model = onnx.load_from_string(graph)
    rewriter = _Rewriter(model, photos)
    for node in model.graph.node:
        rewriter.add(node)
    used = {name for node in rewriter.nodes for name in node.input}
    constants = [tensor for tensor in rewriter.constants.values() if tensor.name in used]
    old = model.graph
    old.CopyFrom(helper.make_graph(rewriter.nodes, old.name, old.input, old.output, constants))
    return bytes(model.SerializeToString())


class _Rewriter:
    def __init__(self, model: onnx.ModelProto, photos: Sequence[Pixels]) -> None:
        self._activations = calibrate(model, photos)
        self.nodes: list[NodeProto] = []
        self.constants = {tensor.name: tensor for tensor in model.graph.initializer}
        for name in (zero_points.SIGNED, zero_points.AFTER_RELU):
            self.constants[name] = onnx.load_tensor_from_string(zero_points.encoded(name))
        self._formats: dict[str, tuple[float, str]] = {}
        """The step and zero point of each quantised tensor."""
        nodes = model.graph.node
        self._rectified = {node.input[0] for node in nodes if node.op_type == "Relu"}
        convolutions = [node.output[0] for node in nodes if node.op_type == "Conv"]
        contrasts = [node.output[0] for node in nodes if node.op_type == "Tanh"]
        # The network proper begins there. What makes contrasts of plain colours stays in FP32.
        self._cells, self._cell_step = (contrasts[0], 1 / LEVELS) if contrasts else (convolutions[0], INPUT_STEP)
        self._logits = convolutions[-1]
        self._gates = [node.output[0] for node in nodes if node.op_type == "Sigmoid"][:-1]
        self._unrounded: set[str] = set()

    def add(self, node: NodeProto) -> None:
        source, name = node.input[0], node.output[0]
        is_quantised = source in self._formats or source in self._unrounded
        if is_quantised and _halves_by_averaging(node):
            node = self._as_convolution(node)
        if is_quantised and node.op_type == "Conv":
            self._quantise_kernel(node)
        if node.op_type == "Resize" and source in self._gates:
            self._repeat_gate(node)
            return
        self.nodes.append(node)

        if name == self._cells:
            self._round(node, self._cell_step)
        elif name in self._gates:
            self._round(node, 1 / LEVELS)
        elif not is_quantised:
            return
        elif name == self._logits:
            self._round(node, _LARGEST_LOGIT / LEVELS)
        elif name in self._rectified:
            self._unrounded.add(name)
        elif node.op_type in _KEEP_THEIR_STEP:
            self._round(node, *self._formats[source])
        elif node.op_type in _COMPUTE:
            zero_point = zero_points.AFTER_RELU if node.op_type == "Relu" else zero_points.SIGNED
            self._round(node, self._activations[name].step, zero_point)

    def _constant(self, name: str, values: np.ndarray) -> str:
        self.constants[name] = numpy_helper.from_array(values, name)
        return name

    def _round(self, node: NodeProto, step: float, zero_point: str = zero_points.SIGNED) -> None:
        name = node.output[0]
        self._formats[name] = step, zero_point
        scale = self._constant(f"{name}/step", np.array(step, np.float32))
        node.output[0] = f"{name}/exact"
        self.nodes += [
            helper.make_node("QuantizeLinear", [node.output[0], scale, zero_point], [f"{name}/int8"]),
            helper.make_node("DequantizeLinear", [f"{name}/int8", scale, zero_point], [name]),
        ]

    def _repeat_gate(self, resize: NodeProto) -> None:
        """A gate is smooth, and ONNX Runtime resizes integers quickly only by doubling each."""
        source, name = resize.input[0], resize.output[0]
        doublings = int(np.log2(numpy_helper.to_array(self.constants[resize.input[2]])[-1]))
        twice = self._constant("twice", np.array([1, 1, 2, 2], np.float32))
        for result in (*(f"{name}/{index}" for index in range(1, doublings)), name):
            self.nodes.append(helper.make_node("Resize", [source, "", twice], [result], mode="nearest", **_REPEATING))
            self._round(self.nodes[-1], *self._formats[source])
            source = result

    def _as_convolution(self, pool: NodeProto) -> NodeProto:
        """ONNX Runtime's INT8 pooling takes ten times as long."""
        channels = len(self._activations[pool.input[0]].means)
        kernel = self._constant(f"{pool.output[0]}/mean", np.full((channels, 1, 2, 2), 0.25, np.float32))
        return helper.make_node("Conv", [pool.input[0], kernel], pool.output, group=channels, strides=(2, 2))

    def _quantise_kernel(self, node: NodeProto) -> None:
        name = node.output[0]
        kernel, *biases = (numpy_helper.to_array(self.constants[each]) for each in node.input[1:])
        steps: Floats = np.abs(kernel).max(axis=(1, 2, 3), keepdims=True).clip(min=1e-6) / _WEIGHT_LEVELS
        levels = np.rint(kernel / steps)
        parts = {"levels": levels.astype(np.int8), "steps": steps.ravel(), "zeros": np.zeros(len(kernel), np.int8)}
        stored = [self._constant(f"{name}/{part}", values) for part, values in parts.items()]
        self.nodes.append(helper.make_node("DequantizeLinear", stored, [f"{name}/kernel"], axis=0))
        node.input[1] = f"{name}/kernel"
        if biases:  # Rounding a kernel shifts its mean output, which the bias takes back (Nagel et al., 2019).
            shift = (levels * steps - kernel).sum(axis=(2, 3)) @ self._activations[node.input[0]].means
            node.input[2] = self._constant(f"{name}/bias", biases[0] - shift)


def _halves_by_averaging(node: NodeProto) -> bool:
    return node.op_type == "AveragePool" and helper.get_node_attr_value(node, "strides") == [2, 2]
