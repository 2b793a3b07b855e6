"""Pairs a folder of field-of-view masks with the photos of sets that have none."""

import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from defnet_deploy.datasets.catalogue import Dataset, Sample
from defnet_deploy.errors import DefnetError
from defnet_deploy.imaging.formats import is_photo

logger = logging.getLogger(__name__)


def with_masks(datasets: list[Dataset], folder: Path) -> list[Dataset]:
    """A set gets a mask for every photo or for none, so that one score is never of two kinds of field."""
    by_name: dict[str, list[Path]] = defaultdict(list)
    for path in sorted(folder.rglob("*")):
        if path.is_file() and is_photo(path):
            by_name[Path(path.name.removesuffix(".gz")).stem.casefold()].append(path)

    def mask_for(sample: Sample) -> Path | None:
        *parents, name = sample.name.casefold().split("/")
        found = by_name.get(name) or by_name.get(sample.photo.name.casefold(), [])
        if len(found) > 1:
            found = [path for path in found if {*parents} <= {*map(str.casefold, path.parts)}] or found
        if len(found) > 1:
            raise DefnetError(f"{found[0]} and {found[1]} could both be the mask of {sample.photo.name}; keep one")
        return found[0] if found else None

    wanted = {sample: mask_for(sample) for dataset in datasets for sample in dataset.samples if not sample.mask}
    served = {sample.dataset for sample, mask in wanted.items() if mask}
    if not wanted:
        logger.warning("%s is not used, since every photo has its set's own mask", folder)
    for sample, mask in wanted.items():
        if not mask and (sample.dataset in served or not served):
            raise DefnetError(f"{folder} has no mask for {sample.photo.name}; name it {Path(sample.name).name}.png")
    return [
        replace(dataset, samples=[replace(sample, mask=sample.mask or wanted[sample]) for sample in dataset.samples])
        for dataset in datasets
    ]
