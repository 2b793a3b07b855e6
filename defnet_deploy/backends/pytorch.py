"""The `torch` backend: the FP32 reference, and on CUDA a fast FP16 path."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.backends.protocol import Request, fixed_batch, is_out_of_memory
from defnet_deploy.errors import BackendError, BackendFault, DeviceMemoryError
from defnet_deploy.hardware import processor_name
from defnet_deploy.imaging.tiling import Grid, unpadded
from defnet_deploy.model import Model
from defnet_deploy.network.deployed import Deployed
from defnet_deploy.network.weights import load_network

_GRAPHS_KEPT = 16


class _Replay:
    """One input shape's kernels, captured as a CUDA graph: launching them costs more than running them."""

    def __init__(self, network: nn.Module, shape: torch.Size) -> None:
        self._tiles = torch.zeros(shape, dtype=torch.uint8, device="cuda")
        # cuDNN must pick its kernels before the capture, and off the default stream.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                network(self._tiles)
        torch.cuda.current_stream().wait_stream(stream)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
            self._probability: Tensor = network(self._tiles)

    def __call__(self, tiles: Tensor) -> Tensor:
        """The result is valid until the next call."""
        self._tiles.copy_(tiles)
        self._graph.replay()
        return self._probability


class TorchBackend:
    name = "torch"

    def __init__(self, model: Model, request: Request) -> None:
        on_gpu = torch.cuda.is_available()
        self.precision = request.precision or ("fp16" if on_gpu else "fp32")
        self._is_fast = self.precision == "fp16"
        if self._is_fast and not on_gpu:
            raise BackendError("FP16 needs an NVIDIA GPU and a CUDA build of PyTorch")
        self.batch_limit = request.batch_limit(on_gpu=on_gpu)
        self.lanes = int(on_gpu)
        self._device = torch.device("cuda" if on_gpu else "cpu")
        self._lock = threading.Lock()
        dtype = torch.float16 if self._is_fast else torch.float32
        self._network = Deployed(load_network(model), fold=self._is_fast, dtype=dtype)
        self._replay_for = lru_cache(_GRAPHS_KEPT)(lambda shape: _Replay(self._network, shape))
        with self._turn():
            self.device = torch.cuda.get_device_name() if on_gpu else processor_name()
            self._network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def run(self, tiles: Pixels) -> Floats:
        with self._turn():
            return self._forward(torch.tensor(tiles, device=self._device)).cpu().float().numpy()

    def stitch(self, pixels: Pixels, grid: Grid, batch_size: int) -> Floats:
        with self._turn():
            whole = torch.tensor(grid.pad(pixels), device=self._device)
            result = torch.zeros(whole.shape, device=self._device)
            axes = grid.rows, grid.columns
            rows, columns = ((torch.tensor(a.starts)[:, None] + torch.arange(a.side)).to(self._device) for a in axes)
            down, across = (torch.tensor(axis.weights, device=self._device) for axis in axes)
            for chunk in torch.arange(len(grid), device=self._device).split(batch_size):
                row, column = chunk // len(columns), chunk % len(columns)
                windows = rows[row, :, None], columns[column, None, :]
                tiles = whole[windows]
                spare = fixed_batch(len(tiles), batch_size) - len(tiles) if self.lanes else 0
                probability = self._forward(F.pad(tiles, (0, 0, 0, 0, 0, spare)))[: len(tiles)].float()
                result.index_put_(windows, probability * down[row, :, None] * across[column, None, :], accumulate=True)
            return result[unpadded(pixels)].cpu().numpy()

    def close(self) -> None:
        self._replay_for.cache_clear()
        torch.cuda.empty_cache()

    def _forward(self, tiles: Tensor) -> Tensor:
        tiles = tiles[:, None]
        probability: Tensor = (self._replay_for(tiles.shape) if self._is_fast else self._network)(tiles)
        return probability[:, 0]

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """One caller at a time, since cuDNN's flags and the graphs' buffers are shared. TF32 is not FP32."""
        cudnn: Any = torch.backends.cudnn
        with self._lock:
            saved = cudnn.benchmark, cudnn.conv.fp32_precision
            cudnn.benchmark, cudnn.conv.fp32_precision = self._is_fast, "ieee"
            try:
                yield
            except RuntimeError as error:
                if is_out_of_memory(error):
                    self.close()
                    raise DeviceMemoryError from None
                raise BackendFault(f"PyTorch failed: {error}") from None
            finally:
                cudnn.benchmark, cudnn.conv.fp32_precision = saved
