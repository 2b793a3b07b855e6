"""A study on disk: the user's choices, each photo's identifier, and a line for each pair of photos that was compared.

A pair keeps only its verdict and its changes, so nothing here could identify an eye.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec

from defnet_deploy.comparing.comparison import Comparison
from defnet_deploy.errors import FormatError
from defnet_deploy.files import appending_lines, write_atomically
from defnet_deploy.results.naming import JOURNAL_FOLDER, name_digest
from defnet_deploy.results.records import FileState
from defnet_deploy.results.shards import Shard
from defnet_deploy.results.study.identifiers import Identifier

Eyes: TypeAlias = Literal["both", "right"]
_SETTINGS, _MERGED = "defnet-study.json", "pairs-merged.jsonl"


class Settings(msgspec.Struct, frozen=True):
    """It has either a pattern or a table."""

    names: str = ""
    ids: str = ""
    """The table's absolute path, escaped."""
    eyes: Eyes = "both"
    identifiers: dict[str, Identifier] = {}
    """By the digest of the photo's name."""


class Pair(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The photos are known by their pixels' digests, and the smaller comes first."""

    first: str
    second: str
    made_from: str
    """The comparison's fingerprint. It is empty if a photo could not be read."""
    comparison: Comparison
    finished: float


Pairs: TypeAlias = dict[tuple[str, str], Pair]


def participant_digest(participant: str) -> str:
    """How a withdrawn one is remembered."""
    return name_digest(f"participant\0{participant}")


class StudyStore:
    def __init__(self, results: Path) -> None:
        self._folder = results / JOURNAL_FOLDER

    def marks(self) -> dict[Path, FileState | None]:
        """They change whenever anything is written."""
        return {path: FileState.of(path) for path in (self._folder / _SETTINGS, *self._files())}

    def read_settings(self) -> Settings | None:
        try:
            return msgspec.json.decode((self._folder / _SETTINGS).read_bytes(), type=Settings)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise FormatError(f"{self._folder / _SETTINGS} is damaged; delete it, and run `defnet study`") from None

    def write_settings(self, settings: Settings) -> None:
        write_atomically(self._folder / _SETTINGS, msgspec.json.encode(settings))

    def read_pairs(self) -> Pairs:
        """Each one's latest. A line that a crash has cut short is passed over, so its pair is compared again."""
        decode, pairs = msgspec.json.Decoder(Pair).decode, []
        for line in (line for path in self._files() for line in path.read_bytes().splitlines()):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                pairs.append(decode(line))
        return {(pair.first, pair.second): pair for pair in sorted(pairs, key=lambda pair: pair.finished)}

    @contextmanager
    def appending(self, shard: Shard) -> Iterator[Callable[[Pair], None]]:
        with appending_lines(self._folder / f"pairs-{shard.name}.jsonl") as append:
            yield lambda pair: append(msgspec.json.encode(pair))

    def rewrite_pairs(self, pairs: Iterable[Pair]) -> None:
        """Leaves no trace of any other. Needs the folder's lock, with no run at work."""
        write_atomically(self._folder / _MERGED, msgspec.json.Encoder().encode_lines(pairs))
        for path in set(self._files()) - {self._folder / _MERGED}:
            path.unlink()

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("pairs-*.jsonl"))
