"""Finds photos whose lesions are outlined, and whose vessels need not be."""

from pathlib import Path

from defnet_deploy.datasets.catalogue import Sample, pair_files
from defnet_deploy.datasets.layouts import LESIONS
from defnet_deploy.errors import DefnetError


def find_lesions(folder: Path) -> list[Sample]:
    """Those of the training split. A photo without a mask shows no lesion, and is left out."""
    if not folder.is_dir():
        raise DefnetError(f"{folder} is not a folder")
    root = folder.resolve()
    for layout in LESIONS:
        if samples := pair_files(root, layout, (root.name,), "lesions", "train").samples:
            return samples
    raise DefnetError(
        f"{folder} holds no outlined lesions for training: expected images/ and lesions/ with files of the same"
        " names, or IDRiD's segmentation folder"
    )
