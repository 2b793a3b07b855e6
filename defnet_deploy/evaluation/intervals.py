"""How far a pooled score might lie with other photos like these: a percentile bootstrap over photos."""

from dataclasses import astuple, replace

import numpy as np

from defnet_deploy.arrays import Floats
from defnet_deploy.evaluation.metrics import BINS, Confusion
from defnet_deploy.evaluation.scores import Tally

_RESAMPLES = 2000
# Even in log-odds, since most probabilities crowd near 0. AUC moves by about 1e-5.
_COARSE_BINS = np.unique((BINS / (1 + np.exp(np.linspace(12, -12, 1024)))).astype(int))


def coarsened(tally: Tally) -> Tally:
    """Small enough to keep for every photo."""
    return tally if tally.counts is None else replace(tally, counts=np.add.reduceat(tally.counts, _COARSE_BINS, axis=1))


def bootstrap(photos: list[Tally]) -> dict[str, tuple[float, float]]:
    """Seeded 95% intervals, for the metrics that are defined. A single photo has none."""
    if len(photos) < 2:
        return {}
    weights = draws(len(photos))

    def resampled(values: object) -> Floats:
        return np.tensordot(weights, np.array(values, float), axes=1)

    confusions = [Confusion(*counts) for counts in resampled([astuple(photo.confusion) for photo in photos])]
    centre_lines = resampled([photo.centre_lines for photo in photos])
    counts = [None] * _RESAMPLES if photos[0].counts is None else resampled([photo.counts for photo in photos])
    return percentiles([Tally(*parts).scores() for parts in zip(confusions, centre_lines, counts, strict=True)])


def draws(photos: int) -> Floats:
    """How often each resample takes each photo."""
    return np.random.default_rng(0).multinomial(photos, [1 / photos] * photos, _RESAMPLES).astype(float)


def percentiles(scores: list[dict[str, float]]) -> dict[str, tuple[float, float]]:
    defined = {metric: [each[metric] for each in scores if not np.isnan(each[metric])] for metric in scores[0]}
    return {metric: tuple(np.percentile(values, (2.5, 97.5)).tolist()) for metric, values in defined.items() if values}
