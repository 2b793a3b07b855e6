"""Recognises the sets in a folder and pairs their files."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from defnet_deploy.datasets.layouts import OWN, PUBLIC, Layout, Split
from defnet_deploy.errors import DefnetError
from defnet_deploy.imaging.decoding.formats import is_photo

NO_PHOTO = "has no photo"
_SEARCH_DEPTH = 3
_USUAL_DISC_RADIUS = 0.07  # of the retina's diameter
_SPLIT_FOLDERS: dict[str, Split] = {"train": "train", "training": "train", "test": "test", "testing": "test"}


class Centres(NamedTuple):
    """The disc's centre and the fovea, as x + iy in the photo's pixels."""

    disc: complex
    fovea: complex | None
    """None where it is not listed, whether or not the photo shows it."""

    def disc_radius(self, retina_diameter: float) -> float:
        """The fovea usually lies two and a half diameters away. Without it, the field is taken for one of 45°."""
        return _USUAL_DISC_RADIUS * retina_diameter if self.fovea is None else abs(self.disc - self.fovea) / 5


@dataclass(frozen=True)
class Sample:
    dataset: str
    name: str
    subject: str
    split: Split | None
    """None where the set has no split of its own: such photos serve for both."""
    photo: Path
    label: Path
    mask: Path | None
    second_label: Path | None
    centres: Centres | None = None


@dataclass(frozen=True)
class Dataset:
    name: str
    samples: list[Sample]
    unpaired: list[str]
    """One sentence per file that lacks its partner."""


def find_datasets(folders: Sequence[Path], split: Split | None) -> list[Dataset]:
    """The sets in or below each folder, cut down to one split, or whole if that is None."""
    found: dict[Path, tuple[Layout, tuple[str, ...]]] = {}
    for folder in folders:
        if not folder.is_dir():
            raise DefnetError(f"{folder} is not a folder")
        if not (sets := dict(_search(folder.resolve(), _SEARCH_DEPTH))):
            known = ", ".join(str(layout.name) for layout in PUBLIC)
            raise DefnetError(f"{folder} holds no labelled set: expected images/ and labels/, or one of {known}")
        above = folder.resolve().parent
        found |= {root: (layout, root.relative_to(above).parts) for root, layout in sets.items()}

    datasets: dict[str, Dataset] = {}
    for root, (layout, parents) in found.items():
        name = free_name(layout.name or root.name, datasets)
        datasets[name] = pair_files(root, layout, parents, name, split)
    return with_photos(datasets.values(), folders, split)


def free_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "+"
    return name


def with_photos(datasets: Iterable[Dataset], folders: Sequence[Path], split: Split | None) -> list[Dataset]:
    if not (chosen := [dataset for dataset in datasets if dataset.samples or dataset.unpaired]):
        raise DefnetError(f"{', '.join(map(str, folders))} holds no photo of the {split} split")
    return chosen


def _search(root: Path, depth: int) -> Iterator[tuple[Path, Layout]]:
    children = sorted(path for path in root.iterdir() if path.is_dir())
    if {"images", "labels"} <= {child.name.lower() for child in children}:
        yield root, OWN
        return
    files = [path for pattern in ("*", "*/*", "*/*/*") for path in root.glob(pattern)]
    layouts = [layout for layout in PUBLIC if _index(root, files, layout.photo)]
    yield from ((root, layout) for layout in layouts)
    for child in children if depth else ():
        yield from (match for match in _search(child, depth - 1) if match[1] not in layouts)


def _index(root: Path, files: list[Path], pattern: str | None) -> dict[str, Path]:
    index: dict[str, Path] = {}
    for path in sorted(files) if pattern else ():
        match = re.fullmatch(str(pattern), path.relative_to(root).as_posix(), re.IGNORECASE)
        if match and path.is_file() and is_photo(path):
            first = index.setdefault("".join(match.groups()), path)
            if first.name.removesuffix(".gz") != path.name.removesuffix(".gz"):
                raise DefnetError(f"{first} and {path} have the same name; keep one")
    return index


def split_by_folder(folders: tuple[str, ...]) -> Split | None:
    """The innermost folder that is named for a split decides."""
    return next((_SPLIT_FOLDERS[name] for name in map(str.lower, reversed(folders)) if name in _SPLIT_FOLDERS), None)


def _listed_splits(root: Path, layout: Layout) -> dict[str, Split]:
    try:
        lists = [(split, (root / file).read_text("utf-8-sig", "replace")) for split, file in layout.split_lists]
    except FileNotFoundError as error:
        raise DefnetError(
            f"{error.filename} is missing; it says which photos of {layout.name} are for testing"
        ) from None
    return {Path(name).stem: split for split, text in lists for name in text.split()}


def pair_files(root: Path, layout: Layout, parents: tuple[str, ...], dataset: str, wanted: Split | None) -> Dataset:
    # Globbing each child, unlike a recursive glob, follows children that are links.
    files = [*root.iterdir(), *(path for child in root.iterdir() if child.is_dir() for path in child.rglob("*"))]
    patterns = layout.photo, layout.label, layout.mask, layout.second_label
    photos, labels, masks, seconds = (_index(root, files, pattern) for pattern in patterns)

    samples, unpaired, listed = [], [], _listed_splits(root, layout)
    for name in sorted(photos.keys() | labels.keys() | masks.keys()):
        split = listed.get(name) or layout.split(name) or split_by_folder((*parents, *name.split("/")[:-1]))
        if listed and name not in listed:
            unpaired.append(f"{name} of {dataset} is in neither of its lists")
            continue
        if wanted and split and split != wanted:
            continue
        if name not in photos:
            unpaired.append(f"{labels.get(name) or masks[name]} {NO_PHOTO}")
        elif name not in labels:
            unpaired.append(f"{photos[name]} has no label")
        else:
            paths = photos[name], labels[name], masks.get(name), seconds.get(name)
            samples.append(Sample(dataset, name, layout.subject(name), split, *paths))
    return Dataset(dataset, samples, unpaired)
