"""A simulated GPU behind PyCUDA's and TensorRT's names. It computes on the CPU and proves nothing about a real GPU.

It is strict where a real device would fail rarely or silently: work happens only when its stream is synchronised,
copies need pinned memory, and every call needs the context to be current on its thread.
"""

import enum
import json
import threading
import time
from types import SimpleNamespace

import numpy as np


class CudaError(Exception):
    pass


class CudaMemoryError(CudaError):
    pass


class Pinned(np.ndarray):
    pass


class Device:
    def __init__(self, network):
        self.network = network
        self.capacity = 2**40
        self.memory = {}
        self.allocations = 0
        self.streams = []
        self.batches = []
        self.failing = set()
        """Names of TensorRT calls that report failure."""
        self.pushed = 0
        self.busy = self.most_busy = 0
        self._local = threading.local()
        self._lock = threading.Lock()

    def require_context(self):
        assert getattr(self._local, "depth", 0) > 0, "no current context on this thread"

    def _move_context(self, step):
        self._local.depth = getattr(self._local, "depth", 0) + step
        assert self._local.depth >= 0
        with self._lock:
            self.pushed += step

    def pycuda(self):
        context = SimpleNamespace(push=lambda: self._move_context(1), pop=lambda: self._move_context(-1))
        return SimpleNamespace(
            Error=CudaError,
            MemoryError=CudaMemoryError,
            init=lambda: None,
            Device=lambda index: SimpleNamespace(retain_primary_context=lambda: context),
            Stream=lambda: Stream(self),
            pagelocked_empty=self._pinned,
            mem_alloc=lambda size: Allocation(self, size),
            memcpy_htod_async=lambda device, host, stream: self._copy(host, device, stream, to_host=False),
            memcpy_dtoh_async=lambda host, device, stream: self._copy(host, device, stream, to_host=True),
        )

    def tensorrt(self, version="11.4.0"):
        def deserialize(content):
            self.require_context()
            return None if "deserialize_cuda_engine" in self.failing else Engine(self, **json.loads(content))

        return SimpleNamespace(
            __name__="tensorrt",
            __version__=version,
            ILogger=type("ILogger", (), {"Severity": enum.IntEnum("Severity", "ERROR WARNING")}),
            Runtime=lambda logger: SimpleNamespace(deserialize_cuda_engine=deserialize),
        )

    def _pinned(self, count, dtype):
        self.require_context()
        return np.full(count, 77, dtype).view(Pinned)

    def _copy(self, host, allocation, stream, to_host):
        self.require_context()
        assert isinstance(host, Pinned), "an asynchronous copy needs pinned memory"
        assert host.flags.c_contiguous
        assert host.nbytes <= len(self.memory[int(allocation)])
        pair = host.view(np.uint8), self.memory[int(allocation)][: host.nbytes]
        stream.queue.append(lambda: np.copyto(*(pair if to_host else pair[::-1])))


class Allocation:
    def __init__(self, device, size):
        device.require_context()
        if size + sum(map(len, device.memory.values())) > device.capacity:
            raise CudaMemoryError("cuMemAlloc failed: out of memory")
        device.allocations += 1
        self._device, self._address = device, device.allocations << 32
        device.memory[self._address] = np.full(size, 255, np.uint8)

    def __int__(self):
        return self._address

    def free(self):
        self._device.require_context()
        assert not any(stream.queue for stream in self._device.streams), "freed while work is queued"
        del self._device.memory[self._address]


class Stream:
    def __init__(self, device):
        device.require_context()
        self._device, self.queue = device, []
        device.streams.append(self)
        self.handle = len(device.streams)

    def synchronize(self):
        device = self._device
        device.require_context()
        device.busy += 1
        device.most_busy = max(device.most_busy, device.busy)
        time.sleep(0.02)
        while self.queue:
            self.queue.pop(0)()
        device.busy -= 1


class Engine:
    def __init__(self, device, name, max_shape):
        self._device, self.name, self._max_shape = device, name, max_shape

    def get_tensor_profile_shape(self, name, profile_index):
        assert (name, profile_index) == ("tiles", 0)
        return [(1, 1, 64, 64), self._max_shape, self._max_shape]

    def create_execution_context(self):
        self._device.require_context()
        return None if "create_execution_context" in self._device.failing else Execution(self._device, self._max_shape)


class Execution:
    def __init__(self, device, max_shape):
        self._device, self._max_shape = device, max_shape
        self._addresses, self._shape, self._running = {}, None, False

    def set_tensor_address(self, name, memory):
        assert type(memory) is int
        assert memory in self._device.memory
        self._addresses[name] = memory
        return "set_tensor_address" not in self._device.failing

    def set_input_shape(self, name, shape):
        assert not self._running, "the shape changed while the context was running"
        self._shape = shape
        fits = all(low <= size <= high for low, size, high in zip((1, 1, 64, 64), shape, self._max_shape, strict=True))
        return name == "tiles" and fits and "set_input_shape" not in self._device.failing

    def execute_async_v3(self, stream_handle):
        device, shape = self._device, self._shape
        device.require_context()
        if "execute_async_v3" in device.failing:
            return False
        assert not self._running, "one context runs one batch at a time"
        self._running = True
        device.batches.append(shape)

        def compute():
            source, target = (device.memory[self._addresses[name]] for name in ("tiles", "probability"))
            result = device.network(source[: np.prod(shape)].reshape(shape)[:, 0]).astype(np.float16)
            target[: result.nbytes] = result.ravel().view(np.uint8)
            self._running = False

        device.streams[stream_handle - 1].queue.append(compute)
        return True
