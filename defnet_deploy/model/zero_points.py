"""The two zero points of an INT8 graph.

They are stored as TensorRT demands: signed, and 0. ONNX Runtime has quick CPU kernels only for unsigned activations,
and merges a ReLU only into a range that starts at 0. The same steps with other zero points give it both.
"""

SIGNED, AFTER_RELU = "zero_point", "zero_point_after_relu"
_UINT8, _INT8 = 2, 3


def encoded(name: str, data_type: int = _INT8, value: int = 0) -> bytes:
    """A one-byte TensorProto as protobuf writes it, so that running a graph does not need the `onnx` package."""
    return bytes((0x10, data_type, 0x42, len(name), *name.encode(), 0x4A, 1, value))


def unsigned(graph: bytes) -> bytes:
    """A graph without these zero points stays as it is."""
    for name, value in ((SIGNED, 128), (AFTER_RELU, 0)):
        graph = graph.replace(encoded(name), encoded(name, _UINT8, value))
    return graph
