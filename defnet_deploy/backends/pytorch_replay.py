"""CUDA graphs. A compact network's kernels are so short that launching them takes longer than running them."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

_WARM_UP_CALLS = 2
MOST_GRAPHS = 64
"""Eight cameras give the artery model 8 shapes, each in three batch sizes."""


class _Graph(NamedTuple):
    kernels: torch.cuda.CUDAGraph
    tiles: Tensor
    result: Tensor


class Replay:
    """A network on a GPU, whose kernels are recorded once for each shape of tiles, and from then on launched as one.

    Callers must take turns. A result is valid until the next call, since all graphs share their working memory.
    """

    def __init__(self, network: nn.Module) -> None:
        self._network = network
        self._graphs: dict[torch.Size, _Graph] = {}
        self._stream = torch.cuda.Stream()  # The default one cannot be recorded.
        self._pool: Any = None

    def __call__(self, tiles: Tensor) -> Tensor:
        if tiles.shape not in self._graphs:
            if len(self._graphs) == MOST_GRAPHS:  # Making room would record a cycle of shapes again and again.
                result: Tensor = self._network(tiles)
                return result
            self._graphs[tiles.shape] = self._record(tiles.clone(memory_format=torch.contiguous_format))
        graph = self._graphs[tiles.shape]
        graph.tiles.copy_(tiles)
        graph.kernels.replay()
        return graph.result

    def clear(self) -> None:
        self._graphs.clear()

    def _record(self, tiles: Tensor) -> _Graph:
        """Warms up and records in one call: cuDNN keeps its plans for each thread, and planning spoils a recording."""
        if not self._graphs:  # A pool ends with its last graph.
            self._pool = torch.cuda.graph_pool_handle()
        self._stream.wait_stream(torch.cuda.current_stream())
        # Around the recording too, since one that fails does not put the thread's stream back.
        with torch.cuda.stream(self._stream):
            for _ in range(_WARM_UP_CALLS):
                self._network(tiles)
            kernels = torch.cuda.CUDAGraph()
            with torch.cuda.graph(kernels, pool=self._pool, stream=self._stream, capture_error_mode="thread_local"):
                result = self._network(tiles)
        torch.cuda.current_stream().wait_stream(self._stream)
        return _Graph(kernels, tiles, result)
