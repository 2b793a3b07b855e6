"""Pairs photos with the masks of --vessels. A doubtful pair is no pair: another eye's mask would be measured."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from defnet_deploy.datasets.names import bare_name, longest_start
from defnet_deploy.errors import PhotoError
from defnet_deploy.files import file_digest
from defnet_deploy.imaging.markings import check_size
from defnet_deploy.results.records import FileState, GivenMask, Record
from defnet_deploy.screening.discovery import Listing

_OF_A_SPLIT = re.compile(r"_(test|training)$")  # DRIVE's photos end so, and their labels do not.
_BINARY_WORD = re.compile(r"bin|binary|binari[sz]ed|bw|thresh(old(ed)?)?")
_MASK_WORD = re.compile(
    r"seg(mentation|mented)?|masks?|vessels?|vasculature|labels?|gt|truth|manual\d?|1stho|2ndho|ah|vk"
    r"|pred(iction|icted)?|prob(s|a|ability|abilities)?|map|out(put)?|result|u?net|l?wnet|jpe?g|png|tiff?|bmp|dcm"
)
_EXACT, _BINARY, _MASK, _DOUBTFUL = range(4)
"""What a mask's name can add to its photo's, from the best down."""


class _Candidate(NamedTuple):
    """A mask that may be a photo's. The best one sorts first."""

    is_shared: bool
    ending: int
    mask: str
    claimants: list[str]


def find_given_masks(
    masks: Listing, photos: Listing, known: Collection[str], records: dict[str, Record]
) -> dict[str, GivenMask | str]:
    """For each listed photo, its mask or why it has none. `known` holds all photos that a mask could belong to."""
    owners: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for image in known:
        folder, _, name = image.rpartition("/")
        for each in {name.casefold(), bare_name(name), _OF_A_SPLIT.sub("", bare_name(name))}:
            owners[each][folder].append(image)

    candidates: dict[str, list[_Candidate]] = defaultdict(list)
    own_files = {photos.root / image for image in known} if masks.root.is_relative_to(photos.root) else set()
    is_flat = not any("/" in mask for mask in masks.images)
    for mask in masks.images:
        folder, _, name = mask.rpartition("/")
        start = longest_start(bare := bare_name(name), owners)
        if start and masks.root / mask not in own_files:
            anywhere = [image for images in owners[start].values() for image in images] if is_flat else []
            for image in (claimants := owners[start].get(folder) or anywhere):
                candidates[image].append(_Candidate(len(claimants) > 1, _rank(bare[len(start) :]), mask, claimants))
    return {image: _choose(image, candidates[image], masks.root, records.get(image)) for image in photos.images}


def _rank(ending: str) -> int:
    """An ending such as `_visit2` names another photo, so only words that say "mask" will do."""
    words = re.findall(r"[^-_. ]+", ending)
    if not all(_MASK_WORD.fullmatch(word) or _BINARY_WORD.fullmatch(word) for word in words):
        return _DOUBTFUL
    return _BINARY if any(map(_BINARY_WORD.fullmatch, words)) else _MASK if words else _EXACT


def _choose(image: str, candidates: list[_Candidate], root: Path, record: Record | None) -> GivenMask | str:
    remedy = f"name it {image}.png"
    if not (ranked := sorted(each for each in candidates if each.ending != _DOUBTFUL)):
        doubt = f" ({candidates[0].mask} may be another photo's)" if candidates else ""
        return f"{root} has none for it{doubt}; {remedy}"
    is_shared, _, mask, claimants = ranked[0]
    if is_shared:
        return f"{mask} could as well belong to {next(each for each in claimants if each != image)}; {remedy}"
    if ranked[1:] and ranked[1][:2] == ranked[0][:2]:
        return f"{mask} and {ranked[1].mask} could both be its mask; keep one"
    path, earlier = root / mask, record and record.given_mask
    if (state := FileState.of(path)) and earlier and earlier.path == str(path) and earlier.is_in(state):
        return earlier
    try:
        check_size(path)
    except PhotoError as error:
        return f"{path}: {error.detail}"
    if state and (digest := file_digest(path)):
        return GivenMask(state.size, state.modified_ns, digest, str(path))
    return f"{path} cannot be read"
