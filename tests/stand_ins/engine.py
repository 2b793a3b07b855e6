"""A stand-in for TensorRT-RTX's Runtime, which needs a real driver. The rest of that library is real, builder included.

It takes a real engine, and in its place runs on the CPU the graph that the engine names, reading and writing the
addresses that it was given.
"""

import ctypes
import math
import os
import re
import time
import weakref
from pathlib import Path

import numpy as np
import onnxruntime as ort
import tensorrt_rtx as trt

from defnet_deploy.backends.onnx_sessions import session_options
from defnet_deploy.backends.tensorrt.store import Search
from defnet_deploy.files import sha256
from defnet_deploy.model.folder import BUNDLED_FOLDER
from defnet_deploy.model.profile import Shapes

PRELUDE = "from stand_ins.engine import Runtime; Runtime.install()"
_TYPES = {"tensor(uint8)": trt.uint8, "tensor(float16)": trt.float16, "tensor(float)": trt.float32}
_driver = ctypes.CDLL("libcuda.so.1") if "STAND_IN" in os.environ else None


def _require_context():
    current = ctypes.c_void_p()
    _driver.cuCtxGetCurrent(ctypes.byref(current))
    assert current.value, "no current context on this thread"


def _shapes_of(engine):
    """Only a real runtime can read them from the engine, so they come from its receipt, if it has one."""
    digest, receipts = sha256(engine), (*Search().receipts(shared=False), *Search().receipts(shared=True))
    return next((receipt.shapes for receipt in receipts if receipt.engine_sha256 == digest), Shapes())


class Runtime:
    failing = None
    """The name of a call that reports failure."""
    answer = None
    """A value for every pixel, instead of the graph's."""
    shapes = ()
    """Of each batch that was run."""
    running = most_running = 0

    @classmethod
    def install(cls):
        trt.Runtime = cls
        return cls

    def __init__(self, logger):
        pass

    def deserialize_cuda_engine(self, content):
        _require_context()
        name = re.search(rb"defnet graph \w+, [^,]+, compute capability [\d., ]+\d", content)
        return Engine(name[0].decode(), content) if name and self.failing != "deserialize_cuda_engine" else None


class Engine:
    def __init__(self, name, content):
        self.name, self._shapes = name, _shapes_of(content)
        graphs = (path.read_bytes() for folder in (Path(), BUNDLED_FOLDER.parent) for path in folder.glob("*/*.onnx"))
        if graph := next((graph for graph in graphs if sha256(graph) in name), None):
            self.session = ort.InferenceSession(graph, session_options(), ["CPUExecutionProvider"])
            self.tensors = {each.name: each for each in (*self.session.get_inputs(), *self.session.get_outputs())}

    def get_tensor_shape(self, name):
        return trt.Dims([size if isinstance(size, int) else -1 for size in self.tensors[name].shape])

    def get_tensor_dtype(self, name):
        return _TYPES[self.tensors[name].type]

    def get_tensor_profile_shape(self, name, profile):
        shapes, channels = self._shapes, self.get_tensor_shape(name)[1]
        largest = trt.Dims([shapes.max_batch, channels, shapes.max_side, shapes.max_side])
        return [trt.Dims([1, channels, 64, 64]), largest, largest]

    def create_execution_context(self):
        _require_context()
        return None if Runtime.failing == "create_execution_context" else Execution(self)


class Execution:
    def __init__(self, engine):
        self._engine, self._addresses, self._shape, self._is_queued = engine, {}, None, False
        unowned = weakref.proxy(self)
        self._callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: unowned._compute())

    def set_tensor_address(self, name, address):
        assert type(address) is int
        assert address % 256 == 0
        self._addresses[name] = address
        return Runtime.failing != "set_tensor_address"

    def set_input_shape(self, name, shape):
        assert not self._is_queued, "the shape changed while a batch was under way"
        self._shape = tuple(trt.Dims(shape))
        smallest, _, largest = self._engine.get_tensor_profile_shape(name, 0)
        fits = all(low <= size <= high for low, size, high in zip(smallest, shape, largest, strict=True))
        return fits and Runtime.failing != "set_input_shape"

    def get_tensor_shape(self, name):
        return trt.Dims([self._shape[0], self._engine.get_tensor_shape(name)[1], *self._shape[2:]])

    def execute_async_v3(self, stream):
        if Runtime.failing == "execute_async_v3":
            return False
        Runtime.shapes += (self._shape,)
        self._is_queued = True
        return _driver.cuLaunchHostFunc(ctypes.c_void_p(stream), self._callback, None) == 0

    def _compute(self):
        Runtime.running += 1
        Runtime.most_running = max(Runtime.most_running, Runtime.running)
        time.sleep(0.02)
        tiles, answer = self._array("tiles"), Runtime.answer
        self._array("probability")[:] = (
            self._engine.session.run(None, {"tiles": tiles})[0] if answer is None else answer
        )
        Runtime.running -= 1
        self._is_queued = False

    def _array(self, name):
        shape, dtype = tuple(self.get_tensor_shape(name)), np.dtype(trt.nptype(self._engine.get_tensor_dtype(name)))
        memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(self._addresses[name])
        return np.frombuffer(memory, dtype).reshape(shape)
