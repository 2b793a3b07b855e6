"""Which photos are kept for validation."""

from collections.abc import Sequence

import numpy as np

from defnet_deploy.backends.runtimes import CPU, TORCH
from defnet_deploy.datasets.catalogue import Dataset, Sample
from defnet_deploy.datasets.labels import load_sample
from defnet_deploy.errors import DefnetError
from defnet_deploy.evaluation.metrics import dice
from defnet_deploy.model.folder import Model
from defnet_deploy.model.kinds import VESSELS
from defnet_deploy.model.precisions import FP32
from defnet_deploy.segmenter import Segmenter
from defnet_deploy.training.recipe import Recipe


def hold_out(datasets: Sequence[Dataset], recipe: Recipe, start: Model | None) -> dict[Sample, bool]:
    samples = [sample for dataset in datasets for sample in dataset.samples]
    if named := set(recipe.data.validation_photos):
        if unknown := sorted(named - {sample.name for sample in samples}):
            raise DefnetError(f"cannot train: validation photo {', '.join(unknown)} is in no training split")
        chosen = {(sample.dataset, sample.subject) for sample in samples if sample.name in named}
    else:
        chosen = {(dataset.name, subject) for dataset in datasets for subject in _subjects(dataset, recipe, start)}

    held_out = {sample: (sample.dataset, sample.subject) in chosen for sample in samples}
    if len(set(held_out.values())) < 2:
        raise DefnetError("cannot train: a set needs at least two labelled photos, to hold one out for validation")
    return held_out


def _subjects(dataset: Dataset, recipe: Recipe, start: Model | None) -> list[str]:
    subjects = sorted({sample.subject for sample in dataset.samples})
    count = min(len(subjects) - 1, max(1, round(recipe.data.validation_share * len(subjects))))
    if count == 1 and start and recipe.kind == VESSELS:
        return [_typical(dataset, start).subject]
    return [subjects[index] for index in np.random.default_rng(recipe.seed).permutation(len(subjects))[:count]]


def _typical(dataset: Dataset, start: Model) -> Sample:
    """One photo will decide the checkpoint and the threshold, so it is the one that the start scores in the middle."""
    with Segmenter(
        start, CPU.name if start.graph_path(FP32).exists() else TORCH.name, precision=FP32.name
    ) as segmenter:

        def score(sample: Sample) -> float:
            labelled = load_sample(sample, start.description.preprocessing)
            return dice(segmenter.predict(labelled.canvas).mask & labelled.fov, labelled.vessels & labelled.fov)

        return sorted(dataset.samples, key=score)[len(dataset.samples) // 2]
