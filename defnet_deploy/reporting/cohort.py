"""Which rows count in a study's figures, and why the others do not."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from defnet_deploy.analysis.calibre_columns import WIDER_ARTERIES, ZONE_B_OUT_OF_VIEW
from defnet_deploy.arrays import Floats
from defnet_deploy.reporting.twins import original_of
from defnet_deploy.results.records import Result
from defnet_deploy.results.rows import Row

_OF_CALIBRES = ("crae", "crve", "avr", "_count")
_NOT_YET = "not measured yet"


class Member(NamedTuple):
    """A photo that is segmented, not excluded and no duplicate."""

    row: Row
    result: Result
    values: dict[str, Any]

    @property
    def size(self) -> str:
        return f"{self.result.width} x {self.result.height}"

    @property
    def subfolder(self) -> str:
        return self.row.record.image.rpartition("/")[0].partition("/")[0]

    @property
    def calibre_reason(self) -> str:
        """Releases before 0.4.0 had one grade for all."""
        return str(
            self.values.get("calibre_reason", "") if "calibre_quality" in self.values else self.row.quality_reason
        )


@dataclass
class Step:
    """A box of the flow chart, and what was lost on the way to it."""

    label: str
    count: int = 0
    losses: Counter[str] = field(default_factory=Counter)


class Cohort:
    """It goes only by what results.csv shows, so that an analyst can take the same rows from the table."""

    def __init__(self, rows: list[Row]) -> None:
        kept = [row for row in rows if not row.override.excluded]
        distinct: dict[str, Member] = {}
        for row in sorted(kept, key=is_corrected, reverse=True):
            if row.result and original_of(row) not in distinct:
                distinct[original_of(row)] = Member(row, row.result, row.measured())
        self.found, self.members = len(rows), list(distinct.values())
        self.excluded = _count_reasons(row.override.excluded for row in rows if row.override.excluded)
        self.failed = Counter(row.failure.cause for row in kept if row.failure)
        self.duplicates = len(kept) - self.failed.total() - len(self.members)
        self._columns: dict[str, Floats] = {}

    @property
    def trunk(self) -> list[Step]:
        kept = self.found - self.excluded.total()
        return [
            Step("Photos found", self.found),
            Step("Not excluded by you", kept, self.excluded),
            Step("Segmented", kept - self.failed.total(), self.failed),
            Step("Distinct", len(self.members), Counter({"identical to another file": self.duplicates}) + Counter()),
        ]

    def branches(self, columns: tuple[str, ...]) -> dict[str, Step]:
        """The photos with a trustworthy value of each kind, by a column that stands for the kind."""
        kinds: dict[str, tuple[str, Callable[[str], bool]]] = {
            "quality": ("Good quality", bool),
            "artery_density": ("Shapes of arteries and veins", lambda note: "colour" in note or "class" in note),
            "disc_fovea_px": ("Disc and fovea", lambda note: "disc" in note or "fovea" in note),
            "avr": ("Calibres", _concerns_whole_calibres),
            "temporal_avr": ("Temporal calibres", _concerns_temporal_calibres),
            "zone_c_avr": ("Zone C calibres", _concerns_zone_c_calibres),
        }
        return {column: self._branch(column, *kind) for column, kind in kinds.items() if column in columns}

    def _branch(self, column: str, label: str, explains: Callable[[str], bool]) -> Step:
        step = Step(label)
        for member in self.members:
            reason = member.calibre_reason if is_calibre(column) else member.row.quality_reason
            if column != "quality" and column not in member.values:
                reason = next(filter(explains, member.values["measure_note"].split("; ")), reason or _NOT_YET)
            step.count += not reason
            step.losses.update([reason] if reason else ())
        return step

    def column(self, name: str) -> Floats:
        """A value for each member; NaN where it has none, or its grade for that column is poor."""
        if name not in self._columns:
            values = np.array([member.values.get(name, np.nan) for member in self.members], float)
            self._columns[name] = np.where(self._is_good[is_calibre(name)], values, np.nan)
        return self._columns[name]

    @cached_property
    def _is_good(self) -> tuple[Floats, Floats]:
        """Which members are good by `quality`, and which by `calibre_quality`."""
        whole = np.array([not member.row.quality_reason for member in self.members], bool)
        return whole, np.array([not member.calibre_reason for member in self.members], bool)

    def groups(self, key: Callable[[Member], str]) -> dict[str, list[int]]:
        """The members' indices, from the largest group down."""
        groups: dict[str, list[int]] = {}
        for index, member in enumerate(self.members):
            groups.setdefault(key(member), []).append(index)
        return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def is_corrected(row: Row) -> bool:
    return "edited" in (row.mask_source, row.anatomy_source)


def _count_reasons(reasons: Iterable[str]) -> Counter[str]:
    """Those that differ only in case or spacing count together, as the first of them is spelled."""
    spellings: dict[str, str] = {}
    return Counter(spellings.setdefault(" ".join(reason.casefold().split()), reason) for reason in reasons)


def is_calibre(column: str) -> bool:
    return any(part in column for part in _OF_CALIBRES)


def _concerns_all_calibres(note: str) -> bool:
    lacks_disc = "disc" in note and not ("fovea" in note or "ruler" in note)
    return lacks_disc or "colour" in note or note == WIDER_ARTERIES


def _concerns_whole_calibres(note: str) -> bool:
    return _concerns_all_calibres(note) or ("zone B" in note and "temporal" not in note)


def _concerns_temporal_calibres(note: str) -> bool:
    """0.4.0 had one note on undecided vessels for both of zone B's calibres."""
    return _concerns_all_calibres(note) or "temporal" in note or note.startswith("undecided vessels in zone B")


def _concerns_zone_c_calibres(note: str) -> bool:
    return _concerns_all_calibres(note) or "zone C" in note or note == ZONE_B_OUT_OF_VIEW
