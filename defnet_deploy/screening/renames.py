"""Recognises photos by their content, under a new name or in a folder that has moved."""

from collections import defaultdict
from collections.abc import Iterable

from defnet_deploy.results.records import Record
from defnet_deploy.screening.discovery import Listing
from defnet_deploy.screening.photos import Photos


def find_renames(records: dict[str, Record], listing: Listing, photos: Photos) -> dict[str, Record]:
    """For each listed name that holds a photo which has left its old name, that photo's record."""
    images, listed = listing.images, set(listing.images)
    recorded = [record for record in records.values() if record.digest and record.state]
    photos.read_ahead(each.image for each in recorded if each.image in listed and not photos.is_untouched(each))
    arrivals = [image for image in images if image not in records or photos.has_changed(records[image])]
    if not (recorded and arrivals):
        return {}

    states = {state for image in arrivals if (state := photos.state(image))}
    sizes = {state.size for state in states}

    def has_left(record: Record) -> bool:
        image = record.image
        is_only_a_link = image not in listed and listing.covers(image) and photos.state(image) in states
        return is_only_a_link or photos.has_changed(record) or photos.is_absent(image)

    departed: dict[tuple[int, str], list[Record]] = defaultdict(list)
    for record in sorted(recorded, key=lambda record: record.image):
        if (size := _size(record)) in sizes and has_left(record):
            departed[size, record.digest].append(record)

    # Renaming a folder leaves the files in it untouched, so those need not be read.
    by_state = {record.state: record for group in departed.values() for record in group}
    renames = {image: by_state.pop(photos.state(image)) for image in arrivals if photos.state(image) in by_state}
    for record in renames.values():
        departed[_size(record), record.digest].remove(record)
    for image, key in _contents((image for image in arrivals if image not in renames), departed, photos):
        if group := departed.get(key):
            # Among identical files, the one with the same inode or name is the likeliest.
            group.sort(key=lambda record: _likeness(record, image, photos))
            renames[image] = group.pop()
    return renames


def holds_the_same_photos(records: dict[str, Record], images: list[str], photos: Photos, *, every: bool) -> bool:
    """Whether most of the recorded photos are there, or `every` one."""
    recorded = {image: (_size(record), record.digest) for image, record in records.items() if record.digest}
    untouched = {image for image in images if image in recorded and photos.is_untouched(records[image])}
    known, found = set(recorded.values()), {recorded[image] for image in untouched}
    found.update(key for _, key in _contents((image for image in images if image not in untouched), known, photos))
    return known <= found if every else 2 * len(known & found) > len(known)


def _contents(
    images: Iterable[str], wanted: Iterable[tuple[int, str]], photos: Photos
) -> list[tuple[str, tuple[int, str]]]:
    """Size and digest, of those whose size is wanted."""
    sizes = {size for size, _ in wanted}
    candidates = {image: state.size for image in images if (state := photos.state(image)) and state.size in sizes}
    photos.read_ahead(candidates)
    return [(image, (size, photos.digest(image))) for image, size in candidates.items()]


def _likeness(record: Record, image: str, photos: Photos) -> tuple[bool, bool]:
    old, new = record.state, photos.state(image)
    return bool(old and new and old.inode == new.inode), record.image.rpartition("/")[2] == image.rpartition("/")[2]


def _size(record: Record) -> int:
    return record.state.size if record.state else -1
