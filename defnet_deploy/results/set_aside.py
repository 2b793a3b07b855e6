"""Where users' files go when they are in the way: a dated folder, and within it one for each photo's content.

Names get reused, so only the content says whose picture it is when a patient is withdrawn.
"""

import os
from collections.abc import Iterator, Mapping, Set
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import NamedTuple

from defnet_deploy.files import delete_and_prune
from defnet_deploy.results.naming import OUTPUTS, SET_ASIDE_FOLDER, Output, output_path

_DATED = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]T*"
_PHOTO, _UNKNOWN = "photo-", "unknown"


class _Picture(NamedTuple):
    path: Path
    digest: str
    output: Output
    stem: str


class SetAside:
    def __init__(self, results: Path) -> None:
        self._results, self._folder = results, results / SET_ASIDE_FOLDER
        self._dated = datetime.now().strftime("%Y-%m-%dT%H%M%S.%f")[:-3]

    def take_document(self, name: str) -> None:
        self._move(self._results / name, name)

    def take_picture(self, name: str, photo_digest: str) -> None:
        self._move(self._results / name, f"{_PHOTO}{photo_digest or _UNKNOWN}/{name}")

    def taken_now(self) -> list[Path]:
        """By this command, on any machine; documents first."""
        files = (path for path in self._folder.glob(f"{self._dated}*/**/*") if path.is_file())
        return sorted(files, key=lambda path: (len(path.parts), path))

    def documents(self) -> list[Path]:
        return sorted(path for path in self._folder.glob(f"{_DATED}/*") if path.is_file())

    def pictures_not_of(self, digests: Set[str]) -> list[Path]:
        return sorted(picture.path for picture in self._pictures() if picture.digest not in digests)

    def withdraw(self, digests_by_stem: Mapping[str, str], staying: Mapping[str, str]) -> None:
        """Erase these photos' pictures. One whose content stays is given that photo's stem from `staying` instead."""
        digests = set(digests_by_stem.values())
        for picture in list(self._pictures()):
            if picture.stem not in digests_by_stem and picture.digest not in digests:
                continue
            if (stem := staying.get(picture.digest)) == picture.stem:
                continue
            if stem:
                self._move(picture.path, f"{_PHOTO}{picture.digest}/{output_path(picture.output, stem)}")
            delete_and_prune(picture.path, self._results)

    def _move(self, source: Path, name: str) -> None:
        candidates = (self._folder / (self._dated + "+" * more) / name for more in count())
        target = next(path for path in candidates if not os.path.lexists(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        source.rename(target)

    def _pictures(self) -> Iterator[_Picture]:
        for photo in self._folder.glob(f"{_DATED}/{_PHOTO}*"):
            for output, (folder, suffix) in OUTPUTS.items():
                for path in filter(Path.is_file, (photo / folder).rglob(f"*{suffix}")):
                    stem = path.relative_to(photo / folder).as_posix().removesuffix(suffix)
                    yield _Picture(path, photo.name.removeprefix(_PHOTO), output, stem)
