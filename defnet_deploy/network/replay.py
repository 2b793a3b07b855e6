"""CUDA graphs. A compact network's kernels are so short that launching them takes longer than running them."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import cycle
from typing import Generic, TypeVar

import torch

T = TypeVar("T")

_WARM_UP_CALLS = 2  # cuDNN must pick its kernels, and an optimiser make its state, before the capture.
_SIDE_STREAMS = 8


class Replayed(Generic[T]):
    """Calls `work`; on a GPU it soon records that call's kernels, and from then on launches them as one.

    So `work` must always use the same tensors, and read no value on the host. Its result is valid until the next call.
    """

    def __init__(self, work: Callable[[], T], device: torch.device) -> None:
        self._work, self._calls = work, 0
        self._stream = torch.cuda.Stream() if device.type == "cuda" else None  # The default one cannot be recorded.

    def __call__(self) -> T:
        if not self._stream:
            return self._work()
        if self._calls < _WARM_UP_CALLS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                result = self._work()
            torch.cuda.current_stream().wait_stream(self._stream)
            self._calls += 1
            return result
        if self._calls == _WARM_UP_CALLS:
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._result = self._work()
            self._calls += 1
        self._graph.replay()
        return self._result


def side_by_side(work: Callable[[torch.Tensor], None], tensors: Sequence[torch.Tensor]) -> None:
    """Does independent work on each tensor. On a GPU it takes several streams, which small kernels can share."""
    if not tensors[0].is_cuda:
        for tensor in tensors:
            work(tensor)
        return
    main, streams = torch.cuda.current_stream(), _side_streams()
    for stream in streams:
        stream.wait_stream(main)
    for tensor, stream in zip(tensors, cycle(streams)):
        with torch.cuda.stream(stream):
            work(tensor)
    for stream in streams:
        main.wait_stream(stream)


@cache
def _side_streams() -> list[torch.cuda.Stream]:
    return [torch.cuda.Stream() for _ in range(_SIDE_STREAMS)]
