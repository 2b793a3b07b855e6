"""FP16 numerics on a CPU.

ONNX Runtime runs an FP16 graph there in FP32 from end to end, which hides both rounding and overflow. The graph made
here rounds every FP16 tensor as it is produced, like a GPU that accumulates in FP32 and stores in FP16.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def with_fp16_rounding(content: bytes) -> bytes:
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(content))
    graph = model.graph
    halves = set()
    for value in (*graph.value_info, *graph.output):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
            halves.add(value.name)

    constants = [attribute.t for node in graph.node for attribute in node.attribute if attribute.HasField("t")]
    for tensor in (*graph.initializer, *constants):
        if tensor.data_type == TensorProto.FLOAT16:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))

    nodes = []
    for node in graph.node:
        nodes.append(node)
        if (name := node.output[0]) not in halves:
            continue
        for attribute in node.attribute:
            if attribute.name == "to":
                attribute.i = TensorProto.FLOAT
        node.output[0] = f"{name}/exact"
        nodes.append(helper.make_node("Cast", node.output, [f"{name}/half"], to=TensorProto.FLOAT16))
        nodes.append(helper.make_node("Cast", [f"{name}/half"], [name], to=TensorProto.FLOAT))
    rounded = helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    graph.CopyFrom(rounded)
    return bytes(model.SerializeToString())
