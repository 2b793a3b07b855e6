"""Which reference `defnet verify` holds the backends to."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from defnet_deploy.backends.onnx_cpu import CpuBackend
from defnet_deploy.backends.options import Options
from defnet_deploy.backends.probe import load_probe
from defnet_deploy.errors import CheckError
from defnet_deploy.export.parity import FP32_ERROR, Reference
from defnet_deploy.extras import has_extra, require_extra
from defnet_deploy.imaging.canvases.frame import Frame
from defnet_deploy.model.folder import Model
from defnet_deploy.model.precisions import FP32


def require_references(models: Iterable[Model]) -> None:
    """Only the bundled graphs are known to match PyTorch on whole photos: our tests hold them to it."""
    for model in models:
        if not model.is_bundled:
            require_extra("torch", f"only the bundled models can be verified without PyTorch: {model.name}")


def open_reference(model: Model, canvases: Sequence[Frame], options: Options) -> Reference:
    require_references([model])
    options = replace(options, precision=FP32.name)
    if not has_extra("torch"):
        return _graph_reference(model, canvases, options)
    from defnet_deploy.export.torch_reference import TorchReference

    return TorchReference(model, canvases, options, use_gpu=True)


def _graph_reference(model: Model, canvases: Sequence[Frame], options: Options) -> Reference:
    """To stand in for PyTorch, it must match the probe more closely than other backends."""
    backend, (tile, expected) = CpuBackend(model, options), load_probe(model)
    error = np.abs(backend.run(tile[None])[0] - expected).max()
    if not error <= FP32_ERROR:  # written so that NaN fails
        raise CheckError(
            f"{model.graph_path(FP32)} is off PyTorch's stored answer by {error:.2g}, so it cannot be the reference;"
            " reinstall defnet"
        )
    return Reference(model, canvases, options, backend, "the FP32 ONNX graph (held to PyTorch's stored probe)")
