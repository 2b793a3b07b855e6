"""The order in which photos are reviewed. It stays as it is while a grader works through it."""

import time
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from typing import Literal, TypeAlias

import msgspec

from defnet_deploy.results.records import Record
from defnet_deploy.results.rows import Row
from defnet_deploy.results.state import FolderState
from defnet_deploy.reviewing.doubts import Doubt, Doubts, Kind, rank
from defnet_deploy.reviewing.identifiers import photo_id
from defnet_deploy.reviewing.refusals import UnknownPhoto
from defnet_deploy.text import printable

Filter: TypeAlias = Literal["waiting", "doubtful", "reviewed", "corrected", "excluded", "no-avr", "all", Kind]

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
    def __init__(self, state: FolderState, *, is_blind: bool) -> None:
        self._state, self._is_blind = state, is_blind
        self._sort()

    def image(self, photo: str) -> str:
        """The name of the photo with that id."""
        self._follow()
        if (image := self._images.get(photo)) is None:
            raise UnknownPhoto
        return image

    def known(self, photo: str | None) -> list[str]:
        """The same as it was last seen, in a list that is empty for any other id. It needs no lock."""
        return [image] if (image := self._images.get(photo or "")) else []

    def identical_to(self, record: Record) -> list[str]:
        """The names of all rows that show the record's photo."""
        return sorted(self._showing(record.identity, record.pixels))

    def edited_since(self, entries: int) -> set[str]:
        """The photos of the history's entries after so many."""
        history = self._state.history
        related = (each for entry in history.entries[entries:] for each in history.entries_of(entry.photo))
        return self._showing(*(digest for each in related for digest in (each.photo, each.pixels)))

    def page(self, wanted: Filter, search: str, after: str | None) -> Page:
        """`after` is the id of the last photo that the page already lists."""
        if not after and self._sorted_at != self._state.revision and time.monotonic() > self._sort_again_at:
            self._sort()
        self._follow()
        words = _searchable(search).split()
        passes = self._test("all" if words else wanted)
        places = [place for place, photo in enumerate(self._order) if passes(self._images.get(photo))]
        for word in words:
            places = [place for place in places if word in self._searched[place]]
        start = self._order.index(after) if after in self._order else -1
        following = list(islice((place for place in places if place > start), _PAGE + 1))
        entries = [self.entry(self._state.filed_row(self._images[self._order[place]])) for place in following[:_PAGE]]
        return Page(entries, len(places), len(following) > _PAGE, self.progress())

    def entry(self, row: Row) -> Entry:
        image, excluded = row.record.image, row.corrections.excluded or ""
        doubts = [doubt.text for doubt in self._doubts.get(image, ())]
        return Entry(photo_id(image), printable(image), doubts, row.is_reviewed, row.is_corrected, excluded)

    def progress(self) -> Progress:
        self._follow()
        reviewed = self._marked["reviewed"]
        return Progress(len(self._images), len(reviewed), len(self._doubts.keys() - reviewed))

    def _sort(self) -> None:
        started, rows = time.monotonic(), self._state.rows()
        self._judge = Doubts([] if self._is_blind else rows)  # To be called an outlier would give a value away.
        self._index(rows)
        ranks = {image: rank(doubts) for image, doubts in self._doubts.items()}
        images = [
            *sorted(ranks, key=ranks.__getitem__),
            *(row.record.image for row in rows if row.record.image not in ranks),
        ]
        self._order = list(map(photo_id, images))
        self._searched = list(map(_searchable, images))
        self._sorted_at = self._state.revision
        self._sort_again_at = started + (time.monotonic() - started) / _SHARE_OF_TIME

    def _index(self, rows: list[Row]) -> None:
        self._inventory, self._entries = self._state.inventory, len(self._state.history.entries)
        self._images = {photo_id(row.record.image): row.record.image for row in rows}
        self._by_digest: dict[str, set[str]] = defaultdict(set)
        self._marked: dict[str, set[str]] = {mark: set() for mark in ("reviewed", "corrected", "excluded", "no-avr")}
        self._doubts: dict[str, list[Doubt]] = {}
        for row in rows:
            self.note(row)

    def note(self, row: Row) -> None:
        """Takes in a row as it now is. Its place in the order stays."""
        image, (doubts, has_avr) = row.record.image, self._judge.of(row)
        self._doubts.pop(image, None)
        self._doubts |= {image: doubts} if doubts else {}
        for digest in filter(None, (row.record.identity, row.record.pixels)):
            self._by_digest[digest].add(image)
        marks = row.is_reviewed, row.is_corrected, row.corrections.excluded, not has_avr
        for images, applies in zip(self._marked.values(), marks, strict=True):
            (images.add if applies else images.discard)(image)

    def _follow(self) -> None:
        """Takes in new edits. Photos that other commands have added since the queue was sorted join its end."""
        state = self._state
        if state.inventory is not self._inventory:
            self._index(state.rows())
            added = sorted(self._images.keys() - {*self._order}, key=self._images.__getitem__)
            self._order += added
            self._searched += (_searchable(self._images[photo]) for photo in added)
        for image in self.edited_since(self._entries):
            self.note(state.filed_row(image))
        self._entries = len(state.history.entries)

    def _showing(self, *digests: str) -> set[str]:
        return {image for digest in digests for image in self._by_digest.get(digest, ())}

    def _test(self, wanted: Filter) -> Callable[[str | None], bool]:
        """The test fails for None, which stands for a photo that has left since the queue was sorted."""
        if wanted in ("all", "waiting"):
            done = self._marked["reviewed"] if wanted == "waiting" else set()
            return lambda image: image is not None and image not in done
        if wanted in self._marked:
            return self._marked[wanted].__contains__
        doubts = self._doubts.items()
        return {image for image, own in doubts if any(wanted in ("doubtful", each.kind) for each in own)}.__contains__


def _searchable(text: str) -> str:
    """Without case and accents, which macOS spells otherwise than a keyboard does."""
    letters = unicodedata.normalize("NFKD", printable(text).casefold())
    return letters if letters.isascii() else "".join(each for each in letters if not unicodedata.combining(each))
