"""Evaluates a model on one labelled set."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from defnet_deploy.arrays import Mask, Pixels
from defnet_deploy.datasets.catalogue import Dataset, Sample
from defnet_deploy.datasets.labels import load_sample, read_label
from defnet_deploy.datasets.layouts import PUBLIC
from defnet_deploy.errors import DefnetError
from defnet_deploy.evaluation.scores import Tally
from defnet_deploy.files import file_digest, write_atomically
from defnet_deploy.imaging.writing import colour_picture
from defnet_deploy.model.folder import SPLIT_FILE, Model
from defnet_deploy.segmenter import Segmenter
from defnet_deploy.text import spreadsheet_text

# Background, missed, false, found: orange and blue stay apart for colour-blind readers.
_ERROR_COLOURS = np.array([(0, 0, 0), (255, 140, 0), (40, 150, 255), (255, 255, 255)], np.uint8)


@dataclass(frozen=True)
class Scores:
    pooled: dict[str, float]
    photos: dict[str, dict[str, float]]


@dataclass(frozen=True)
class Evaluation:
    model: Scores
    second_observer: Scores | None
    fov: str
    seen_in_training: int
    """Photos that the model was trained or validated on."""


def evaluate(dataset: Dataset, segmenter: Segmenter, errors: Path | None, on_photo: Callable[[], None]) -> Evaluation:
    if not dataset.samples:
        raise DefnetError(f"no photo of {dataset.name} has a label")
    pooled = {"model": Tally(), "second": Tally()}
    photos: dict[str, dict[str, dict[str, float]]] = {"model": {}, "second": {}}
    for sample in dataset.samples:
        for judged, tally in _tallies(sample, segmenter, errors).items():
            pooled[judged] += tally
            photos[judged][sample.name] = tally.scores()
        on_photo()

    if not pooled["model"].confusion.true_vessel + pooled["model"].confusion.missed_vessel:
        raise DefnetError(f"the labels of {dataset.name} mark no vessels; they must be white on black")
    model, second = (Scores(pooled[judged].scores(), photos[judged]) for judged in ("model", "second"))
    sources = sorted({"given masks" if sample.mask else "the retina as found" for sample in dataset.samples})
    return Evaluation(model, second if second.photos else None, " and ".join(sources), _seen(dataset, segmenter.model))


def _tallies(sample: Sample, segmenter: Segmenter, errors: Path | None) -> dict[str, Tally]:
    labelled = load_sample(sample, segmenter.model.description.preprocessing)
    truth, fov = labelled.vessels, labelled.fov
    result = segmenter.predict(labelled.canvas)
    tallies = {"model": Tally.of(result.mask, truth, fov, result.probability)}
    if sample.second_label:
        tallies["second"] = Tally.of(read_label(sample.second_label, truth.shape), truth, fov)
    if errors:
        picture = colour_picture(_error_picture(result.mask & fov, truth & fov), ".png")
        write_atomically(errors / sample.dataset / f"{sample.name}.errors.png", picture)
    return tallies


def _error_picture(predicted: Mask, truth: Mask) -> Pixels:
    return np.asarray(_ERROR_COLOURS[2 * predicted + truth])


def _seen(dataset: Dataset, model: Model) -> int:
    if not (path := model.folder / SPLIT_FILE).exists():
        return 0
    with path.open(encoding="utf-8-sig", newline="") as file:
        used = list(csv.DictReader(file))
    if digests := {row["digest"] for row in used if row.get("digest")}:
        return sum(file_digest(sample.photo) in digests for sample in dataset.samples)
    # An older model has only names. A user's own set is called like its folder, which may have been renamed.
    public = {layout.name for layout in PUBLIC}
    names = {(row.get("set") in public and row["set"], row.get("photo")) for row in used}
    return sum(
        (dataset.name in public and dataset.name, spreadsheet_text(each.name)) in names for each in dataset.samples
    )
