"""The photos of one run: checked, split into training and validation, and loaded."""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from defnet_deploy.backends.runtimes import CPU
from defnet_deploy.datasets.anatomy_labels import find_sets
from defnet_deploy.datasets.catalogue import Sample
from defnet_deploy.datasets.labels import Labelled, load_outlined, load_sample
from defnet_deploy.datasets.lesion_sets import find_lesions
from defnet_deploy.errors import DefnetError
from defnet_deploy.files import file_digest, sha256
from defnet_deploy.hardware import available_cores
from defnet_deploy.model.folder import BUNDLED_FOLDER, Model
from defnet_deploy.model.kinds import VESSELS
from defnet_deploy.segmenter import Segmenter
from defnet_deploy.text import spreadsheet_text
from defnet_deploy.training.anatomy_patches import stored_diameter
from defnet_deploy.training.anatomy_photos import AnatomyPhoto
from defnet_deploy.training.holding_out import hold_out
from defnet_deploy.training.lesions import Lesions
from defnet_deploy.training.patches import TrainingPhoto
from defnet_deploy.training.recipe import Recipe
from defnet_deploy.training.retakes import retakes_for_validation
from defnet_deploy.training.validation import HeldOut
from defnet_deploy.training.vessel_patches import VesselPhoto

Loaded = TypeVar("Loaded")


@dataclass(frozen=True)
class Corpus:
    training: list[TrainingPhoto]
    validation: dict[str, list[HeldOut]]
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


def load_corpus(
    folders: Sequence[Path], recipe: Recipe, lesion_folder: Path | None = None, start: Model | None = None
) -> Corpus:
    datasets = find_sets(recipe.kind, folders, "train")
    _refuse([sentence for dataset in datasets for sentence in dataset.unpaired])
    names = [dataset.name for dataset in datasets]
    strangers = sorted(recipe.data.weights.keys() - names)
    _refuse([f"`data.weights` names {name}, but the sets are {', '.join(names)}" for name in strangers])
    held_out = hold_out(datasets, recipe, start)
    lesions = _load_lesions(lesion_folder, recipe)
    training, validation = [], defaultdict(list)
    for sample, photo in zip(held_out, _load_photos(held_out, recipe), strict=True):
        if isinstance(photo, HeldOut) and held_out[sample]:
            validation[sample.dataset].append(photo)
        elif not isinstance(photo, Labelled):
            training.append(photo)
    if recipe.augmentation.needs_retakes:
        for name, photos in list(validation.items()):
            originals = [photo for photo in photos if isinstance(photo, AnatomyPhoto)]
            validation[f"{name}/retakes"] += retakes_for_validation(originals, recipe)
    return Corpus(training, dict(validation), held_out, lesions)


def _load_photos(held_out: dict[Sample, bool], recipe: Recipe) -> Sequence[TrainingPhoto | HeldOut]:
    with Segmenter(BUNDLED_FOLDER, CPU.name, threads=1) as bundled:
        if recipe.kind == VESSELS:
            return _load_vessels(held_out, recipe, bundled)
        diameters = {True: int(recipe.preprocessing.diameter), False: stored_diameter(recipe)}
        return _load_all(
            lambda each: AnatomyPhoto.load(each, recipe.kind, diameters[held_out[each]], bundled), held_out
        )


def _load_vessels(held_out: dict[Sample, bool], recipe: Recipe, bundled: Segmenter) -> list[VesselPhoto | Labelled]:
    """Which of the labelled vessels are arteries is the bundled model's word."""
    with_vessels: set[str] = set()

    def load(sample: Sample) -> VesselPhoto | Labelled:
        labelled = load_sample(sample, recipe.preprocessing)
        if (labelled.vessels & labelled.fov).any():
            with_vessels.add(sample.dataset)
        if held_out[sample]:
            return labelled
        if not recipe.augmentation.needs_classes:
            return VesselPhoto.of(sample.dataset, labelled)
        anatomy = bundled.pipeline.with_anatomy(bundled.pipeline.predict(labelled.canvas, labelled.vessels)).anatomy
        return VesselPhoto.of(sample.dataset, labelled, anatomy.arteries if anatomy else None)

    photos = _load_all(load, held_out)
    blank = {sample.dataset for sample in held_out} - with_vessels
    _refuse([f"the labels of {name} mark no vessels" for name in sorted(blank)])
    return photos


def _load_all(load: Callable[[Sample], Loaded], samples: Iterable[Sample]) -> list[Loaded]:
    """Names every file that is wrong, not just the first."""

    def attempt(sample: Sample) -> Loaded | DefnetError:
        try:
            return load(sample)
        except DefnetError as error:
            return error

    with ThreadPoolExecutor(available_cores()) as pool:
        loaded = list(pool.map(attempt, samples))
    _refuse([str(item) for item in loaded if isinstance(item, DefnetError)])
    return [item for item in loaded if not isinstance(item, DefnetError)]


def _load_lesions(folder: Path | None, recipe: Recipe) -> dict[Sample, Lesions]:
    if not folder:
        _refuse(["the recipe's `augmentation.lesions` needs --lesions"] if recipe.augmentation.lesions else [])
        return {}
    _refuse([] if recipe.kind == VESSELS else ["--lesions is for vessel models only"])
    loaded = {sample: Lesions.of(*load_outlined(sample, recipe.preprocessing)) for sample in find_lesions(folder)}
    marked = {sample: lesions for sample, lesions in loaded.items() if lesions.places.size}
    _refuse([] if marked else [f"the masks in {folder} mark no lesions"])
    return marked


def _refuse(problems: list[str]) -> None:
    if problems:
        raise DefnetError("cannot train: " + "; ".join(problems))
