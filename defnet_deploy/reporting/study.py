"""The report's figures for a study, which count participants rather than photos."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from defnet_deploy.comparing.change import KINDS
from defnet_deploy.reporting.cohort import BRANCHES, Step
from defnet_deploy.reporting.summaries import MAIN_COLUMNS, Summary
from defnet_deploy.results.columns import Column
from defnet_deploy.results.rows import Row
from defnet_deploy.results.study.filing import NOT_COMPARED, Study, VisitPair
from defnet_deploy.results.study.participants import UNCHECKED, ParticipantVisit
from defnet_deploy.results.study.tables import StudyTables, has_good_calibres

_SHOWN = ("crae_um", "crve_um", "width_um")


class ChangeFigures(NamedTuple):
    """Of one kind, in per cent."""

    changes: Summary
    median_margin: float
    narrower: int
    """This and `wider` count the pairs that are beyond their margin."""
    wider: int


class StudyFigures:
    def __init__(self, study: Study, tables: StudyTables, rows: list[Row]) -> None:
        self.eyes, self._tables = study.settings.eyes, tables
        self.unnamed = sum(not row.filing.participant for row in rows)
        self.doubted = [row for row in rows if row.filing.note]
        self.accepted = sum(not row.is_doubted for row in self.doubted)
        self._first: dict[str, ParticipantVisit] = {}
        """Each participant's first visit that has values, or else the first."""
        for visit in tables.visits:
            if visit.participant not in self._first or (visit.values and not self._first[visit.participant].values):
                self._first[visit.participant] = visit
        self.has_visits = len(tables.visits) > len(self._first)
        self.pairs = len(tables.pairs)
        self.unchecked = sum(not pair.comparison for pair in tables.pairs) + sum(
            each.note == UNCHECKED for each in tables.visits
        )
        self.pair_losses = Counter(filter(None, map(_why_left_out, tables.pairs)))

    @property
    def trunk(self) -> list[Step]:
        losses = Counter(visit.note for visit in self._first.values() if not visit.values)
        return [
            Step("Participants", len(self._first)),
            Step("With a photo that counts", len(self._first) - losses.total(), losses),
        ]

    @property
    def branches(self) -> dict[str, Step]:
        """The participants with each kind of value at their first visit that has any."""
        counted, names = [visit.values for visit in self._first.values() if visit.values], {}
        for column, (label, _) in BRANCHES.items():
            if column != "disc_fovea_px":  # As pixels, it is also empty where scales differ.
                names["vessel_density" if column == "quality" else column] = label
        counts = {column: sum(column in values for values in counted) for column in names}
        return {
            column: Step(names[column], count, +Counter({"without a good photo for this": len(counted) - count}))
            for column, count in counts.items()
        }

    @property
    def summaries(self) -> dict[Column, Summary]:
        columns = (column for column in self._tables.columns if column.name in (*MAIN_COLUMNS, *_SHOWN))
        values = {
            each: np.array([visit.values.get(each.name, np.nan) for visit in self._first.values()]) for each in columns
        }
        return {column: summary for column, each in values.items() if (summary := Summary.of(each))}

    @property
    def changes(self) -> dict[str, ChangeFigures]:
        """Of the pairs whose photos both have good calibres."""
        figures, good = {}, [pair for pair in self._tables.pairs if _is_good(pair)]
        for kind in KINDS:
            found = [each for pair in good if pair.comparison and (each := pair.comparison.changes.get(kind))]
            percents, margins = np.reshape([(each.percent, each.margin_percent) for each in found], (-1, 2)).T
            if summary := Summary.of(percents):
                beyond = (int(np.count_nonzero(sign * percents > margins)) for sign in (-1, 1))
                figures[kind] = ChangeFigures(summary, float(np.median(margins)), *beyond)
        return figures


def _is_good(pair: VisitPair) -> bool:
    return has_good_calibres(pair.before) and has_good_calibres(pair.after)


def _why_left_out(pair: VisitPair) -> str:
    if not pair.comparison:
        return NOT_COMPARED
    if "avr" not in pair.comparison.changes:
        return pair.comparison.note
    return "" if _is_good(pair) else "a photo's calibres are poor"
