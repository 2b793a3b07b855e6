"""Progress on disk, as JSON. Each shard appends a line per finished photo to its own file.

JSON cannot hold a file name that is not UTF-8, so names are percent-encoded here, and nowhere else.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

import msgspec
from msgspec.structs import replace

from defnet_deploy.errors import FormatError
from defnet_deploy.files import replacing, write_atomically
from defnet_deploy.results.migration import Migration, OldRun
from defnet_deploy.results.naming import JOURNAL_FOLDER, RUN_FILE
from defnet_deploy.results.records import Inventory, Record
from defnet_deploy.results.runs import FORMAT, Run
from defnet_deploy.results.shards import Shard
from defnet_deploy.settings import Versioned, read_versioned

_MERGED, _INVENTORY, _WITHDRAWN = "defnet-merged.jsonl", "defnet-found.json", "defnet-withdrawn.json"
_OURS = re.compile(rf"\d+-of-\d+\.jsonl|{_MERGED}")
_UNKNOWN_RUN = OldRun(
    format=3, input="", model="", model_name="", threshold=0, tile=0, stride=0, save=frozenset(), measure=False
)


def _escaped(path: str) -> str:
    return path if path.isascii() and "%" not in path else quote(os.fsencode(path), safe="/ :\\")


def _unescaped(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text)) if "%" in text else text


def _with_names(record: Record, convert: Callable[[str], str]) -> Record:
    if given := record.given_mask:
        return replace(record, image=convert(record.image), given_mask=replace(given, path=convert(given.path)))
    return record if (image := convert(record.image)) == record.image else replace(record, image=image)


def _line(record: Record) -> bytes:
    return msgspec.json.encode(_with_names(record, _escaped)) + b"\n"


def write_records(path: Path, records: Iterable[Record]) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.writelines(map(_line, records))
        file.flush()
        os.fsync(file.fileno())  # The files that it replaces are about to go.


class Journal:
    def __init__(self, results: Path) -> None:
        self.folder, self.run_file = results / JOURNAL_FOLDER, results / RUN_FILE

    def read_run(self) -> Run:
        stored = self._stored_run()
        run = Migration(stored).run if isinstance(stored, OldRun) else stored
        return replace(run, input=_unescaped(run.input))

    def write_run(self, run: Run) -> None:
        content = msgspec.json.encode(replace(run, input=_escaped(run.input)), order="sorted")
        write_atomically(self.run_file, msgspec.json.format(content))

    def files(self) -> list[Path]:
        return sorted(path for path in self.folder.glob("*.jsonl") if _OURS.fullmatch(path.name))

    def read(self) -> dict[str, Record]:
        """Each photo's latest record."""
        records: dict[str, Record] = {}
        for path in self.files():
            own = {record.image: record for record in self.records_in(path)}
            records |= {
                image: record
                for image, record in own.items()
                if image not in records or record.finished > records[image].finished
            }
        return records

    def records_in(self, path: Path, from_byte: int = 0) -> Iterator[Record]:
        """A line cut short by a crash is passed over, so its photo is redone. A killed upgrade leaves both formats."""
        stored: Run | OldRun = _UNKNOWN_RUN
        with suppress(OSError, FormatError):
            stored = self._stored_run()
        current = msgspec.json.Decoder(Record).decode
        decoders = [Migration(stored).record, current] if isinstance(stored, OldRun) else [current]
        with path.open("rb") as lines:
            lines.seek(from_byte)
            for line in lines:
                for decode in decoders:
                    try:
                        record = decode(line)
                    except (msgspec.DecodeError, UnicodeDecodeError):
                        continue
                    yield _with_names(record, _unescaped) if b"%" in line else record
                    break

    @contextmanager
    def appending(self, shard: Shard) -> Iterator[Callable[[Record], None]]:
        with self._file(shard).open("ab") as file:
            if file.tell():
                file.write(b"\n")  # ends a line that a crash may have left open

            def append(record: Record) -> None:
                file.write(_line(record))
                file.flush()

            yield append

    def rewrite(self, records: Iterable[Record], running: list[Shard]) -> None:
        """Leaves no trace of any other record, except in the files of running shards, which hold only their own."""
        write_records(self.folder / _MERGED, records)
        for path in set(self.files()) - {self.folder / _MERGED, *map(self._file, running)}:
            path.unlink()

    def read_inventory(self) -> Inventory | None:
        try:
            stored = msgspec.json.decode((self.folder / _INVENTORY).read_bytes(), type=Inventory)
        except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            return None
        return Inventory(list(map(_unescaped, stored.images)), list(map(_unescaped, stored.mounts)))

    def write_inventory(self, inventory: Inventory) -> None:
        stored = Inventory(list(map(_escaped, inventory.images)), list(map(_escaped, inventory.mounts)))
        write_atomically(self.folder / _INVENTORY, msgspec.json.encode(stored))

    def read_withdrawn(self) -> dict[str, int]:
        """The digests of withdrawn photos. Each has its size, so that other photos need not be read."""
        if not (path := self.folder / _WITHDRAWN).exists():
            return {}
        try:
            return msgspec.json.decode(path.read_bytes(), type=dict[str, int])
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise FormatError(f"{path} is damaged; restore it, or delete it and withdraw those photos again") from None

    def write_withdrawn(self, sizes: dict[str, int]) -> None:
        write_atomically(self.folder / _WITHDRAWN, msgspec.json.encode(sizes, order="sorted"))

    def _stored_run(self) -> Run | OldRun:
        content, name = self.run_file.read_bytes(), str(self.run_file)
        if read_versioned(content, Versioned, FORMAT, name).format < FORMAT:
            return read_versioned(content, OldRun, FORMAT, name)
        return read_versioned(content, Run, FORMAT, name)

    def _file(self, shard: Shard) -> Path:
        return self.folder / f"{shard.name}.jsonl"
