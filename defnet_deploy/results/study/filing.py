"""Files a folder's rows under their participants and eyes, by the comparisons that have been made."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from defnet_deploy.comparing.comparison import Comparison, SameEye, is_clear
from defnet_deploy.results.naming import name_digest
from defnet_deploy.results.records import Record
from defnet_deploy.results.rows import Filing, Row, reason_after
from defnet_deploy.results.stages import comparison_stage
from defnet_deploy.results.study.eyes import EyePhoto, arrange
from defnet_deploy.results.study.identifiers import Identifier
from defnet_deploy.results.study.store import Pairs, Settings
from defnet_deploy.results.study.visits import Visit

NOT_COMPARED = "not compared yet; run `defnet study`"
_IN_DOUBT = "a photo's filing is in doubt"
_STRANGER = "its vessels do not match the other photos of this eye"
_SHARED = "the same photo is filed under another participant or visit; withdraw the wrong copy"


class VisitPair(NamedTuple):
    """Two consecutive visits of one eye."""

    before: Row
    after: Row
    comparison: Comparison | None
    """None while it is lacking or stale."""


@dataclass
class EyeFile:
    """One eye of one participant; or, with no side, all of that participant's photos whose side is not known."""

    side: str
    rows: dict[EyePhoto, Row]
    """Those that have been measured."""
    pairs: list[VisitPair] = field(default_factory=list)
    is_checked: bool = True
    """Whether it has the verdicts that its filing rests on. They outlast corrections, unlike its changes."""
    is_current: bool = True

    @property
    def has_visits(self) -> bool:
        return len({photo.visit for photo in self.rows}) > 1


class Participant(NamedTuple):
    id: str
    rows: list[Row]
    eyes: list[EyeFile]


class Study:
    def __init__(self, settings: Settings, pairs: Pairs, images: Iterable[str], records: Mapping[str, Record]) -> None:
        self.settings, self.pairs = settings, pairs
        known = ((image, settings.identifiers.get(name_digest(image))) for image in sorted(images))
        self.identifiers = {image: identifier for image, identifier in known if identifier}
        self.images_of: dict[str, list[str]] = defaultdict(list)
        self._owners: dict[str, set[tuple[str, Visit]]] = defaultdict(set)
        for image, identifier in self.identifiers.items():
            self.images_of[identifier.participant].append(image)
            if (record := records.get(image)) and record.pixels:
                self._owners[record.pixels].add((identifier.participant, identifier.visit))

    def file(self, rows: Iterable[Row]) -> Iterator[Participant]:
        """Gives each row its `filing`. They must be all the rows of their participants."""
        own: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            if identifier := self.identifiers.get(row.record.image):
                own[identifier.participant].append(row)
        return (Participant(participant, its, self._eyes(its)) for participant, its in sorted(own.items()))

    def _eyes(self, rows: list[Row]) -> list[EyeFile]:
        eyes: dict[str, EyeFile] = {}
        for row in rows:
            identifier, result = self.identifiers[row.record.image], row.record.result
            # While a correction waits to be measured, the photo is filed by its last result.
            values = result.values if result and not row.record.failure else {}
            side = row.corrections.eye or identifier.eye or str(values.get("eye", ""))
            row.filing = Filing(identifier.participant, identifier.visit, side)
            if not values or (row.corrections.excluded and (not row.result or row.stale.measurements)):
                continue
            photo = _eye_photo(row, identifier, side)
            eyes.setdefault(side, EyeFile(side, {})).rows[photo] = row
            if photo.is_excluded:
                continue
            if photo.is_of_other_side:
                _note(row, f"it shows a {values['eye']} eye, but is filed as a {side} one")
            if len(self._owners.get(row.record.pixels, ())) > 1:
                # The copies share a review, so accepting one cannot settle it.
                row.filing = row.filing._replace(note=_SHARED, key="")
        for eye in eyes.values():
            self._arrange(eye)
        return [eyes[side] for side in sorted(eyes)]

    def _arrange(self, eye: EyeFile) -> None:
        def current(first: EyePhoto, second: EyePhoto) -> Comparison | None:
            if first.pixels == second.pixels:
                return Comparison("yes", note="both visits have the very same photo")
            if second.pixels < first.pixels:
                return found.reversed() if (found := current(second, first)) else None
            pair = self.pairs.get((first.pixels, second.pixels))
            maps = (eye.rows[each].graph.vessel_map(each.is_clear, eye.has_visits) for each in (first, second))
            is_current = bool(pair and pair.made_from == comparison_stage(eye.rows[first].run, *maps).fingerprint)
            eye.is_current &= is_current
            return pair.comparison if pair and (is_current or not pair.made_from) else None

        def same_eye(first: EyePhoto, second: EyePhoto) -> SameEye:
            current(first, second)
            pair = self.pairs.get((min(first.pixels, second.pixels), max(first.pixels, second.pixels)))
            if not (first.is_excluded or second.is_excluded):  # Excluding a lost photo must release the others.
                eye.is_checked &= bool(pair and pair.made_from)
            return pair.comparison.same_eye if pair else "unknown"

        strangers, consecutive = arrange(list(eye.rows), same_eye, is_one_eye=bool(eye.side))
        for photo in strangers:
            _note(eye.rows[photo], _STRANGER)
        for before, after in consecutive:
            rows = eye.rows[before], eye.rows[after]
            is_measured = not any(row.stale.measurements for row in rows)
            comparison = current(before, after) if is_measured else None
            if comparison and comparison.changes and any(row.is_doubted for row in rows):
                comparison = Comparison(comparison.same_eye, note=_IN_DOUBT)
            eye.pairs.append(VisitPair(*rows, comparison))


def _eye_photo(row: Row, identifier: Identifier, side: str) -> EyePhoto:
    record, result = row.record, row.record.result
    assert result
    calibre_reason = str(result.values.get("calibre_reason", ""))
    is_sound = is_clear(result.quality.reason, calibre_reason)
    is_of_other_side = is_sound and not row.corrections.eye and result.values.get("eye", side) != side
    about = (
        result.quality.score,
        not reason_after(calibre_reason, row.corrections.calibre_quality),
        is_sound,
        is_of_other_side,
        bool(row.corrections.excluded),
    )
    return EyePhoto(record.image, record.pixels or record.digest, identifier.visit, *about)


def _note(row: Row, note: str) -> None:
    """The first that applies stands."""
    if not row.filing.note:
        key = name_digest(f"{row.filing.participant} {note}")[:8]
        row.filing = row.filing._replace(note=note, key=key)
