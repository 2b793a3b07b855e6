"""A column's distribution among the good photos, and the values that lie far outside it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from defnet_deploy.arrays import Floats
from defnet_deploy.reporting.cohort import Cohort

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


def count_compared(cohort: Cohort) -> int:
    """The members of which any value is checked for being an outlier."""
    return len({index for _, indices in _comparisons(cohort) for index in indices})


def find_outliers(cohort: Cohort) -> dict[int, Outlier]:
    """Each member's farthest value, farthest first."""
    found: list[tuple[Outlier, int]] = []
    for column, indices in _comparisons(cohort):
        values = cohort.column(column)[indices]
        low, median, high = np.percentile(values, (25, 50, 75)).tolist()
        deviations = np.abs(values - median) * _IQR_IN_DEVIATIONS / max(high - low, 0.005 * abs(median), 1e-9)
        found += (
            (Outlier(float(deviations[far]), column, float(values[far]), median), indices[far])
            for far in np.flatnonzero(deviations > OUTLIER_DEVIATIONS)
        )
    outliers: dict[int, Outlier] = {}
    for outlier, index in sorted(found, reverse=True):
        outliers.setdefault(index, outlier)
    return outliers


def _comparisons(cohort: Cohort) -> Iterator[tuple[str, list[int]]]:
    """A column, and members that have it. A photo is compared with those of its size, as cameras differ."""
    for group in cohort.groups(lambda member: member.size).values():
        for column in MAIN_COLUMNS if len(group) >= FEWEST_TO_COMPARE else ():
            indices = np.compress(~np.isnan(cohort.column(column)[group]), group).tolist()
            if len(indices) >= FEWEST_TO_COMPARE:
                yield column, indices
