"""Pairs a folder of pictures with photos, by name: field-of-view masks, or another tool's predictions."""

import logging
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from defnet_deploy.datasets.catalogue import Dataset, Sample
from defnet_deploy.datasets.names import bare_name, longest_start
from defnet_deploy.errors import DefnetError
from defnet_deploy.imaging.decoding.formats import is_photo

logger = logging.getLogger(__name__)


def with_masks(datasets: list[Dataset], folder: Path) -> list[Dataset]:
    """A set gets a mask for every photo or for none, so that one score is never of two kinds of field."""
    wanted = _pair([sample for dataset in datasets for sample in dataset.samples if not sample.mask], folder)
    served = {sample.dataset for sample, mask in wanted.items() if mask}
    if not wanted:
        logger.warning("%s is not used, since every photo has its set's own mask", folder)
    for sample, mask in wanted.items():
        if not mask and (sample.dataset in served or not served):
            raise _missing("mask", sample, folder)
    return [
        replace(dataset, samples=[replace(sample, mask=sample.mask or wanted[sample]) for sample in dataset.samples])
        for dataset in datasets
    ]


def find_predictions(datasets: list[Dataset], folder: Path) -> dict[Sample, Path]:
    """Every photo needs one: leaving out those on which a tool failed would flatter it."""
    predictions = {}
    for sample, path in _pair([sample for dataset in datasets for sample in dataset.samples], folder).items():
        if not path:
            raise _missing("prediction", sample, folder)
        predictions[sample] = path
    return predictions


def _missing(kind: str, sample: Sample, folder: Path) -> DefnetError:
    stem = Path(sample.photo.name.removesuffix(".gz")).stem
    return DefnetError(f"{folder} has no {kind} for {sample.photo.name}; name it {stem}.png")


def _pair(samples: list[Sample], folder: Path) -> dict[Sample, Path | None]:
    """A picture is named like its photo, perhaps with an ending such as `_seg`. The longest name that fits has it."""
    names = {sample: {bare_name(sample.photo.name), Path(sample.name).name.casefold()} for sample in samples}
    known = set().union(*names.values())
    exact: dict[str, list[Path]] = defaultdict(list)
    extended: dict[str, list[Path]] = defaultdict(list)
    for path in sorted(folder.rglob("*")):
        if path.is_file() and is_photo(path):
            stem = bare_name(path.name)
            if name := longest_start(stem, known):
                (exact if name == stem else extended)[name].append(path)

    paired = {}
    for sample, own in names.items():
        found = [path for name in own for path in exact[name]] or [path for name in own for path in extended[name]]
        for parent in (*sample.name.split("/")[:-1], sample.dataset):
            found = [path for path in found if parent in path.relative_to(folder).parts] or found
        if len(found) > 1:
            raise DefnetError(f"{found[0]} and {found[1]} could both belong to {sample.photo.name}; keep one")
        paired[sample] = found[0] if found else None
    if shared := [path for path, count in Counter(paired.values()).items() if path and count > 1]:
        raise DefnetError(f"{shared[0]} could belong to several photos; use subfolders like theirs")
    return paired
