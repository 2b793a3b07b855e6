"""CUDA graphs. A compact network's kernels are so short that launching them takes longer than running them."""

import torch
from torch import Tensor, nn

_WARM_UP_CALLS = 2  # cuDNN must pick its kernels before the capture.


class Replay:
    """A network for tiles of one shape. On a GPU it soon records its kernels, and from then on launches them as one.

    Its result is valid until the next call.
    """

    def __init__(self, network: nn.Module, device: torch.device, shape: torch.Size) -> None:
        self._network, self._calls = network, 0
        self._tiles = torch.zeros(shape, dtype=torch.uint8, device=device)
        self._stream = torch.cuda.Stream() if device.type == "cuda" else None  # The default one cannot be recorded.

    def __call__(self, tiles: Tensor) -> Tensor:
        self._tiles.copy_(tiles)
        if not self._stream:
            self._result: Tensor = self._network(self._tiles)
        elif self._calls < _WARM_UP_CALLS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._result = self._network(self._tiles)
            torch.cuda.current_stream().wait_stream(self._stream)
        else:
            if self._calls == _WARM_UP_CALLS:
                self._graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                    self._result = self._network(self._tiles)
            self._graph.replay()
        self._calls += 1
        return self._result
