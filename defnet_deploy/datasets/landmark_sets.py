"""Finds photos whose disc is outlined, or whose disc, and perhaps fovea, have their centres listed."""

import cmath
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from defnet_deploy.datasets.catalogue import (
    Centres,
    Dataset,
    Sample,
    free_name,
    pair_files,
    split_by_folder,
    with_photos,
)
from defnet_deploy.datasets.layouts import DISCS, Split
from defnet_deploy.errors import DefnetError
from defnet_deploy.sheets import Sheet

CENTRES_FILE = "centres.csv"
_COLUMNS = ("image", "disc_x", "disc_y", "fovea_x", "fovea_y")


def find_landmark_sets(folders: Sequence[Path], split: Split | None) -> list[Dataset]:
    """Each folder is a set, or holds some."""
    roots: dict[Path, None] = {}
    for folder in folders:
        if not folder.is_dir():
            raise DefnetError(f"{folder} is not a folder")
        if not (found := [folder] if _is_set(folder) else sorted(filter(_is_set, folder.iterdir()))):
            raise DefnetError(f"{folder} holds no labelled discs: expected images/ and discs/, or {CENTRES_FILE}")
        roots |= dict.fromkeys(map(Path.resolve, found))
    datasets: dict[str, Dataset] = {}
    for root in roots:
        name = free_name(root.name, datasets)
        datasets[name] = _read_set(root, name, split)
    return with_photos(datasets.values(), folders, split)


def _has_outlines(folder: Path) -> bool:
    return any((folder / split / "discs").is_dir() for split in ("", "train", "test"))


def _is_set(folder: Path) -> bool:
    return (folder / CENTRES_FILE).is_file() or _has_outlines(folder)


def _read_set(root: Path, dataset: str, wanted: Split | None) -> Dataset:
    outlined = pair_files(root, DISCS, (root.name,), dataset, wanted) if _has_outlines(root) else None
    samples = {sample.photo: sample for sample in outlined.samples} if outlined else {}
    unpaired = outlined.unpaired if outlined else []
    listed = _read_centres(root / CENTRES_FILE)
    stems = Counter(_stem(image) for image in listed if root / image not in samples)
    stems.update(sample.name for sample in samples.values())
    for image, centres in listed.items():
        photo, split = root / image, split_by_folder((root.name, *image.parent.parts))
        if wanted and split and split != wanted:
            continue
        if not photo.is_file():
            unpaired.append(f"{root / CENTRES_FILE} lists {image}, which is not in {root}")
            continue
        name = image.as_posix() if stems[_stem(image)] > 1 else _stem(image)
        without_outline = Sample(dataset, name, name, split, photo, root / CENTRES_FILE, None, None)
        samples[photo] = replace(samples.get(photo, without_outline), centres=centres)
        unpaired = [sentence for sentence in unpaired if not sentence.startswith(f"{photo} ")]
    return Dataset(dataset, list(samples.values()), unpaired)


def _stem(image: Path) -> str:
    return (image.parent / image.stem).as_posix()


def _read_centres(path: Path) -> dict[Path, Centres]:
    if not path.is_file():
        return {}
    sheet, listed = Sheet.read(path), {}
    if any(sheet.header.count(name) != 1 for name in _COLUMNS):
        raise DefnetError(f"{path} needs the columns {', '.join(_COLUMNS)}, once each, in its first row")
    for number, cells in sheet.records():
        image = Path(cells.get("image", "").replace("\\", "/"))
        x, y, fovea_x, fovea_y = (sheet.number(cells.get(name, "")) for name in _COLUMNS[1:])
        disc, fovea = complex(x, y), complex(fovea_x, fovea_y) if cells.keys() & _COLUMNS[3:] else None
        if "" in cells or cmath.isnan(disc + (fovea or 0)):
            raise DefnetError(f"{path}, row {number}: expected two numbers for the disc, and two or none for the fovea")
        if image in listed:
            raise DefnetError(f"{path}, row {number}: {image} is listed twice")
        listed[image] = Centres(disc, fovea)
    return listed
