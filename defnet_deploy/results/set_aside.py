"""Where users' files go when they are in the way: a dated folder, and within it one for each photo's content.

Names get reused, so only the content says whose picture it is when a patient is withdrawn.
"""

import os
from collections.abc import Iterator
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import NamedTuple

from defnet_deploy.results.naming import OUTPUTS, SET_ASIDE_FOLDER, Output

_DATED = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]T*"
_PHOTO, _UNKNOWN = "photo-", "unknown"


class Picture(NamedTuple):
    path: Path
    digest: str
    output: Output
    stem: str


class SetAside:
    def __init__(self, results: Path) -> None:
        self._results, self._folder = results, results / SET_ASIDE_FOLDER
        self.date = datetime.now().strftime("%Y-%m-%dT%H%M%S.%f")[:-3]

    def take_document(self, name: str) -> None:
        self._move(self._results / name, name)

    def take_picture(self, name: str, photo_digest: str) -> None:
        self._move(self._results / name, f"{_PHOTO}{photo_digest or _UNKNOWN}/{name}")

    def taken_now(self) -> list[Path]:
        """The files that this command has set aside, documents first."""
        files = (path for path in self._folder.glob(f"{self.date}*/**/*") if path.is_file())
        return sorted(files, key=lambda path: (len(path.parts), path))

    def documents(self) -> list[Path]:
        return sorted(path for path in self._folder.glob(f"{_DATED}/*") if path.is_file())

    def pictures(self) -> Iterator[Picture]:
        for photo in self._folder.glob(f"{_DATED}/{_PHOTO}*"):
            for output, (folder, suffix) in OUTPUTS.items():
                for path in filter(Path.is_file, (photo / folder).rglob(f"*{suffix}")):
                    stem = path.relative_to(photo / folder).as_posix().removesuffix(suffix)
                    yield Picture(path, photo.name.removeprefix(_PHOTO), output, stem)

    def _move(self, source: Path, name: str) -> None:
        source.rename(self._free_place(name))

    def _free_place(self, name: str) -> Path:
        candidates = (self._folder / (self.date + "+" * more) / name for more in count())
        place = next(path for path in candidates if not os.path.lexists(path))
        place.parent.mkdir(parents=True, exist_ok=True)
        return place
