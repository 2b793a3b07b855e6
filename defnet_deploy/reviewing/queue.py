"""The order in which photos are reviewed. It stays as it is while a grader works through it."""

import time
from collections.abc import Callable
from itertools import islice
from typing import Literal, TypeAlias

import msgspec

from defnet_deploy.reporting.cohort import is_corrected
from defnet_deploy.results.records import Record
from defnet_deploy.results.rows import Row, rows_of
from defnet_deploy.results.stages import Stages
from defnet_deploy.reviewing.doubts import Doubt, Kind, find_doubts
from defnet_deploy.reviewing.mirror import Mirror, photo_id
from defnet_deploy.text import printable

Filter: TypeAlias = Literal["waiting", "doubtful", "reviewed", "corrected", "excluded", "all", Kind]

_PAGE = 100
_SHARE_OF_TIME = 0.05  # that may go into sorting again, while a run keeps changing the records


class Entry(msgspec.Struct):
    id: str
    name: str
    doubts: list[str]
    reviewed: bool
    corrected: bool
    excluded: str


class Progress(msgspec.Struct):
    total: int
    reviewed: int
    doubtful_left: int


class Page(msgspec.Struct):
    entries: list[Entry]
    matches: int
    has_more: bool
    progress: Progress


class Queue:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror, self._stages = mirror, Stages(mirror.run)
        self._sort()

    def page(self, wanted: Filter, search: str, after: str | None) -> Page:
        """`after` is the id of the last photo that the page already lists."""
        mirror = self._mirror
        if not after and self._sorted_at != mirror.revision and time.monotonic() > self._sort_again_at:
            self._sort()
        self._follow()
        passes, words = self._test(wanted), search.casefold().split()
        places = [place for place, photo in enumerate(self._order) if passes(mirror.images.get(photo))]
        for word in words:
            places = [place for place in places if word in self._searched[place]]
        start = self._order.index(after) if after in self._order else -1
        following = list(islice((place for place in places if place > start), _PAGE + 1))
        entries = [self.entry(self._stored_row(mirror.images[self._order[place]])) for place in following[:_PAGE]]
        return Page(entries, len(places), len(following) > _PAGE, self.progress())

    def entry(self, row: Row) -> Entry:
        image, override = row.record.image, row.override
        doubts = [doubt.text for doubt in self._doubts.get(image, ())]
        return Entry(photo_id(image), printable(image), doubts, override.reviewed, is_corrected(row), override.excluded)

    def progress(self) -> Progress:
        reviewed = {image for image, override in self._mirror.overrides.by_image.items() if override.reviewed}
        return Progress(len(self._mirror.images), len(reviewed), len(self._doubts.keys() - reviewed))

    def _sort(self) -> None:
        mirror, started = self._mirror, time.monotonic()
        rows = list(rows_of(mirror.run, mirror.records, mirror.images.values(), mirror.overrides))
        self._doubts: dict[str, list[Doubt]] = find_doubts(rows)
        images = [*self._doubts, *(row.record.image for row in rows if row.record.image not in self._doubts)]
        ids = {image: photo for photo, image in mirror.images.items()}
        self._order = [ids.get(image, "") for image in images]
        self._searched = [printable(image).casefold() for image in images]
        self._sorted_at = self._followed_to = mirror.revision
        self._sort_again_at = started + (time.monotonic() - started) / _SHARE_OF_TIME

    def _follow(self) -> None:
        """Photos that other commands have added since the queue was sorted join its end."""
        mirror = self._mirror
        if self._followed_to == mirror.revision:
            return
        added = sorted(mirror.images.keys() - {*self._order}, key=mirror.images.__getitem__)
        self._order += added
        self._searched += (printable(mirror.images[photo]).casefold() for photo in added)
        self._followed_to = mirror.revision

    def _stored_row(self, image: str) -> Row:
        record = self._mirror.records.get(image) or Record.unprocessed(image)
        return Row(record, self._mirror.overrides[image], self._stages)

    def _test(self, wanted: Filter) -> Callable[[str | None], bool]:
        """The test fails for None, which stands for a photo that has left since the queue was sorted."""
        overrides, records = self._mirror.overrides.by_image, self._mirror.records
        match wanted:
            case "all" | "waiting":
                done = {image for image, each in overrides.items() if each.reviewed and wanted == "waiting"}
                return lambda image: image is not None and image not in done
            case "reviewed" | "excluded":
                chosen = {image for image, override in overrides.items() if getattr(override, wanted)}
            case "corrected":
                chosen = {image for image, record in records.items() if record.corrections}
                chosen |= {image for image, override in overrides.items() if override.fovea or override.eye}
            case _:
                doubts = self._doubts.items()
                chosen = {image for image, own in doubts if any(wanted in ("doubtful", each.kind) for each in own)}
        return chosen.__contains__
