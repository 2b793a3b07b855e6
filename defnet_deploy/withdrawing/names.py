"""The photos and subfolders that the user means to withdraw."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from defnet_deploy.errors import DefnetError
from defnet_deploy.results.edited_overrides import RowOwners
from defnet_deploy.results.naming import name_digest, paths_to
from defnet_deploy.results.state import FolderState
from defnet_deploy.screening.discovery import list_photos
from defnet_deploy.text import name_finder, spellings_of
from defnet_deploy.withdrawing.participants import photos_of


class Names:
    """A path may name what is in the table or the input folder, or what only the history or set-aside/ still knows."""

    def __init__(self, state: FolderState, paths: Sequence[str], participants: Sequence[str]) -> None:
        self._state, self._root = state, Path(state.run.input)
        rows: list[str] = [row.name for row in state.overrides.rows.values()] if state.overrides else []
        self._in_table = {path for image in state.images() for path in paths_to(image)}
        others = {
            path
            for image in (*rows, *(each.stem for each in state.folder.set_aside.pictures()))
            for path in paths_to(image)
        }
        self._find = name_finder(self._in_table | others)
        self._in_history = {digest for entry in state.history.entries for digest in entry.names}
        theirs, away = photos_of(state, participants)
        self.names = theirs.union(map(self._name_for, paths))
        self.digests = away.union(map(name_digest, self.names))
        self.rows = [name for name in rows if any(map(self.covers, spellings_of(name)))]
        """The `image` cells of overrides.csv that lie among them."""

    def covers(self, image: str) -> bool:
        return not self.names.isdisjoint(paths_to(image))

    def on_disk(self) -> list[str]:
        with suppress(DefnetError):
            if present := [path for name in self.names if (path := self._root / name).exists()]:
                return list_photos(present, within=self._root).images
        return []

    def _name_for(self, path: str) -> str:
        """A path through the input folder will do too."""
        spelt = path.rstrip("/\\"), os.path.relpath(Path(path).absolute(), self._root).replace(os.sep, "/")
        others = (name for each in spelt for name in sorted(spellings_of(each)) if self._is_elsewhere(name))
        if not (name := next(filter(None, map(self._find, spelt)), None) or next(others, None)):
            raise DefnetError(
                f"no photo or subfolder is called {path}; name it as the image column of results.csv does"
            )
        if name not in self._in_table and not (self._root / name).exists():
            self._refuse_former_name(name)
        return name

    def _is_elsewhere(self, name: str) -> bool:
        is_inside = name and not os.path.isabs(name) and {".", ".."}.isdisjoint(name.split("/"))
        return bool(is_inside and (name_digest(name) in self._in_history or os.path.exists(self._root / name)))

    def _refuse_former_name(self, name: str) -> None:
        """It may have been renamed because it was another patient's, so only the user can say whether it is to go."""
        owners, digest = RowOwners(self._state), name_digest(name)
        entries = (entry for entry in self._state.history.entries if digest in entry.names)
        if record := next(filter(None, map(owners.of, entries)), None):
            raise DefnetError(f"a photo of {name} is now called {record.image}; withdraw it by its present name")
