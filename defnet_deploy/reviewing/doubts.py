"""Why a photo deserves a look before the others. It goes by the photo's row, as the table has it."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias, get_args

from defnet_deploy.analysis.notes import Code
from defnet_deploy.reporting.cohort import Cohort, Member
from defnet_deploy.reporting.summaries import Norms
from defnet_deploy.results.rows import Row

Kind: TypeAlias = Literal["filing", "outlier", "undecided", "missing", "poor", "failed", "fovea"]
"""In the order in which they are queued. The last is normal for a photo that is centred on the disc."""

_RANKS = {kind: rank for rank, kind in enumerate(get_args(Kind))}
_NEEDED = {"disc_x": "No disc", "crae_px": "No CRAE", "crve_px": "No CRVE"}


class Doubt(NamedTuple):
    kind: Kind
    text: str
    weight: float = 0
    """Of two of a kind, the heavier comes first."""


class Doubts:
    """Those of any row, whose values are judged against the given rows as they were then."""

    def __init__(self, rows: list[Row]) -> None:
        self._norms = Norms(Cohort(rows))

    def of(self, row: Row) -> tuple[list[Doubt], bool]:
        """Also says whether the row has an AVR."""
        found = [Doubt("filing", f"Filing: {row.filing.note}")] if row.filing.note else []
        if not row.result:
            return [*found, Doubt("failed", f"Failed: {row.failure.cause if row.failure else ''}")], False
        member = Member(row, row.result, *row.values_and_notes())
        if far := self._norms.farthest(member):
            found.append(
                Doubt("outlier", f"{far.column} is {far.value:.3g}; the median is {far.median:.3g}", far.deviations)
            )
        return [*found, *_own_doubts(member)], "avr" in member.values


def rank(doubts: list[Doubt]) -> tuple[int, float]:
    """A poor photo's values do not count, so those that it lacks do not hurry it."""
    is_poor = any(doubt.kind == "poor" for doubt in doubts)
    ranks = ((_RANKS[each.kind], -each.weight) for each in doubts if not (each.kind == "missing" and is_poor))
    return min(ranks, default=(len(_RANKS), 0))


def _own_doubts(member: Member) -> Iterator[Doubt]:
    values = member.values
    is_measured, has_fovea = "vessel_density" in values, "fovea_x" in values
    needed = _NEEDED | {"eye": "No side"} if has_fovea else _NEEDED  # The side is told from the fovea.
    if any(note.code == Code.UNDECIDED_IN_ZONE_B for note in member.notes):
        yield Doubt("undecided", "Undecided wide vessels")
    if missing := next((text for column, text in needed.items() if column not in values), None):
        yield Doubt("missing", missing if is_measured else "Not measured yet")
    if reason := member.calibre_reason or member.row.quality_reason:
        yield Doubt("poor", f"Poor: {reason}")
    if is_measured and not has_fovea:
        yield Doubt("fovea", "No fovea")
