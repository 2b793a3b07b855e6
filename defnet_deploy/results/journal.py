"""Progress on disk: one line of JSON per finished photo, appended as it happens, in one file per shard."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

import msgspec
from msgspec.structs import replace

from defnet_deploy.files import write_atomically
from defnet_deploy.results.records import FORMAT, Record, Run
from defnet_deploy.settings import read_versioned


def _escaped(path: str) -> str:
    """JSON cannot hold a name that is not UTF-8; percent-encoding can."""
    return quote(os.fsencode(path), safe="/ :\\")


def _unescaped(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text)) if "%" in text else text


def read_run(path: Path) -> Run:
    run = read_versioned(path.read_bytes(), Run, FORMAT, str(path))
    return replace(run, input=_unescaped(run.input))


def write_run(path: Path, run: Run) -> None:
    content = msgspec.json.encode(replace(run, input=_escaped(run.input)), order="sorted")
    write_atomically(path, msgspec.json.format(content))


def read_journals(folder: Path) -> dict[str, Record]:
    """Each photo's latest record. A line cut short by a crash is passed over, so its photo is redone."""
    decoder = msgspec.json.Decoder(Record)
    records: dict[str, Record] = {}
    for path in sorted(folder.glob("*.jsonl")):
        own = {}
        with path.open("rb") as lines:
            for line in lines:
                with suppress(msgspec.DecodeError, UnicodeDecodeError):
                    record = decoder.decode(line)
                    if "%" in record.image:
                        record = replace(record, image=_unescaped(record.image))
                    own[record.image] = record
        records |= {
            image: record
            for image, record in own.items()
            if image not in records or record.finished > records[image].finished
        }
    return records


@contextmanager
def appending(path: Path) -> Iterator[Callable[[Record], None]]:
    with path.open("ab") as file:
        if file.tell():
            file.write(b"\n")  # ends a line that a crash may have left open

        def append(record: Record) -> None:
            file.write(msgspec.json.encode(replace(record, image=_escaped(record.image))) + b"\n")
            file.flush()

        yield append
