"""Which rows count in a study's figures, and why the others do not."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from defnet_deploy.analysis.notes import Code, Note
from defnet_deploy.arrays import Floats
from defnet_deploy.reporting.twins import original_of
from defnet_deploy.results.columns import calibre_kind
from defnet_deploy.results.records import Result
from defnet_deploy.results.rows import Row

_NOT_YET = "not measured yet"
_OF_ALL_CALIBRES = Code.NO_DISC, Code.NO_COLOUR, Code.WIDER_ARTERIES
BRANCHES = {
    "quality": ("Good quality", ()),
    "artery_density": ("Shapes of arteries and veins", (Code.NO_COLOUR, Code.NO_CLASS)),
    "disc_fovea_px": ("Disc and fovea", (Code.NO_DISC, Code.NO_FOVEA)),
    "avr": ("Calibres", (*_OF_ALL_CALIBRES, Code.ZONE_B_OUT_OF_VIEW, Code.UNDECIDED_IN_ZONE_B, Code.NO_CALIBRE)),
    "temporal_avr": ("Temporal calibres", (*_OF_ALL_CALIBRES, Code.UNDECIDED_IN_ZONE_B, Code.NO_TEMPORAL_CALIBRE)),
    "zone_c_avr": ("Zone C calibres", (*_OF_ALL_CALIBRES, Code.ZONE_B_OUT_OF_VIEW, Code.NO_ZONE_C_CALIBRE)),
}
"""For each column that stands for a kind of value: its label, and the notes that explain its absence."""


class Member(NamedTuple):
    """A photo that is segmented, not excluded and no duplicate."""

    row: Row
    result: Result
    values: dict[str, Any]
    notes: list[Note]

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
        kept = [row for row in rows if not row.corrections.excluded]
        distinct: dict[str, Member] = {}
        for row in sorted(kept, key=lambda row: row.is_corrected, reverse=True):
            if row.result and original_of(row) not in distinct:
                distinct[original_of(row)] = Member(row, row.result, *row.values_and_notes())
        self.found, self.members = len(rows), list(distinct.values())
        self.excluded = _count_reasons(row.corrections.excluded for row in rows if row.corrections.excluded)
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
        return {column: self._branch(column, *kind) for column, kind in BRANCHES.items() if column in columns}

    def _branch(self, column: str, label: str, codes: tuple[Code, ...]) -> Step:
        step = Step(label)
        for member in self.members:
            reason = member.calibre_reason if is_calibre(column) else member.row.quality_reason
            if column != "quality" and column not in member.values:
                reason = next((note.text for note in member.notes if note.code in codes), reason or _NOT_YET)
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


def _count_reasons(reasons: Iterable[str]) -> Counter[str]:
    """Those that differ only in case or spacing count together, as the first of them is spelled."""
    spellings: dict[str, str] = {}
    return Counter(spellings.setdefault(" ".join(reason.casefold().split()), reason) for reason in reasons)


def is_calibre(column: str) -> bool:
    return calibre_kind(column) is not None
