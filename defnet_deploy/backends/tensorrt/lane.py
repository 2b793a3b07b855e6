"""One batch's way through the GPU: a stream, an execution context and pinned buffers, allocated once."""

from typing import Any

import numpy as np

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.backends.tensorrt.library import Library
from defnet_deploy.errors import DeviceMemoryError
from defnet_deploy.model import GRAPH_INPUT, GRAPH_OUTPUT


class Lane:
    """Every method needs the CUDA context to be current."""

    def __init__(self, cuda: Any, library: Library, engine: Any, pixels: int) -> None:
        self._cuda, self._library = cuda, library
        self._stream = cuda.Stream()
        self._host: dict[str, Floats] = {}
        self._device: dict[str, Any] = {}
        self._context = engine.create_execution_context()
        try:
            if self._context is None:
                raise DeviceMemoryError(str(library.failure("create an execution context")))
            for name, dtype in ((GRAPH_INPUT, np.uint8), (GRAPH_OUTPUT, np.float16)):
                self._host[name] = cuda.pagelocked_empty(pixels, dtype)
                self._device[name] = cuda.mem_alloc(self._host[name].nbytes)
                library.require(self._context.set_tensor_address(name, int(self._device[name])), f"bind {name}")
        except BaseException:
            self.close()
            raise

    def run(self, tiles: Pixels) -> Floats:
        count, height, width = tiles.shape
        require = self._library.require
        source, target = (self._host[name][: tiles.size] for name in (GRAPH_INPUT, GRAPH_OUTPUT))
        require(self._context.set_input_shape(GRAPH_INPUT, (count, 1, height, width)), f"take {tiles.shape} tiles")
        source.reshape(tiles.shape)[:] = tiles
        try:
            self._cuda.memcpy_htod_async(self._device[GRAPH_INPUT], source, self._stream)
            require(self._context.execute_async_v3(self._stream.handle), "run the engine")
            self._cuda.memcpy_dtoh_async(target, self._device[GRAPH_OUTPUT], self._stream)
        finally:
            # Also after a failure: the buffers may not be reused while a copy is under way.
            self._stream.synchronize()
        return target.reshape(tiles.shape).astype(np.float32)

    def close(self) -> None:
        self._context = None
        while self._device:
            self._device.popitem()[1].free()
        self._host.clear()
        self._stream = None
