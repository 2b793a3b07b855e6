"""The `torch` backend's CUDA graphs, over a simulated `torch.cuda` that computes on the CPU and keeps cuDNN's rule."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from defnet_deploy import Options
from defnet_deploy.backends.predictor import Predictor
from defnet_deploy.backends.pytorch import TorchBackend
from defnet_deploy.backends.pytorch_replay import MOST_GRAPHS, Replay
from defnet_deploy.settings import Preprocessing


class Simulated(torch.nn.Module):
    """A network that scales its tiles to 0-1. Like cuDNN, it plans once for each thread and shape."""

    outputs = 1

    def __init__(self):
        super().__init__()
        self.planned, self.recorded, self.recording = set(), [], None

    def forward(self, tiles):
        plan, result = (threading.current_thread(), tiles.shape), tiles / 255
        if self.recording:
            if plan not in self.planned:
                raise RuntimeError("operation not permitted when stream is capturing")
            self.recording.replay = lambda: result.copy_(tiles / 255)
            self.recorded.append(tiles.shape)
            result.fill_(torch.nan)  # Recording computes nothing.
        self.planned.add(plan)
        return result

    @contextmanager
    def record(self, graph, **options):
        self.recording = graph
        yield
        self.recording = None


@pytest.fixture
def network(monkeypatch):
    network, stream = Simulated(), SimpleNamespace(wait_stream=lambda other: None)
    calls = {"Stream": lambda: stream, "current_stream": lambda: stream, "stream": nullcontext}
    calls |= {"CUDAGraph": SimpleNamespace, "graph_pool_handle": object, "graph": network.record}
    for name, call in calls.items():
        monkeypatch.setattr(torch.cuda, name, call)
    return network


def test_each_thread_may_be_the_one_that_records(network):
    options = Options(precision="fp16", tile=64, stride=64)
    backend = TorchBackend(network, Preprocessing(), options, use_gpu=False)
    backend._replay = Replay(network)
    with closing(Predictor(backend, options)) as predictor:
        for pixels in np.random.default_rng(0).integers(0, 256, (5, 1, 96, 96), np.uint8):
            with ThreadPoolExecutor(1) as new_thread:
                stitched = new_thread.submit(predictor.probabilities, pixels, np.ones((96, 96), bool)).result()
            np.testing.assert_allclose(stitched, pixels / 255, atol=1e-6)
    assert len(network.recorded) == 1


@pytest.mark.parametrize("shapes", [8 * 3, MOST_GRAPHS + 5])
def test_no_shape_is_recorded_twice(shapes, network):
    replay = Replay(network)
    for level in range(4):
        for width in range(1, shapes + 1):
            assert replay(torch.full((1, 1, 1, width), level, dtype=torch.uint8)).eq(level / 255).all()
    assert len(network.recorded) == len(set(network.recorded)) == min(shapes, MOST_GRAPHS)
