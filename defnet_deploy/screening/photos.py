"""The input folder as it is now: which files are there, and what they hold."""

import logging
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from defnet_deploy.files import file_digest
from defnet_deploy.hardware import available_cores
from defnet_deploy.parallel import bounded_map
from defnet_deploy.results.records import FileState, Record

logger = logging.getLogger(__name__)

_MANY = 1000


class Photos:
    """Asks the disk nothing twice."""

    def __init__(self, root: Path, mounts: Iterable[str]) -> None:
        self._root, self._mounts = str(root), set(mounts)
        self._digests: dict[str, str] = {}
        self.state = cache(self._state)
        self._entries = cache(self._list)

    def is_absent(self, image: str) -> bool:
        """From a folder that was read without error. What is unreadable or unmounted may still be there."""
        folder = ""
        for name in image.split("/"):
            if (entries := self._entries(folder)) is None:
                return False
            folder = f"{folder}/{name}".removeprefix("/")
            if name not in entries:
                return not any(
                    f"{image}/".startswith(f"{mount}/") and len(mount) >= len(folder) for mount in self._mounts
                )
        return False

    def digest(self, image: str) -> str:
        """The digest is empty if the file cannot be read."""
        if image not in self._digests:
            self._digests[image] = file_digest(Path(self._root, image))
        return self._digests[image]

    def read_ahead(self, images: Iterable[str]) -> None:
        if len(unread := [image for image in images if image not in self._digests]) >= _MANY:
            logger.warning("Reading %s photos that were moved or touched, to recognise them", f"{len(unread):,}")
        for _ in bounded_map(self.digest, unread, 2 * available_cores()):
            pass

    def is_untouched(self, record: Record) -> bool:
        return self.state(record.image) == record.state

    def has_changed(self, record: Record) -> bool:
        """Whether other content is known to bear the record's name."""
        if self.is_untouched(record) or not (state := self.state(record.image)) or not record.state:
            return False
        return state.size != record.state.size or self.digest(record.image) not in ("", record.digest)

    def _state(self, image: str) -> FileState | None:
        return FileState.of(f"{self._root}/{image}")

    def _list(self, folder: str) -> set[str] | None:
        path = Path(self._root, folder)
        try:
            entries = set(os.listdir(path))
            is_unmounted = not entries and folder in self._mounts and path.stat().st_dev == path.parent.stat().st_dev
        except OSError:
            return None
        return None if is_unmounted else entries
