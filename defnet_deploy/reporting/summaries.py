"""A column's distribution among the good photos, and the values that lie far outside it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from defnet_deploy.arrays import Floats
from defnet_deploy.reporting.cohort import Cohort, Member, is_calibre

MAIN_COLUMNS = (
    "vessel_density",
    "tortuosity",
    "width_px",
    "disc_diameter",
    "crae_px",
    "crve_px",
    "avr",
    "temporal_avr",
    "zone_c_avr",
)
OUTLIER_DEVIATIONS = 4
FEWEST_TO_COMPARE = 10
_IQR_IN_DEVIATIONS = 1.349  # of a normal distribution
_BINS = 24


@dataclass(frozen=True)
class Summary:
    count: int
    mean: float
    deviation: float | None
    quartiles: list[float]
    range: tuple[float, float]
    heights: list[int]

    @classmethod
    def of(cls, values: Floats) -> "Summary | None":
        if not (known := values[~np.isnan(values)]).size:
            return None
        ends, heights = (float(known.min()), float(known.max())), np.histogram(known, _BINS)[0]
        deviation = float(known.std(ddof=1)) if len(known) > 1 else None
        quartiles = np.percentile(known, (25, 50, 75)).tolist()
        return cls(len(known), float(known.mean()), deviation, quartiles, ends, heights.tolist())


class Outlier(NamedTuple):
    deviations: float
    column: str
    value: float
    median: float


class Norms:
    """The median and spread of each main column. A photo is compared with those of its size, as cameras differ."""

    def __init__(self, cohort: Cohort) -> None:
        self._by_size: dict[str, dict[str, tuple[float, float]]] = defaultdict(dict)
        self.compared: set[int] = set()
        """The members of which any value is checked for being an outlier."""
        for size, group in cohort.groups(lambda member: member.size).items():
            for column in MAIN_COLUMNS if len(group) >= FEWEST_TO_COMPARE else ():
                indices = np.compress(~np.isnan(cohort.column(column)[group]), group)
                if len(indices) >= FEWEST_TO_COMPARE:
                    low, median, high = np.percentile(cohort.column(column)[indices], (25, 50, 75)).tolist()
                    self._by_size[size][column] = (
                        median,
                        max(high - low, 0.005 * abs(median), 1e-9) / _IQR_IN_DEVIATIONS,
                    )
                    self.compared.update(indices.tolist())

    def farthest(self, member: Member) -> Outlier | None:
        """Its farthest good value, if that is an outlier."""
        found = [
            Outlier(abs(value - median) / spread, column, value, median)
            for column, (median, spread) in self._by_size[member.size].items()
            if (value := member.values.get(column)) is not None
            and abs(value - median) > OUTLIER_DEVIATIONS * spread
            and not (member.calibre_reason if is_calibre(column) else member.row.quality_reason)
        ]
        return max(found, default=None)


def find_outliers(cohort: Cohort, norms: Norms) -> dict[int, Outlier]:
    """By the members' indices, the farthest first."""
    found = ((outlier, index) for index, member in enumerate(cohort.members) if (outlier := norms.farthest(member)))
    return {index: outlier for outlier, index in sorted(found, reverse=True)}
