"""Knows photos again: by their files on disk, and by the digests that the history has of them."""

import logging
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.files import content_digest, file_digest
from defnet_deploy.hardware import available_cores
from defnet_deploy.imaging.decoding.photo import DIGEST_SIDE
from defnet_deploy.imaging.decoding.reading import read_photo
from defnet_deploy.parallel import ordered_map
from defnet_deploy.results.history import History, entry_for
from defnet_deploy.results.naming import path_digests
from defnet_deploy.results.records import FileState, Record

logger = logging.getLogger(__name__)

_MANY = 1000


def is_in_place(record: Record, input_folder: str) -> bool:
    """Whether the record's photo lies, unchanged, under its recorded name."""
    path = Path(input_folder, record.image)
    return FileState.of(path) == record.state or file_digest(path) == record.digest != ""


def read_recorded(record: Record, input_folder: str) -> bytes:
    """The record's photo. Raises `PhotoError` if it is out of reach, or is now another."""
    try:
        content = (path := Path(input_folder, record.image)).read_bytes()
    except OSError as error:
        remedy = "Connect its disk; or if it has moved, run `defnet segment` on its new place"
        raise PhotoError(Cause.UNREADABLE, f"the photo is out of reach: {path}: {error.strerror}. {remedy}") from None
    if content_digest(content) != record.digest:
        raise PhotoError(Cause.NOT_PROCESSED, "the photo has changed since it was segmented; run `defnet segment`")
    return content


def pixels_of(path: Path, digest: str) -> str:
    """The digest of a photo's pixels. It is empty unless the file has that digest, and can be decoded."""
    try:
        return read_photo(path, DIGEST_SIDE).digest() if file_digest(path) == digest else ""
    except PhotoError:
        return ""


def link_photos(history: History, records: Iterable[Record], input_folder: str) -> None:
    """Tells the history the present name and digests of each of these photos that it knows."""
    known = [(record, entries) for record in records if (entries := history.entries_for(record))]
    # Releases before 0.5.0 recorded no digest of the pixels.
    unread = [
        record
        for record, entries in known
        if record.result and not (record.pixels or any(entry.pixels for entry in entries))
    ]
    if len(unread) >= _MANY:
        logger.warning("Reading %s corrected photos, to know them by their pixels", f"{len(unread):,}")
    found = ordered_map(lambda each: pixels_of(Path(input_folder, each.image), each.digest), unread, available_cores())
    read = {record.image: replace(record, pixels=pixels) for record, pixels in zip(unread, found, strict=True)}
    for record, entries in known:
        record, names = read.get(record.image, record), path_digests(record.image)
        of_this_file = (
            each for each in entries if each.photo == record.identity and record.pixels in ("", each.pixels)
        )
        if not any(entry.names == names for entry in of_this_file):
            history.add(entry_for(record, "defnet", {}))
