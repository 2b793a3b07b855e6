"""A tile with PyTorch's answer to it, stored at export. No backend sees a photo before it has matched that."""

import io
import zipfile

import numpy as np

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.backends.protocol import Backend
from defnet_deploy.errors import BackendFault, FormatError
from defnet_deploy.files import write_atomically
from defnet_deploy.model.folder import PROBE_FILE, Model
from defnet_deploy.model.precisions import FP32


def save_probe(model: Model, tile: Pixels, probability: Floats) -> None:
    """Both are (channels, H, W); a single channel is stored without its axis."""
    content, tile, probability = io.BytesIO(), tile.squeeze(), probability.squeeze()
    np.savez_compressed(content, tile=tile, probability=probability, weights=model.description.weights_sha256)
    write_atomically(model.folder / PROBE_FILE, content.getvalue())


def load_probe(model: Model) -> tuple[Pixels, Floats]:
    path, remedy = model.folder / PROBE_FILE, f"run {model.export_command(FP32)}"
    try:
        with np.load(path, allow_pickle=False) as probe:
            if str(probe["weights"]) != model.description.weights_sha256:
                raise FormatError(f"{path} belongs to other weights; {remedy}")
            return np.array(probe["tile"], ndmin=3), np.array(probe["probability"], ndmin=3)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise FormatError(f"{path} is missing or damaged; {remedy}") from None


def check_probe(model: Model, backend: Backend) -> None:
    tile, expected = load_probe(model)
    errors = np.sort(np.abs(backend.run(tile[None])[0] - expected), axis=None)
    error = errors[-1 - int(backend.precision.probe_outliers * len(errors))]
    if not error <= backend.precision.probe_error * expected.max():  # written so that NaN fails
        remedy = "use another backend" if backend.on_gpu else f"run {model.export_command(backend.precision)}"
        raise BackendFault(f"its answer to the probe tile is off by {error:.2g}; {remedy}")
