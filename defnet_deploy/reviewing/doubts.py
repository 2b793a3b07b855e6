"""Why a photo deserves a look before the others."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias, get_args

from defnet_deploy.analysis.notes import Code
from defnet_deploy.reporting.cohort import Cohort, Member
from defnet_deploy.reporting.summaries import Outlier, find_outliers
from defnet_deploy.results.rows import Row

Kind: TypeAlias = Literal["filing", "outlier", "undecided", "missing", "poor", "failed", "fovea"]
"""In the order in which they are queued. The last is normal for a photo that is centred on the disc."""

_RANKS = {kind: rank for rank, kind in enumerate(get_args(Kind))}
_NEEDED = {"disc_x": "No disc", "crae_px": "No CRAE", "crve_px": "No CRVE"}


class Doubt(NamedTuple):
    kind: Kind
    text: str


def find_doubts(rows: list[Row]) -> dict[str, list[Doubt]]:
    """Gives the doubtful photos, the most doubtful first."""
    cohort = Cohort(rows)
    found = {cohort.members[index].row.record.image: [_far(each)] for index, each in find_outliers(cohort).items()}
    for member in cohort.members:
        for doubt in _own_doubts(member):
            found.setdefault(member.row.record.image, []).append(doubt)
    found |= {row.record.image: [Doubt("failed", f"Failed: {row.failure.cause}")] for row in rows if row.failure}
    for row in (row for row in rows if row.filing.note):
        found.setdefault(row.record.image, []).insert(0, Doubt("filing", f"Filing: {row.filing.note}"))

    def rank(image: str) -> int:
        """No correction makes a poor photo's values count, so those that it lacks do not hurry it."""
        kinds = {doubt.kind for doubt in found[image]}
        return min(_RANKS[kind] for kind in kinds if not (kind == "missing" and "poor" in kinds))

    return {image: found[image] for image in sorted(found, key=rank)}


def _far(outlier: Outlier) -> Doubt:
    return Doubt("outlier", f"{outlier.column} is {outlier.value:.3g}; the median is {outlier.median:.3g}")


def _own_doubts(member: Member) -> Iterator[Doubt]:
    values = member.values
    is_measured, has_fovea = "vessel_density" in values, "fovea_x" in values
    needed = _NEEDED | {"eye": "No eye"} if has_fovea else _NEEDED  # The eye is told from the fovea.
    if any(note.code == Code.UNDECIDED_IN_ZONE_B for note in member.notes):
        yield Doubt("undecided", "Undecided wide vessels")
    if missing := next((text for column, text in needed.items() if column not in values), None):
        yield Doubt("missing", missing if is_measured else "Not measured yet")
    if member.calibre_reason:
        yield Doubt("poor", f"Poor: {member.calibre_reason}")
    if is_measured and not has_fovea:
        yield Doubt("fovea", "No fovea")
