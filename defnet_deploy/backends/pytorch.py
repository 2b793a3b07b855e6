"""The `torch` backend: the FP32 reference, and on CUDA a fast FP16 path."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.backends.batching import padded_count
from defnet_deploy.backends.diagnosis import diagnose
from defnet_deploy.backends.options import Options
from defnet_deploy.backends.protocol import Tiles, refuse_nan
from defnet_deploy.backends.pytorch_device import best_device, why_gpu_is_unused
from defnet_deploy.backends.pytorch_replay import Replay
from defnet_deploy.backends.runtimes import TORCH
from defnet_deploy.errors import BackendError
from defnet_deploy.forks import watch_forks
from defnet_deploy.hardware import processor_name
from defnet_deploy.imaging.canvases.tiling import Grid
from defnet_deploy.imaging.levels import TOP_LEVEL
from defnet_deploy.model.folder import Model
from defnet_deploy.model.precisions import FP32
from defnet_deploy.network.deployed import Deployed
from defnet_deploy.network.weights import load_network
from defnet_deploy.settings import Preprocessing

_LANES = 2  # One fills its batch while the device runs the other's.
# cuDNN's flags belong to the process, and it can capture only one CUDA graph at a time.
_device_lock = threading.RLock()


def open_torch(model: Model, options: Options) -> "TorchBackend":
    on_gpu = best_device().type == "cuda"
    precision = options.precision_or(TORCH.precisions[0] if on_gpu else FP32)
    if precision != FP32 and not on_gpu:
        raise BackendError(f"{precision} needs a GPU, and {why_gpu_is_unused() or 'none was found'}")
    network = Deployed(load_network(model), fold=precision != FP32, dtype=getattr(torch, precision.dtype))
    return TorchBackend(network, model.description.preprocessing, replace(options, precision=precision.name))


class TorchBackend:
    name = TORCH.name

    def __init__(
        self, network: Deployed, preprocessing: Preprocessing, options: Options, *, use_gpu: bool = True
    ) -> None:
        self._device = best_device() if use_gpu else torch.device("cpu")
        self.on_gpu = on_gpu = self._device.type == "cuda"
        self.precision = options.precision_or(FP32)
        self.batch_limit = options.batch_limit(preprocessing, on_gpu=on_gpu)
        self.lanes = _LANES if on_gpu else 0
        self._is_fast = self.precision != FP32
        self._network = network
        self._replay: Replay | None = None
        watch_forks(self)
        with self._exclusive():
            self.device = torch.cuda.get_device_name() if on_gpu else processor_name()
            self._network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            if on_gpu and self._is_fast:
                self._replay = Replay(network)
        if use_gpu and (reason := why_gpu_is_unused()):
            self.device += f" ({reason})"

    def run(self, tiles: Pixels) -> Floats:
        with self._exclusive():
            return self._forward(torch.tensor(tiles, device=self._device)).cpu().float().numpy()

    def levels(self, tiles: Tiles, batch_size: int) -> Pixels:
        """Only the launches take the lock. One stream runs them all in order, so no result is overwritten too soon."""
        with self._diagnosed():
            batch = torch.empty((batch_size, *tiles[0].shape), dtype=torch.uint8, pin_memory=self.on_gpu)
            np.stack(list(tiles), out=batch.numpy()[: len(tiles)])
            with self._exclusive():
                probabilities = self._forward(batch.to(self._device, non_blocking=True))[: len(tiles)].float()
                rounded = (probabilities * TOP_LEVEL).round_().to(torch.uint8, memory_format=torch.contiguous_format)
                levels, peak = (each.to("cpu", non_blocking=True) for each in (rounded, probabilities.max()))
                if self.on_gpu:
                    copied = torch.cuda.Event(blocking=True)  # Otherwise the wait spins on a core.
                    copied.record()
            if self.on_gpu:
                copied.synchronize()
        refuse_nan(peak.item(), self)
        return levels.numpy()

    def stitch(self, whole: Pixels, grid: Grid, batch_size: int, before_batch: Callable[[], None]) -> Floats:
        with self._exclusive():
            pixels = torch.tensor(whole, device=self._device)
            result = torch.zeros(self._network.outputs, *whole.shape[1:], device=self._device)
            axes = grid.rows, grid.columns
            rows, columns = ((torch.tensor(a.starts)[:, None] + torch.arange(a.side)).to(self._device) for a in axes)
            down, across = (torch.tensor(axis.weights, device=self._device) for axis in axes)
            for chunk in torch.arange(len(grid), device=self._device).split(batch_size):
                before_batch()
                row, column = chunk // len(columns), chunk % len(columns)
                windows = rows[row, :, None], columns[column, None, :]
                tiles = pixels[:, *windows].transpose(0, 1)
                spare = padded_count(len(tiles), batch_size) - len(tiles) if self.on_gpu else 0
                probabilities = self._forward(F.pad(tiles, (0, 0, 0, 0, 0, 0, 0, spare)))[: len(tiles)].float()
                weights = down[row, :, None] * across[column, None, :]
                for plane, probability in zip(result, probabilities.unbind(dim=1), strict=True):
                    plane.index_put_(windows, probability * weights, accumulate=True)
            return result.cpu().numpy()

    def close(self) -> None:
        with _device_lock:  # Freeing memory would spoil another instance's capture.
            if self._replay:
                self._replay.clear()
            with suppress(RuntimeError):  # After some faults, every CUDA call fails.
                torch.cuda.empty_cache()

    def after_fork(self) -> None:
        global _device_lock
        _device_lock = threading.RLock()
        torch.set_num_threads(1)  # OpenMP would wait for its parent's threads.

    def _forward(self, tiles: Tensor) -> Tensor:
        probabilities: Tensor = (self._replay or self._network)(tiles)
        return probabilities

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        """One caller at a time, with our flags in force. TF32 is not FP32."""
        cudnn: Any = torch.backends.cudnn
        with _device_lock, self._diagnosed():
            saved = cudnn.benchmark, cudnn.conv.fp32_precision
            cudnn.benchmark, cudnn.conv.fp32_precision = self._is_fast, "ieee"
            try:
                yield
            finally:
                cudnn.benchmark, cudnn.conv.fp32_precision = saved

    @contextmanager
    def _diagnosed(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            self.close()
            raise diagnose("PyTorch failed", str(error)) from None
