"""The model folder and its description."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import msgspec

from defnet_deploy.errors import FormatError
from defnet_deploy.files import sha256, write_atomically
from defnet_deploy.settings import Architecture, Preprocessing, Settings, read_versioned

FORMAT = 1
DEFAULT_FOLDER = Path("defnet-model")
BUNDLED_FOLDER = Path(__file__).parent / "bundled" / "model"
SAMPLE_PHOTO = Path(__file__).parent / "bundled" / "retina.jpg"

DESCRIPTION_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
PROBE_FILE = "probe.npz"
SPLIT_FILE = "split.csv"
GRAPH_FILES = {"fp32": "model.onnx", "fp16": "model.fp16.onnx"}
UNFINISHED_FOLDER = "unfinished"

GRAPH_INPUT, GRAPH_OUTPUT = "tiles", "probability"
GRAPH_AXES = {0: "batch", 2: "height", 3: "width"}
GRAPH_METADATA_KEY, GRAPH_FLOPS_KEY = "defnet", "flops_per_pixel"

Precision: TypeAlias = Literal["fp32", "fp16"]


class Provenance(Settings, frozen=True):
    validation_f1: float
    training_photos: dict[str, int]
    validation_photos: dict[str, int]
    steps: int
    minutes: float
    device: str
    versions: dict[str, str]
    recipe: dict[str, Any]


class Description(Settings, frozen=True):
    """The content of model.json, and of each graph's metadata."""

    format: int
    architecture: Architecture
    preprocessing: Preprocessing
    threshold: Annotated[float, msgspec.Meta(gt=0, lt=1)]
    weights_sha256: str
    provenance: Provenance

    def save(self, folder: Path) -> None:
        write_atomically(folder / DESCRIPTION_FILE, msgspec.json.format(msgspec.json.encode(self)) + b"\n")


@dataclass(frozen=True)
class Model:
    folder: Path
    description: Description

    @property
    def is_bundled(self) -> bool:
        return self.folder.resolve() == BUNDLED_FOLDER.resolve()

    @property
    def hash(self) -> str:
        """Covers all that shapes a mask."""
        about = self.description
        parts = about.weights_sha256, about.architecture, about.preprocessing, about.threshold
        return sha256(msgspec.json.encode(parts))[:16]

    def __str__(self) -> str:
        name = "bundled" if self.is_bundled else self.folder
        return f"{name} ({self.hash[:8]}, validation F1 {self.description.provenance.validation_f1:.3f})"

    def graph_path(self, precision: Precision) -> Path:
        return self.folder / GRAPH_FILES[precision]

    def export_command(self, precision: Precision) -> str:
        return f"`defnet export {self.folder}{' --fp16' if precision == 'fp16' else ''}`"

    def read_graph(self, precision: Precision) -> bytes:
        path = self.graph_path(precision)
        try:
            return path.read_bytes()
        except OSError as error:
            raise FormatError(f"cannot read {path}: {error.strerror}; run {self.export_command(precision)}") from None

    def check_graph(self, metadata: dict[str, str], precision: Precision) -> None:
        """Refuse a graph that was exported from other weights."""
        path, ours = self.graph_path(precision), self.description
        theirs = _parse(metadata.get(GRAPH_METADATA_KEY, "").encode(), f"the description in {path}")
        if (theirs.weights_sha256, theirs.architecture) != (ours.weights_sha256, ours.architecture):
            raise FormatError(f"{path} was exported from another model; run {self.export_command(precision)}")


def load_model(folder: str | PathLike[str] | None = None) -> Model:
    """Open a model folder: by default ./defnet-model if training has finished there, else the bundled one."""
    if folder is None:
        has_model = any(path.name != UNFINISHED_FOLDER for path in DEFAULT_FOLDER.glob("[!.]*"))
        folder = DEFAULT_FOLDER if has_model else BUNDLED_FOLDER
    folder = Path(folder)
    if (folder / UNFINISHED_FOLDER).is_dir() and not (folder / DESCRIPTION_FILE).exists():
        raise FormatError(f"training has not finished in {folder}; go on with `defnet train --resume`")
    try:
        description = _parse((folder / DESCRIPTION_FILE).read_bytes(), str(folder / DESCRIPTION_FILE))
        weights = (folder / WEIGHTS_FILE).read_bytes()
    except OSError as error:
        raise FormatError(f"{folder} is not a model folder: {error.filename}: {error.strerror}") from None
    if sha256(weights) != description.weights_sha256:
        raise FormatError(f"{folder / WEIGHTS_FILE} is damaged or from another model; restore it from a copy")
    return Model(folder, description)


def _parse(content: bytes, name: str) -> Description:
    return read_versioned(content, Description, FORMAT, name)
