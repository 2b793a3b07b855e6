"""Where users' files go when they are in the way: a dated folder, and within it one for each photo's content.

Names get reused, so only the content says whose picture it is when a patient is withdrawn.
"""

import os
import shutil
from collections.abc import Iterator, Mapping, Set
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import NamedTuple

from defnet_deploy.files import delete_and_prune
from defnet_deploy.results.naming import OUTPUTS, SET_ASIDE_FOLDER, Output, output_path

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

    def copy_document(self, name: str) -> None:
        shutil.copy2(self._results / name, self._free_place(name))

    def take_picture(self, name: str, photo_digest: str) -> None:
        self._move(self._results / name, f"{_PHOTO}{photo_digest or _UNKNOWN}/{name}")

    def taken_now(self) -> list[Path]:
        """The files that this command has set aside, documents first."""
        files = (path for path in self._folder.glob(f"{self.date}*/**/*") if path.is_file())
        return sorted(files, key=lambda path: (len(path.parts), path))

    def documents(self) -> list[Path]:
        return sorted(path for path in self._folder.glob(f"{_DATED}/*") if path.is_file())

    def pictures_not_of(self, digests: Set[str]) -> list[Path]:
        return sorted(picture.path for picture in self.pictures() if picture.digest not in digests)

    def withdraw(self, digests_by_stem: Mapping[str, str], staying: Mapping[str, str]) -> None:
        """Erases these photos' pictures. One whose content stays is given that photo's stem from `staying` instead."""
        for picture in self.pictures_of(digests_by_stem, staying):
            if stem := staying.get(picture.digest):
                self._move(picture.path, f"{_PHOTO}{picture.digest}/{output_path(picture.output, stem)}")
            delete_and_prune(picture.path, self._results)

    def pictures_of(self, digests_by_stem: Mapping[str, str], staying: Mapping[str, str]) -> list[Picture]:
        digests = set(digests_by_stem.values())
        theirs = (each for each in self.pictures() if each.stem in digests_by_stem or each.digest in digests)
        return [picture for picture in theirs if staying.get(picture.digest) != picture.stem]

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
