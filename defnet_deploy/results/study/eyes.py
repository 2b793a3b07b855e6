"""Decides which of one eye's photos are compared, and which are misfiled. Each photo takes a few comparisons."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from defnet_deploy.comparing.comparison import SameEye
from defnet_deploy.results.study.visits import Visit

_GROUPS_TRIED = 3


class EyePhoto(NamedTuple):
    image: str
    pixels: str
    visit: Visit
    score: float
    """Its `quality_score`."""
    has_good_calibres: bool
    is_clear: bool
    is_of_other_side: bool
    """Whether its picture contradicts its name, so that it has no vote on which photos belong."""
    is_excluded: bool
    """Such a photo is in no pair, but still vouches for the photos that it matches."""


class Arrangement(NamedTuple):
    strangers: list[EyePhoto]
    """Those that show another eye than the rest. Where as many show one as the other, all of both are."""
    consecutive: list[tuple[EyePhoto, EyePhoto]]
    """The best photo of each visit, with that of the next."""


def arrange(
    photos: list[EyePhoto], same_eye: Callable[[EyePhoto, EyePhoto], SameEye], *, is_one_eye: bool
) -> Arrangement:
    """`is_one_eye` is false for photos whose side is not known. Only their vessels then say which belong together."""

    def verdict(first: EyePhoto, second: EyePhoto) -> SameEye:
        return "yes" if first.pixels == second.pixels else same_eye(first, second)

    groups: list[list[EyePhoto]] = []
    for photo in sorted(photos, key=lambda each: (each.is_of_other_side, -each.score, each.pixels, each.image)):
        if own := next((group for group in groups[:_GROUPS_TRIED] if verdict(group[0], photo) == "yes"), None):
            own.append(photo)
        else:
            groups.append([photo])
        groups.sort(key=_votes, reverse=True)

    if not (groups := [group for group in groups if not all(photo.is_excluded for photo in group)]):
        return Arrangement([], [])
    main, *others = groups
    strangers: list[EyePhoto] = []
    if is_one_eye:
        foreign = [group for group in others if verdict(main[0], group[0]) == "no"]
        is_tied = any(_votes(group) == _votes(main) for group in foreign)
        strangers = [photo for group in ([main, *foreign] if is_tied else foreign) for photo in group]
    pairs = [pair for group in ([photos] if is_one_eye else groups) for pair in _consecutive(group, set(main))]
    for pair in pairs:
        verdict(*pair)
    return Arrangement([photo for photo in strangers if not photo.is_excluded], pairs)


def _votes(group: list[EyePhoto]) -> tuple[int, bool]:
    """A photo that is too poor to be matched must not win against one that could be."""
    voters = {photo.pixels for photo in group if not photo.is_of_other_side}
    return len(voters), group[0].is_clear


def _consecutive(photos: list[EyePhoto], main: set[EyePhoto]) -> list[tuple[EyePhoto, EyePhoto]]:
    worst_first = sorted(photos, key=lambda each: (each in main, each.has_good_calibres, each.score, each.pixels))
    best = {photo.visit: photo for photo in worst_first if not photo.is_excluded}
    return list(pairwise(best[visit] for visit in sorted(best)))
