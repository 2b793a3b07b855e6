"""Scores a model, or another tool's masks, on one labelled set."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.datasets.catalogue import Dataset, Sample
from defnet_deploy.datasets.labels import Labelled, load_sample, read_label
from defnet_deploy.errors import DefnetError
from defnet_deploy.evaluation.intervals import bootstrap, coarsened
from defnet_deploy.evaluation.scores import Tally
from defnet_deploy.evaluation.seen import count_seen
from defnet_deploy.files import write_atomically
from defnet_deploy.imaging.writing import colour_png
from defnet_deploy.segmenter import Segmenter
from defnet_deploy.settings import Preprocessing

# Background, missed, false, found: orange and blue stay apart for colour-blind readers.
_ERROR_COLOURS = np.array([(0, 0, 0), (255, 140, 0), (40, 150, 255), (255, 255, 255)], np.uint8)

Judged = Segmenter | Mapping[Sample, Path]
"""A model, or each photo's mask from another tool."""


@dataclass(frozen=True)
class Scores:
    pooled: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    photos: dict[str, dict[str, float]]


@dataclass(frozen=True)
class Evaluation:
    model: Scores
    second_observer: Scores | None
    fov: str
    seen_in_training: int
    """Photos that the model was trained or validated on."""


@dataclass
class _Pool:
    total: Tally = field(default_factory=Tally)
    tallies: list[Tally] = field(default_factory=list)
    photos: dict[str, dict[str, float]] = field(default_factory=dict)

    def add(self, name: str, tally: Tally) -> None:
        self.total += tally
        self.tallies.append(coarsened(tally))
        self.photos[name] = tally.scores()

    def scores(self) -> Scores:
        return Scores(self.total.scores(), bootstrap(self.tallies), self.photos)


def evaluate(dataset: Dataset, judged: Judged, errors: Path | None, on_photo: Callable[[], None]) -> Evaluation:
    if not dataset.samples:
        raise DefnetError(f"no photo of {dataset.name} has a label")
    model, second = _Pool(), _Pool()
    for sample in dataset.samples:
        labelled, mask, probability = _predict(sample, judged)
        truth, fov = labelled.vessels, labelled.fov
        model.add(sample.name, Tally.of(mask, truth, fov, probability))
        if sample.second_label:
            second.add(sample.name, Tally.of(read_label(sample.second_label, truth.shape), truth, fov))
        if errors:
            picture = colour_png(_error_picture(mask & fov, truth & fov))
            write_atomically(errors / sample.dataset / f"{sample.name}.errors.png", picture)
        on_photo()

    if not model.total.confusion.true_vessel + model.total.confusion.missed_vessel:
        raise DefnetError(f"the labels of {dataset.name} mark no vessels; they must be white on black")
    sources = sorted({"given masks" if sample.mask else "the retina as found" for sample in dataset.samples})
    seen = count_seen(dataset, judged.model) if isinstance(judged, Segmenter) else 0
    return Evaluation(model.scores(), second.scores() if second.photos else None, " and ".join(sources), seen)


def _predict(sample: Sample, judged: Judged) -> tuple[Labelled, Mask, Floats | None]:
    if isinstance(judged, Segmenter):
        labelled = load_sample(sample, judged.model.description.preprocessing)
        canvas, probability = labelled.canvas, judged.exact_probability(labelled.canvas)
        return labelled, canvas.to_mask(probability, judged.pipeline.threshold), canvas.to_photo(probability)
    labelled = load_sample(sample, Preprocessing())
    mask = read_label(judged[sample], labelled.vessels.shape, shades_are_probabilities=True)
    if mask[labelled.fov].mean() > 0.5:
        raise DefnetError(f"{judged[sample]} is mostly white; predictions must be white vessels on black")
    return labelled, mask, None


def _error_picture(predicted: Mask, truth: Mask) -> Pixels:
    return np.asarray(_ERROR_COLOURS[2 * predicted + truth])
