"""Pairs photos with the masks of --vessels. A doubtful pair is no pair: another eye's mask would be measured."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from defnet_deploy.datasets.names import bare_name, longest_start
from defnet_deploy.files import file_digest
from defnet_deploy.results.records import FileState, GivenMask, Record
from defnet_deploy.screening.discovery import Listing

_OF_A_SPLIT = re.compile(r"_(test|training)$")  # DRIVE's photos end so, and their labels do not.


def find_given_masks(
    masks: Listing, photos: Listing, known: Collection[str], records: dict[str, Record]
) -> dict[str, GivenMask | str]:
    """For each listed photo, its mask or why it has none. `known` holds all photos that a mask could belong to."""
    owners: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for image in known:
        folder, _, name = image.rpartition("/")
        for each in {name.casefold(), bare_name(name), _OF_A_SPLIT.sub("", bare_name(name))}:
            owners[each][folder].append(image)

    candidates: dict[str, list[tuple[int, str, list[str]]]] = defaultdict(list)
    own_files = {photos.root / image for image in known} if masks.root.is_relative_to(photos.root) else set()
    is_flat = not any("/" in mask for mask in masks.images)
    for mask in masks.images:
        folder, _, name = mask.rpartition("/")
        start = longest_start(bare := bare_name(name), owners)
        # An ending of digits alone is more likely another photo's number.
        if start and not bare[len(start) + 1 :].isdigit() and masks.root / mask not in own_files:
            anywhere = [image for images in owners[start].values() for image in images] if is_flat else []
            for image in (claimants := owners[start].get(folder) or anywhere):
                candidates[image].append((len(bare) > len(start), mask, claimants))
    return {image: _choose(image, candidates[image], masks.root, records.get(image)) for image in photos.images}


def _choose(
    image: str, candidates: list[tuple[int, str, list[str]]], root: Path, record: Record | None
) -> GivenMask | str:
    """A mask that is named exactly comes before one with an ending, and one that is this photo's alone before both."""
    if not candidates:
        return f"{root} has none for it; name it {image}.png"
    ranked = sorted((len(claimants) > 1, has_ending, mask, claimants) for has_ending, mask, claimants in candidates)
    is_shared, _, mask, claimants = ranked[0]
    if is_shared:
        return (
            f"{mask} could as well belong to {next(each for each in claimants if each != image)}; name it {image}.png"
        )
    if ranked[1:] and ranked[1][:2] == ranked[0][:2]:
        return f"{mask} and {ranked[1][2]} could both be its mask; keep one"
    path, earlier = root / mask, record and record.given_mask
    if (state := FileState.of(path)) and earlier and earlier.path == str(path) and earlier.is_in(state):
        return earlier
    if state and (digest := file_digest(path)):
        return GivenMask(state.size, state.modified_ns, digest, str(path))
    return f"{path} cannot be read"
