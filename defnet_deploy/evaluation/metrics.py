"""The paper's five metrics, from counts that can be pooled over any number of photos."""

import math
from dataclasses import dataclass

import numpy as np

from defnet_deploy.arrays import Floats, Mask

BINS = 2**16


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


def dice(first: Mask, second: Mask) -> float:
    """1 for two empty masks."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(first & second) / total) if total else 1.0


@dataclass(frozen=True)
class Confusion:
    true_vessel: int = 0
    false_vessel: int = 0
    missed_vessel: int = 0
    true_background: int = 0

    @classmethod
    def of(cls, predicted: Mask, truth: Mask) -> "Confusion":
        hits, drawn, real = (int(np.count_nonzero(mask)) for mask in (predicted & truth, predicted, truth))
        return cls(hits, drawn - hits, real - hits, truth.size - drawn - real + hits)

    def __add__(self, other: "Confusion") -> "Confusion":
        return Confusion(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def f1(self) -> float:
        return ratio(2 * self.true_vessel, 2 * self.true_vessel + self.false_vessel + self.missed_vessel)

    @property
    def accuracy(self) -> float:
        return ratio(self.true_vessel + self.true_background, sum(vars(self).values()))

    @property
    def sensitivity(self) -> float:
        return ratio(self.true_vessel, self.true_vessel + self.missed_vessel)

    @property
    def specificity(self) -> float:
        return ratio(self.true_background, self.true_background + self.false_vessel)


def histogram(probability: Floats, truth: Mask) -> Floats:
    """Pixel counts by class (background, vessel) and probability bin. Histograms pool by addition."""
    bins = np.minimum((probability * BINS).astype(np.int32), BINS - 1)
    return np.bincount(bins + truth * np.int32(BINS), minlength=2 * BINS).reshape(2, BINS)


def auc(counts: Floats) -> float:
    background, vessel = counts.astype(np.float64)
    outranked = np.cumsum(background) - background / 2
    return ratio(vessel @ outranked, vessel.sum() * background.sum())


def f1_by_threshold(counts: Floats) -> Floats:
    """Entry i is the F1 at threshold i / BINS."""
    false, true = np.cumsum(counts[:, ::-1], axis=1)[:, ::-1]
    f1: Floats = 2 * true / np.maximum(true + false + true[0], 1)
    return f1
