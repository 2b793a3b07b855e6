"""The photos of one run: checked, split into training and validation, and loaded."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from defnet_deploy.datasets.catalogue import Dataset, Sample, find_datasets
from defnet_deploy.datasets.labels import Labelled, load_outlined, load_sample
from defnet_deploy.datasets.lesion_sets import find_lesions
from defnet_deploy.errors import DefnetError
from defnet_deploy.files import file_digest, sha256
from defnet_deploy.hardware import available_cores
from defnet_deploy.model.folder import Model
from defnet_deploy.text import spreadsheet_text
from defnet_deploy.training.lesions import Lesions
from defnet_deploy.training.patches import TrainingPhoto
from defnet_deploy.training.recipe import Recipe


@dataclass(frozen=True)
class Corpus:
    training: list[TrainingPhoto]
    validation: dict[str, list[Labelled]]
    held_out: dict[Sample, bool]
    lesions: dict[Sample, Lesions]

    def counts(self, *, held_out: bool) -> dict[str, int]:
        return dict(Counter(sample.dataset for sample, role in self.held_out.items() if role == held_out))

    def fingerprint(self) -> str:
        """The same after a folder is renamed, but not after a photo or label changes."""
        parts = [(file_digest(each.photo), file_digest(each.label), role) for each, role in self.held_out.items()]
        parts += [(file_digest(each.photo), file_digest(each.label), False) for each in self.lesions]
        return sha256(repr(parts).encode())

    def split_table(self, start: Model | None) -> str:
        """It goes on to list what the starting model had met."""
        table = io.StringIO()
        writer = csv.writer(table, lineterminator="\n")
        writer.writerow(("set", "photo", "role", "digest"))
        roles = {sample: "validation" if held_out else "training" for sample, held_out in self.held_out.items()}
        for sample, role in (roles | dict.fromkeys(self.lesions, "lesions")).items():
            names = map(spreadsheet_text, (sample.dataset, sample.name))
            writer.writerow((*names, role, file_digest(sample.photo)))
        for row in start.read_split() if start else ():
            writer.writerow((row.get("set"), row.get("photo"), "earlier", row.get("digest")))
        return table.getvalue()


def load_corpus(folders: Sequence[Path], recipe: Recipe, lesion_folder: Path | None = None) -> Corpus:
    datasets = find_datasets(folders, "train")
    _refuse([sentence for dataset in datasets for sentence in dataset.unpaired])
    names = [dataset.name for dataset in datasets]
    strangers = sorted(recipe.data.weights.keys() - names)
    _refuse([f"`data.weights` names {name}, but the sets are {', '.join(names)}" for name in strangers])
    held_out = _hold_out(datasets, recipe)
    lesions = _load_lesions(lesion_folder, recipe)
    with_vessels: set[str] = set()

    def load(sample: Sample) -> TrainingPhoto | Labelled | DefnetError:
        try:
            labelled = load_sample(sample, recipe.preprocessing)
        except DefnetError as error:
            return error
        if (labelled.vessels & labelled.fov).any():
            with_vessels.add(sample.dataset)
        return labelled if held_out[sample] else TrainingPhoto.of(sample.dataset, labelled)

    with ThreadPoolExecutor(available_cores()) as pool:
        loaded = list(pool.map(load, held_out))
    _refuse([str(item) for item in loaded if isinstance(item, DefnetError)])
    _refuse(
        [f"the labels of {dataset.name} mark no vessels" for dataset in datasets if dataset.name not in with_vessels]
    )

    validation: dict[str, list[Labelled]] = {}
    for sample, item in zip(held_out, loaded, strict=True):
        if isinstance(item, Labelled):
            validation.setdefault(sample.dataset, []).append(item)
    return Corpus([item for item in loaded if isinstance(item, TrainingPhoto)], validation, held_out, lesions)


def _load_lesions(folder: Path | None, recipe: Recipe) -> dict[Sample, Lesions]:
    if not folder:
        _refuse(["the recipe's `augmentation.lesions` needs --lesions"] if recipe.augmentation.lesions else [])
        return {}
    loaded = {sample: Lesions.of(*load_outlined(sample, recipe.preprocessing)) for sample in find_lesions(folder)}
    marked = {sample: lesions for sample, lesions in loaded.items() if lesions.places.size}
    _refuse([] if marked else [f"the masks in {folder} mark no lesions"])
    return marked


def _refuse(problems: list[str]) -> None:
    if problems:
        raise DefnetError("cannot train: " + "; ".join(problems))


def _hold_out(datasets: list[Dataset], recipe: Recipe) -> dict[Sample, bool]:
    samples = [sample for dataset in datasets for sample in dataset.samples]
    if named := set(recipe.data.validation_photos):
        unknown = named - {sample.name for sample in samples}
        _refuse([f"validation photo {name} is in no training split" for name in sorted(unknown)])
        chosen = {(sample.dataset, sample.subject) for sample in samples if sample.name in named}
    else:
        chosen = set()
        for dataset in datasets:
            subjects = sorted({(sample.dataset, sample.subject) for sample in dataset.samples})
            count = min(len(subjects) - 1, max(1, round(recipe.data.validation_share * len(subjects))))
            order = np.random.default_rng(recipe.seed).permutation(len(subjects))
            chosen |= {subjects[index] for index in order[:count]}

    held_out = {sample: (sample.dataset, sample.subject) in chosen for sample in samples}
    if len(set(held_out.values())) < 2:
        raise DefnetError("cannot train: a set needs at least two labelled photos, to hold one out for validation")
    return held_out
