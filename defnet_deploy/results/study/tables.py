"""participants.csv and changes.csv: their columns, and their cells."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from defnet_deploy.comparing.change import KINDS
from defnet_deploy.results.columns import COLUMNS, Column
from defnet_deploy.results.naming import CHANGES_FILE, PARTICIPANTS_FILE
from defnet_deploy.results.rows import Row
from defnet_deploy.results.runs import Run
from defnet_deploy.results.study.filing import NOT_COMPARED, Study, VisitPair
from defnet_deploy.results.study.participants import ParticipantVisit, averaged_columns, visits_of
from defnet_deploy.results.table import Table, Watch
from defnet_deploy.text import spreadsheet_text

_WHAT = {"artery": "the arteries' width", "vein": "the veins' width", "avr": "the ratio of artery to vein width"}
_CHANGES = [
    COLUMNS["participant"],
    Column("eye", str, "", "left or right; empty if only the vessels say that the two photos show one eye"),
    *(COLUMNS["visit"]._replace(name=f"visit_{when}") for when in ("before", "after")),
    *(Column(f"image_{when}", str, "", "That visit's best photo of the eye") for when in ("before", "after")),
    Column("same_eye", str, "", "yes, no or unknown: whether the two photos' vessels match"),
    *(
        Column(f"{kind}_{part}_pct", float, "%", definition, digits=".2f")
        for kind in KINDS
        for part, definition in (
            ("change", f"The change in {_WHAT[kind]}, at the same places in both photos"),
            ("margin", "Its 95% margin. It leaves out a change of camera, and all that a single shot cannot show"),
        )
    ),
    Column("calibre_quality", str, "", "good if both photos' calibre_quality is, and else poor"),
    Column("note", str, "", "Why a change is empty"),
]


@dataclass(frozen=True)
class StudyTables:
    columns: list[Column]
    """The measurements of participants.csv."""
    visits: list[ParticipantVisit]
    pairs: list[VisitPair]

    @classmethod
    def of(cls, study: Study, run: Run, rows: Iterable[Row], watched: Watch) -> "StudyTables":
        """It also gives each row its `filing`."""
        tables = cls(averaged_columns(run), [], [])
        for participant in watched(study.file(rows)):
            tables.visits.extend(visits_of(participant, tables.columns, study.settings.eyes))
            tables.pairs.extend(pair for eye in participant.eyes for pair in eye.pairs)
        return tables

    def by_file(self) -> dict[str, Table]:
        means = [
            each._replace(definition=f"The mean over the good photos of the chosen eyes. {each.definition}")
            for each in self.columns
        ]
        columns = [
            COLUMNS["participant"],
            COLUMNS["visit"],
            Column("photos", int, "count", "The photos behind any of the row's values"),
            Column("eyes", str, "", "The eyes behind them: both, left or right; empty if that is not known"),
            *means,
            Column("note", str, "", "Why values are empty"),
        ]
        return {
            PARTICIPANTS_FILE: Table(columns, self._visit_cells()),
            CHANGES_FILE: Table(_CHANGES, self._pair_cells()),
        }

    def _visit_cells(self) -> Iterator[list[Any]]:
        names = [column.name for column in self.columns]
        for participant, visit, photos, eyes, values, note in self.visits:
            yield [spreadsheet_text(participant), visit.label, photos, eyes, *map(values.get, names), note]

    def _pair_cells(self) -> Iterator[list[Any]]:
        for before, after, comparison in self.pairs:
            cells = comparison.values() if comparison else {"note": NOT_COMPARED}
            cells |= {"participant": spreadsheet_text(before.filing.participant), "eye": before.filing.eye}
            for when, row in (("before", before), ("after", after)):
                cells |= {f"visit_{when}": row.filing.visit.label, f"image_{when}": spreadsheet_text(row.record.image)}
            if comparison:
                cells["calibre_quality"] = "good" if has_good_calibres(before) and has_good_calibres(after) else "poor"
            yield [cells.get(column.name) for column in _CHANGES]


def has_good_calibres(row: Row) -> bool:
    return bool(row.values_and_notes()[0].get("calibre_quality") == "good")
