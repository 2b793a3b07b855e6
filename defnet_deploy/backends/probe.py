"""A tile with PyTorch's answer to it, stored at export. No backend sees a photo before it has matched that."""

import io
import zipfile

import numpy as np

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.backends.protocol import Backend
from defnet_deploy.errors import BackendError, FormatError
from defnet_deploy.files import write_atomically
from defnet_deploy.model import PROBE_FILE, Model

# As shares of the reference's peak, so that a blank answer fails however faint the model is.
_MAX_ERROR = {"fp32": 1e-3, "fp16": 0.05}


def save_probe(model: Model, tile: Pixels, probability: Floats) -> None:
    content = io.BytesIO()
    np.savez_compressed(content, tile=tile, probability=probability, weights=model.description.weights_sha256)
    write_atomically(model.folder / PROBE_FILE, content.getvalue())


def load_probe(model: Model) -> tuple[Pixels, Floats]:
    path, remedy = model.folder / PROBE_FILE, f"run {model.export_command('fp32')}"
    try:
        with np.load(path, allow_pickle=False) as probe:
            if str(probe["weights"]) != model.description.weights_sha256:
                raise FormatError(f"{path} belongs to other weights; {remedy}")
            return probe["tile"], probe["probability"]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise FormatError(f"{path} is missing or damaged; {remedy}") from None


def check_probe(model: Model, backend: Backend) -> None:
    tile, expected = load_probe(model)
    error = np.abs(backend.run(tile[None])[0] - expected).max()
    if not error <= _MAX_ERROR[backend.precision] * expected.max():  # written so that NaN fails
        raise BackendError(
            f"its answer to the probe tile is off by {error:.2g}; run {model.export_command(backend.precision)}"
        )
