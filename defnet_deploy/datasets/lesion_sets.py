"""Finds photos whose lesions are outlined, and whose vessels need not be."""

from pathlib import Path

from defnet_deploy.datasets.catalogue import NO_PHOTO, Sample, pair_files
from defnet_deploy.datasets.layouts import LESIONS
from defnet_deploy.errors import DefnetError


def find_lesions(folder: Path) -> list[Sample]:
    """Those of the training split. A photo without a mask shows no lesion, and is left out."""
    if not folder.is_dir():
        raise DefnetError(f"{folder} is not a folder")
    root = folder.resolve()
    for layout in LESIONS:
        found = pair_files(root, layout, (root.name,), "lesions", "train")
        if found.samples:
            if orphans := [sentence for sentence in found.unpaired if sentence.endswith(NO_PHOTO)]:
                raise DefnetError("cannot train: " + "; ".join(orphans))
            return found.samples
    raise DefnetError(
        f"{folder} holds no outlined lesions for training: expected images/ and lesions/ with files of the same"
        " names, or IDRiD's segmentation folder"
    )
