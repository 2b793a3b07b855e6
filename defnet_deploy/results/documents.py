"""The table and the pages, which are rebuilt whole. A ledger of digests says which version is ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from defnet_deploy.files import file_digest, replacing, write_atomically
from defnet_deploy.results.naming import JOURNAL_FOLDER, SET_ASIDE_FOLDER
from defnet_deploy.results.set_aside import SetAside


class Documents:
    """Changing one needs the folder's lock."""

    def __init__(self, folder: Path, set_aside: SetAside) -> None:
        self._folder, self._set_aside = folder, set_aside
        self._ledger = folder / JOURNAL_FOLDER / "defnet-written.json"

    def is_users(self, name: str) -> bool:
        """Whether it is there, and not as we wrote it."""
        return (path := self._folder / name).exists() and file_digest(path) not in self._read_ledger().get(name, ())

    @contextmanager
    def replacing(self, name: str, *, keep_old: bool = False) -> Iterator[Path]:
        path = self._folder / name
        with replacing(path, self._ledger.parent) as temporary:
            yield temporary
            old, new = file_digest(path), file_digest(temporary)
            if old != new and path.exists() and (keep_old or self.is_users(name)):
                self._set_aside_document(name)
                old = new
            # Both are noted, in case this process ends before the new one is in place.
            write_atomically(self._ledger, msgspec.json.encode(self._read_ledger() | {name: [old, new]}))

    def discard(self, name: str, *, keep: bool = False) -> None:
        if self.is_users(name) or (keep and (self._folder / name).exists()):
            self._set_aside_document(name)
        (self._folder / name).unlink(missing_ok=True)

    def vouched(self) -> set[str]:
        """The digests of the set-aside documents that are as we wrote them."""
        return set(self._read_ledger().get(SET_ASIDE_FOLDER, ()))

    def vouch_for(self, digest: str) -> None:
        self._write_vouched({*self.vouched(), digest})

    def disown(self, digest: str) -> None:
        self._write_vouched(self.vouched() - {digest})

    def _write_vouched(self, digests: set[str]) -> None:
        write_atomically(self._ledger, msgspec.json.encode(self._read_ledger() | {SET_ASIDE_FOLDER: sorted(digests)}))

    def _set_aside_document(self, name: str) -> None:
        if not self.is_users(name):
            self.vouch_for(file_digest(self._folder / name))
        self._set_aside.take_document(name)

    def _read_ledger(self) -> dict[str, list[str]]:
        try:
            return msgspec.json.decode(self._ledger.read_bytes(), type=dict[str, list[str]])
        except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            return {}
