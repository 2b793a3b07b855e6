"""The places of the photos' output files. A file is ours while its photo's record knows it."""

from pathlib import Path

from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.files import content_digest, file_digest
from defnet_deploy.imaging.markings import read_drawing
from defnet_deploy.imaging.writing import mask_png
from defnet_deploy.results.naming import OUTPUTS, Output
from defnet_deploy.results.records import FileState, SeenFile


class Outputs:
    """Names are POSIX paths from the results folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def state(self, name: str) -> FileState | None:
        return FileState.of(f"{self.folder}/{name}")

    def in_use(self) -> list[Output]:
        """The outputs whose folder exists."""
        return [output for output, (folder, _) in OUTPUTS.items() if (self.folder / folder).is_dir()]

    def holds(self, name: str, file: SeenFile) -> bool:
        """Whether that is the file, as it was last seen."""
        if not (state := self.state(name)) or state.size != file.size:
            return False
        path = self.folder / name
        return file.is_in(state) or file.digest == file_digest(path) or file.digest == mask_digest(path.read_bytes())


def mask_digest(content: bytes) -> str | None:
    """The digest of the same mask as we would write it. It is empty for no mask, and None for a broken file."""
    try:
        return content_digest(mask_png(read_drawing(content)))
    except PhotoError as error:
        return None if error.cause == Cause.DAMAGED or not content.strip(b"\0") else ""
