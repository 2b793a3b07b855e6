"""Where a run works until its model is complete. Other people's files there, or in the model folder, are left alone."""

from contextlib import suppress
from pathlib import Path

from defnet_deploy.errors import DefnetError, FormatError
from defnet_deploy.files import PARTIAL_PATTERN
from defnet_deploy.model.description import DESCRIPTION_FILE, parse_description
from defnet_deploy.model.folder import CHECKPOINT_FILE, UNFINISHED_FOLDER
from defnet_deploy.training.publishing import MODEL_FILES

_MARKER, _LOCK = "defnet-training", "defnet-training.lock"
_OUR_NAMES = (CHECKPOINT_FILE, *MODEL_FILES)


class Workspace:
    def __init__(self, model_folder: Path) -> None:
        self.model_folder = model_folder
        self.path = model_folder / UNFINISHED_FOLDER
        self.checkpoint, self.lock = self.path / CHECKPOINT_FILE, self.path / _LOCK

    def require_free(self, *, overwrite: bool) -> None:
        """`overwrite` gives up a model or a run of ours, and nothing else."""
        folder, is_started, has_model = self.model_folder, self._is_started(), self.model_f1() is not None
        strangers = [
            *(() if is_started else (self.path / name for name in _OUR_NAMES)),
            *(() if is_started or has_model else (folder / name for name in MODEL_FILES)),
        ]
        if stranger := next(filter(Path.exists, strangers), None):
            raise DefnetError(f"{stranger} is not from a model of defnet's; move it, or choose another folder with -o")
        if not overwrite and self.checkpoint.exists():
            raise DefnetError(f"{folder} holds an unfinished run; use --resume, or --overwrite to start again")
        if not overwrite and has_model:
            raise DefnetError(f"{folder} holds a finished model; choose another folder with -o, or use --overwrite")

    def model_f1(self) -> float | None:
        """The validation F1 of the model that is there now."""
        try:
            return parse_description((self.model_folder / DESCRIPTION_FILE).read_bytes(), "").provenance.validation_f1
        except (OSError, FormatError):
            return None

    def create(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / _MARKER).touch()

    def clear(self) -> None:
        for name in _OUR_NAMES:
            (self.path / name).unlink(missing_ok=True)
        for leftover in self.path.glob(PARTIAL_PATTERN):
            leftover.unlink()

    def remove(self) -> None:
        self.clear()
        for name in (_MARKER, _LOCK):
            (self.path / name).unlink(missing_ok=True)
        with suppress(OSError):
            self.path.rmdir()

    def _is_started(self) -> bool:
        if (self.path / _MARKER).exists():
            return True
        with suppress(OSError), self.checkpoint.open("rb") as file:  # Release 0.2.0 left no marker.
            return b'{"position":' in file.read(64)
        return False
