"""Progress on disk, as JSON. Each shard appends a line per finished photo to its own file.

JSON cannot hold a file name that is not UTF-8, so names are percent-encoded here, and nowhere else.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

import msgspec
from msgspec.structs import replace

from defnet_deploy.files import replacing, write_atomically
from defnet_deploy.results.records import FORMAT, Inventory, Record, Run
from defnet_deploy.results.shards import Shard
from defnet_deploy.settings import read_versioned

_MERGED, _INVENTORY = "defnet-merged.jsonl", "defnet-found.json"
_OURS = re.compile(rf"\d+-of-\d+\.jsonl|{_MERGED}")


def _escaped(path: str) -> str:
    return path if path.isascii() and "%" not in path else quote(os.fsencode(path), safe="/ :\\")


def _unescaped(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text)) if "%" in text else text


def read_run(path: Path) -> Run:
    run = read_versioned(path.read_bytes(), Run, FORMAT, str(path))
    return replace(run, input=_unescaped(run.input))


def write_run(path: Path, run: Run) -> None:
    content = msgspec.json.encode(replace(run, input=_escaped(run.input)), order="sorted")
    write_atomically(path, msgspec.json.format(content))


def _line(record: Record) -> bytes:
    if (image := _escaped(record.image)) != record.image:
        record = replace(record, image=image)
    return msgspec.json.encode(record) + b"\n"


def write_records(path: Path, records: Iterable[Record]) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.writelines(map(_line, records))
        file.flush()
        os.fsync(file.fileno())  # The files that it replaces are about to go.


def read_records(path: Path) -> Iterator[Record]:
    """A line cut short by a crash is passed over, so its photo is redone."""
    decoder = msgspec.json.Decoder(Record)
    with path.open("rb") as lines:
        for line in lines:
            try:
                record = decoder.decode(line)
            except (msgspec.DecodeError, UnicodeDecodeError):
                continue
            yield replace(record, image=_unescaped(record.image)) if "%" in record.image else record


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def files(self) -> list[Path]:
        return sorted(path for path in self.folder.glob("*.jsonl") if _OURS.fullmatch(path.name))

    def read(self) -> dict[str, Record]:
        """Each photo's latest record."""
        records: dict[str, Record] = {}
        for path in self.files():
            own = {record.image: record for record in read_records(path)}
            records |= {
                image: record
                for image, record in own.items()
                if image not in records or record.finished > records[image].finished
            }
        return records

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
        """Leave no trace of any other record, except in the files of running shards, which hold only their own."""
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

    def _file(self, shard: Shard) -> Path:
        return self.folder / f"{shard.name}.jsonl"
