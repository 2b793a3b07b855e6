"""Scores a model, and a set's second observer, against the first observer."""

from dataclasses import dataclass, field

import numpy as np

from defnet_deploy.analysis.thinning import thin
from defnet_deploy.arrays import Floats, Mask
from defnet_deploy.evaluation.metrics import Confusion, auc, histogram, ratio

METRICS = {
    "auc": "AUC",
    "f1": "F1",
    "accuracy": "Acc",
    "sensitivity": "Se",
    "specificity": "Sp",
    "cl_dice": "clDice",
}


@dataclass(frozen=True)
class Tally:
    """Counts inside the field of view. Tallies add up to pooled scores."""

    confusion: Confusion = field(default_factory=Confusion)
    centre_lines: Floats = field(default_factory=lambda: np.zeros((2, 2), np.int64))
    """For the prediction's centre lines and then the label's: pixels within the other's mask, and all pixels."""
    counts: Floats | None = None
    """The probability histogram; an observer has none."""

    @classmethod
    def of(cls, predicted: Mask, truth: Mask, fov: Mask, probability: Floats | None = None) -> "Tally":
        predicted, truth = predicted & fov, truth & fov
        pairs = (_centre_lines(predicted), truth), (_centre_lines(truth), predicted)
        return cls(
            Confusion.of(predicted[fov], truth[fov]),
            np.array([[np.count_nonzero(lines & other), np.count_nonzero(lines)] for lines, other in pairs]),
            None if probability is None else histogram(probability[fov], truth[fov]),
        )

    def __add__(self, other: "Tally") -> "Tally":
        counts = other.counts if self.counts is None or other.counts is None else self.counts + other.counts
        return Tally(self.confusion + other.confusion, self.centre_lines + other.centre_lines, counts)

    def scores(self) -> dict[str, float]:
        """NaN where a metric is undefined. clDice is from Shit et al., 2021."""
        precision, recall = (hits / max(total, 1) for hits, total in self.centre_lines)
        return {
            "auc": np.nan if self.counts is None else auc(self.counts),
            "f1": self.confusion.f1,
            "accuracy": self.confusion.accuracy,
            "sensitivity": self.confusion.sensitivity,
            "specificity": self.confusion.specificity,
            "cl_dice": ratio(2 * precision * recall, precision + recall or float(self.centre_lines.any())),
        }


def _centre_lines(mask: Mask) -> Mask:
    """The mask gets a margin, since `thin` clears a picture's outermost pixels."""
    return thin(np.pad(mask, 1))[1:-1, 1:-1] > 0
