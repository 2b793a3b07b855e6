"""The model folder."""

import csv
import logging
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from defnet_deploy.errors import FormatError
from defnet_deploy.files import sha256
from defnet_deploy.model.description import DESCRIPTION_FILE, USABLE_F1, Description, parse_description
from defnet_deploy.model.identity import model_hash
from defnet_deploy.model.kinds import VESSELS
from defnet_deploy.model.precisions import FP16, INT8, Precision

logger = logging.getLogger(__name__)

DEFAULT_FOLDER = Path("defnet-model")
_BUNDLE = Path(__file__).parent.parent / "bundled"
BUNDLED_FOLDER = _BUNDLE / "model"
BUNDLED_MODELS = {"bundled": BUNDLED_FOLDER, "accurate": _BUNDLE / "accurate"}
BUNDLED_ANATOMY = {"arteries": _BUNDLE / "arteries", "landmarks": _BUNDLE / "landmarks"}
BUNDLED_GRADE = _BUNDLE / "grade"
_BY_NAME = BUNDLED_MODELS | BUNDLED_ANATOMY
SAMPLE_PHOTO = _BUNDLE / "retina.jpg"

_CLEARLY_WORSE = 0.1
"""In F1. Minutes of training come closer than this, even on photos that the bundled model was trained on."""
_USUAL_BUNDLED_F1 = 0.8
"""On the public test sets. It stands in where a folder did not record the bundled model's F1."""

WEIGHTS_FILE = "weights.safetensors"
PROBE_FILE = "probe.npz"
SPLIT_FILE = "split.csv"
UNFINISHED_FOLDER, CHECKPOINT_FILE = "unfinished", "checkpoint.safetensors"

GRAPH_INPUT, GRAPH_OUTPUT = "tiles", "probability"
GRAPH_AXES = {0: "batch", 2: "height", 3: "width"}
GRAPH_METADATA_KEY, GRAPH_FLOPS_KEY = "defnet", "flops_per_pixel"


@dataclass(frozen=True)
class Model:
    folder: Path
    description: Description

    @property
    def bundled_name(self) -> str | None:
        return next((name for name, path in _BY_NAME.items() if path.resolve() == self.folder.resolve()), None)

    @property
    def name(self) -> str:
        return self.bundled_name or str(self.folder)

    @property
    def is_bundled(self) -> bool:
        return self.bundled_name is not None

    @property
    def marks_vessels(self) -> bool:
        return self.description.outputs == VESSELS.outputs

    @property
    def has_failed(self) -> bool:
        return self.description.provenance.validation_f1 < USABLE_F1

    @property
    def is_fit_for_default(self) -> bool:
        """Whether it may be used unasked: its training succeeded, and the bundled model is not clearly better."""
        provenance = self.description.provenance
        bundled_f1 = _USUAL_BUNDLED_F1 if provenance.bundled_f1 is None else provenance.bundled_f1
        return not self.has_failed and provenance.validation_f1 >= bundled_f1 - _CLEARLY_WORSE

    @property
    def comparison(self) -> str:
        """A clause that gives the figures behind `is_fit_for_default`."""
        provenance = self.description.provenance
        own = f"its validation F1 is {provenance.validation_f1:.3f}"
        if self.has_failed:
            return f"{own}, so its training failed"
        if provenance.bundled_f1 is None:
            return f"{own}, and the bundled model usually scores about {_USUAL_BUNDLED_F1}"
        return f"{own}, and the bundled model scores {provenance.bundled_f1:.3f} on the same photos"

    @property
    def hash(self) -> str:
        return model_hash(self.description)

    def __str__(self) -> str:
        return f"{self.name} ({self.hash[:8]}, validation F1 {self.description.provenance.validation_f1:.3f})"

    def read_split(self) -> list[dict[str, str]]:
        """The photos that it has met; none if the list was deleted for sharing."""
        if not (path := self.folder / SPLIT_FILE).exists():
            return []
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            return list(csv.DictReader(file))

    def precisions_for(self, wanted: Iterable[Precision]) -> list[Precision]:
        """INT8 is for vessels only; beside it, an anatomy model runs in FP16."""
        return list(dict.fromkeys(FP16 if each == INT8 and not self.marks_vessels else each for each in wanted))

    def graph_path(self, precision: Precision) -> Path:
        return self.folder / precision.graph_file

    def export_command(self, precision: Precision) -> str:
        words = [self.name, precision.export_flag]
        if precision == FP16 and not self.marks_vessels:  # Exported beside any vessel model.
            words = [FP16.export_flag, *(() if self.is_bundled else ("--anatomy", self.name))]
        return f"`defnet export {shlex.join(filter(None, words))}`"

    def read_graph(self, precision: Precision) -> bytes:
        path = self.graph_path(precision)
        try:
            return path.read_bytes()
        except OSError as error:
            raise FormatError(f"cannot read {path}: {error.strerror}; run {self.export_command(precision)}") from None

    def check_graph(self, metadata: dict[str, str], precision: Precision) -> None:
        """Refuse a graph that was exported from other weights."""
        path, ours = self.graph_path(precision), self.description
        theirs = parse_description(metadata.get(GRAPH_METADATA_KEY, "").encode(), f"the description in {path}")
        if (theirs.weights_sha256, theirs.architecture) != (ours.weights_sha256, ours.architecture):
            raise FormatError(f"{path} was exported from another model; run {self.export_command(precision)}")


def load_model(folder: str | PathLike[str] | None = None) -> Model:
    """Open a model folder: by default ./defnet-model if it is fit for that, else the bundled one."""
    if folder is not None:
        is_name = str(folder) in _BY_NAME and not Path(folder, DESCRIPTION_FILE).exists()
        return _open(_BY_NAME[str(folder)] if is_name else Path(folder))
    if any((DEFAULT_FOLDER / name).exists() for name in (DESCRIPTION_FILE, WEIGHTS_FILE)):
        if (model := _open(DEFAULT_FOLDER)).is_fit_for_default:
            return model
        logger.warning("Passing over ./%s: %s. `--model %s` uses it anyway", model.name, model.comparison, model.name)
    return _open(BUNDLED_FOLDER)


def describe_model(folder: Path) -> Model:
    """Reads only the description, for a model that may never run. `check_weights` must come before it does."""
    if (folder / UNFINISHED_FOLDER / CHECKPOINT_FILE).exists() and not (folder / DESCRIPTION_FILE).exists():
        raise FormatError(f"training has not finished in {folder}; repeat its `defnet train` command with --resume")
    return Model(folder, parse_description(_read(folder, DESCRIPTION_FILE), str(folder / DESCRIPTION_FILE)))


def check_weights(model: Model) -> Model:
    if sha256(_read(model.folder, WEIGHTS_FILE)) != model.description.weights_sha256:
        raise FormatError(f"{model.folder / WEIGHTS_FILE} is damaged or from another model; restore it from a copy")
    return model


def _open(folder: Path) -> Model:
    return check_weights(describe_model(folder))


def _read(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except OSError as error:
        hint = "" if folder.exists() else f". The bundled models are called {', '.join(_BY_NAME)}"
        raise FormatError(f"{folder} is not a model folder: {error.filename}: {error.strerror}{hint}") from None
