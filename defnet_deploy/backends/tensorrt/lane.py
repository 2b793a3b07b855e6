"""One batch's way through the GPU: a stream, an execution context and pinned buffers, allocated once."""

import math
from typing import Any

import numpy as np

from defnet_deploy.arrays import Floats
from defnet_deploy.backends.protocol import Tiles
from defnet_deploy.backends.tensorrt.library import Library
from defnet_deploy.errors import DeviceMemoryError
from defnet_deploy.imaging.levels import widened
from defnet_deploy.model.folder import GRAPH_INPUT, GRAPH_OUTPUT


class Lane:
    """Every method needs the CUDA context to be current."""

    def __init__(self, cuda: Any, library: Library, engine: Any, pixels: int) -> None:
        """Makes room for so many pixels of each of the engine's channels."""
        self._cuda, self._library = cuda, library
        self._stream = cuda.Stream()
        self._host: dict[str, Floats] = {}
        self._device: dict[str, Any] = {}
        self._execution = engine.create_execution_context()
        try:
            if self._execution is None:
                raise DeviceMemoryError(str(library.failure("create an execution context")))
            for name in (GRAPH_INPUT, GRAPH_OUTPUT):
                channels, dtype = engine.get_tensor_shape(name)[1], library.api.nptype(engine.get_tensor_dtype(name))
                self._host[name] = cuda.pagelocked_empty(channels * pixels, dtype)
                self._device[name] = cuda.mem_alloc(self._host[name].nbytes)
                library.require(self._execution.set_tensor_address(name, int(self._device[name])), f"bind {name}")
        except BaseException:
            self.close()
            raise

    def run(self, tiles: Tiles, batch_size: int) -> Floats:
        """The batch's spare places keep whatever they held, and their answers stay on the device."""
        require, batch = self._library.require, (batch_size, *tiles[0].shape)
        require(self._execution.set_input_shape(GRAPH_INPUT, batch), f"take {batch} tiles")
        sent, shape = (len(tiles), *batch[1:]), (len(tiles), *tuple(self._execution.get_tensor_shape(GRAPH_OUTPUT))[1:])
        np.stack(list(tiles), out=self._view(GRAPH_INPUT, sent))
        try:
            self._cuda.memcpy_htod_async(self._device[GRAPH_INPUT], self._view(GRAPH_INPUT, sent), self._stream)
            require(self._execution.execute_async_v3(self._stream.handle), "run the engine")
            self._cuda.memcpy_dtoh_async(self._view(GRAPH_OUTPUT, shape), self._device[GRAPH_OUTPUT], self._stream)
        finally:
            # Also after a failure: the buffers may not be reused while a copy is under way.
            self._stream.synchronize()
        return widened(self._view(GRAPH_OUTPUT, shape))

    def _view(self, name: str, shape: tuple[int, ...]) -> Floats:
        """Never kept in a variable, through which a traceback would hold the pinned memory past `close`."""
        return self._host[name][: math.prod(shape)].reshape(shape)

    def close(self) -> None:
        self._execution = None
        while self._device:
            self._device.popitem()[1].free()
        self._host.clear()
        self._stream = None
