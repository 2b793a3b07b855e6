"""Scores arteries and veins, or the disc and fovea, on one labelled set."""

import math
from collections.abc import Callable

import numpy as np

from defnet_deploy.datasets.anatomy_labels import checked_centres, read_classes, read_disc
from defnet_deploy.datasets.catalogue import Dataset, Sample
from defnet_deploy.datasets.labels import prepare_sample
from defnet_deploy.errors import DefnetError
from defnet_deploy.evaluation.intervals import draws, percentiles
from defnet_deploy.evaluation.job import Evaluation, Scores
from defnet_deploy.evaluation.metrics import dice, ratio
from defnet_deploy.evaluation.seen import count_seen
from defnet_deploy.model.kinds import ARTERIES, LANDMARKS, Kind
from defnet_deploy.segmentation import Anatomy
from defnet_deploy.segmenter import Segmenter

METRICS = {
    ARTERIES: {
        "balanced_accuracy": "Balanced accuracy",
        "decided": "Decided",
        "artery_f1": "Artery F1",
        "vein_f1": "Vein F1",
    },
    LANDMARKS: {
        "disc_dice": "Disc Dice",
        "disc_found": "Disc within half a radius",
        "fovea_found": "Fovea within a radius",
        "eye_given": "Eye given",
        "eye_right": "Eye right, if given",
    },
}

Shares = dict[str, tuple[float, float]]
"""Each one's part and whole, which pool by addition."""


def evaluate_anatomy(dataset: Dataset, kind: Kind, segmenter: Segmenter, on_photo: Callable[[], None]) -> Evaluation:
    if not dataset.samples:
        raise DefnetError(f"no photo of {dataset.name} has a label")
    photos = {}
    for sample in dataset.samples:
        found = segmenter.predict(prepare_sample(sample, segmenter.model.description.preprocessing))
        anatomy = segmenter.pipeline.with_anatomy(found).anatomy
        assert anatomy
        photos[sample.name] = (_classes if kind == ARTERIES else _landmarks)(sample, anatomy)
        on_photo()
    names = sorted({name for shares in photos.values() for name in shares})
    counts = np.array([[shares.get(name, (0, 0)) for name in names] for shares in photos.values()], float)

    def scores(weights: np.ndarray) -> dict[str, float]:
        values = {name: ratio(*pair) for name, pair in zip(names, np.tensordot(weights, counts, axes=1), strict=True)}
        values["balanced_accuracy"] = (values.get("artery_recall", math.nan) + values.get("vein_recall", math.nan)) / 2
        return {metric: values.get(metric, math.nan) for metric in METRICS[kind]}

    intervals = percentiles([scores(each) for each in draws(len(photos))]) if len(photos) > 1 else {}
    each = {name: scores(np.arange(len(photos)) == index) for index, name in enumerate(photos)}
    seen = count_seen(dataset, segmenter.models[kind])
    return Evaluation(Scores(scores(np.ones(len(photos))), intervals, each), None, "the retina as found", seen)


def _classes(sample: Sample, anatomy: Anatomy) -> Shares:
    """Accuracy is over the pixels that both the label and the model call exactly one of artery and vein."""
    truth, nothing = read_classes(sample, anatomy.vessels.canvas), np.zeros_like(anatomy.vessels.mask)
    arteries, veins = (nothing if mask is None else mask for mask in (anatomy.arteries, anatomy.veins))
    decided = arteries ^ veins
    judged = decided & (truth.arteries ^ truth.veins)
    shares: Shares = {"decided": (decided.sum(), anatomy.vessels.mask.sum())}
    for name, ours, theirs in (("artery", arteries, truth.arteries), ("vein", veins, truth.veins)):
        shares[f"{name}_recall"] = (ours & theirs & judged).sum(), (theirs & judged).sum()
        shares[f"{name}_f1"] = 2 * (ours & theirs).sum(), ours.sum() + theirs.sum()
    return shares


def _landmarks(sample: Sample, anatomy: Anatomy) -> Shares:
    """Each photo counts once, and a landmark that was not given counts as missed."""
    found, shares = anatomy.landmarks, {}
    if (truth := read_disc(sample, anatomy.vessels.canvas)) is not None:
        shares["disc_dice"] = dice(np.zeros_like(truth) if anatomy.disc is None else anatomy.disc, truth), 1.0
    if not (centres := checked_centres(sample, anatomy.vessels.canvas)):
        return shares
    disc, fovea, radius = found.disc, found.fovea, centres.disc_radius(anatomy.vessels.canvas.retina.diameter)
    shares["disc_found"] = bool(disc and abs(complex(disc.x, disc.y) - centres.disc) <= radius / 2), 1
    if centres.fovea is not None:
        eye = "left" if centres.fovea.real > centres.disc.real else "right"
        shares["fovea_found"] = bool(fovea and abs(complex(*fovea) - centres.fovea) <= radius), 1
        shares["eye_given"] = bool(found.eye), 1
        shares["eye_right"] = found.eye == eye, bool(found.eye)
    return shares
