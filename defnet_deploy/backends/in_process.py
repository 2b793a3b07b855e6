"""Networks so small that asking a GPU, or a parent process, would take longer than running them."""

from functools import cache
from pathlib import Path

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.backends.options import Options
from defnet_deploy.backends.protocol import Backend
from defnet_deploy.backends.runtimes import CPU
from defnet_deploy.backends.selection import open_backend
from defnet_deploy.model.folder import Model, load_model


def run_in_process(model: Model, inputs: Pixels) -> Floats:
    """The graph's answer to `inputs` (channels, H, W), which are neither padded nor tiled.

    It runs in FP32 on the caller's core, whatever the other networks' backend. Each process opens a model once.
    """
    answer: Floats = _opened(model.folder).run(inputs[None])[0]
    return answer


@cache
def _opened(folder: Path) -> Backend:
    return open_backend(load_model(folder), Options(backend=CPU.name, threads=1))
