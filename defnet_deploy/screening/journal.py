"""Progress on disk: one line of JSON per finished photo, appended as it happens, in one file per shard."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from defnet_deploy.screening.records import Record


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
            file.write(msgspec.json.encode(record) + b"\n")
            file.flush()

        yield append
