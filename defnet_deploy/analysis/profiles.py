"""A vessel's width, from the photo's own profile across it: the full width at half its depth.

A mask says only where to look. How wide a network draws a vessel depends on the camera's field, and on its labels.
"""

from typing import NamedTuple

import cv2
import numpy as np

from defnet_deploy.analysis.field import Field
from defnet_deploy.arrays import Floats, Pixels, Points

_WIDEST = 44  # of the field's pixels
_SAMPLES = 20  # to each side
_REACH, _BACKGROUND = 3, 2.5  # A profile runs over that many of the mask's radii, and that many more pixels.
_BESIDE = slice(8, 15)  # the samples from about 1.4 to 2.5 of those radii
_PIXEL_BLUR = 1.6  # What a pixel's own size, and reading between pixels, add to a width's square, in square pixels.
_TOUCHING = 3  # of the field's pixels between two masks
_FAINTEST = 0.012  # as a logarithm; about a grey level


class Profiles(NamedTuple):
    """One entry for each, and NaN where the photo shows no vessel. Lengths are in the field's pixels."""

    widths: Floats
    depths: Floats
    """The vessel's contrast, as a logarithm."""
    edges: Floats
    """The run over which its sides rise by their full depth, at their slope halfway up."""
    drawn: Floats
    """The mask's own width. It is NaN only where the profile is out of view."""


def read_profiles(field: Field, coverage: Pixels, others: Pixels | None, points: Points, normals: Points) -> Profiles:
    """Each row of `points` lies along one centre line, and gives one profile: the mean of those at its points."""
    count, middle = len(points), points.shape[1] // 2
    outwards = np.arange(_WIDEST // 2) + 0.5
    across = points[:, middle, None] + normals[:, middle, None] * np.r_[-outwards, outwards]
    reaches = _runs(field.sample(coverage, across))
    radii = reaches.mean(axis=0).clip(min=1)
    steps = (_REACH * radii + _BACKGROUND) / _SAMPLES
    offsets = np.arange(-_SAMPLES, _SAMPLES, dtype=np.float32) + np.float32(0.5)
    strides = (normals * steps[:, None]).astype(np.complex64)
    places = points.astype(np.complex64)[..., None] + strides[..., None] * offsets
    means = field.sample(field.green, places.reshape(count, -1), cv2.INTER_CUBIC).reshape(places.shape).mean(axis=1)

    # Each side has its own background, and its own darkest place, since a reflex may lighten the middle.
    sides = np.exp(np.vstack([means[:, _SAMPLES - 1 :: -1], means[:, _SAMPLES:]]))
    halfway, depths, runs = (each.reshape(2, count) for each in _edges(sides, np.tile(radii / steps, 2)))
    halfway *= steps
    if others is not None:  # Where an artery and a vein touch, the photo shows no edge, and only the classes part them.
        room = _runs(~field.sample(others, across))
        touches = (room < reaches + _TOUCHING) & (room > reaches - _TOUCHING) & (halfway > room)
        halfway = np.where(touches, (reaches + room) / 2, halfway)
    widths = np.sqrt((halfway.sum(axis=0) ** 2 - _PIXEL_BLUR * field.pixel**2).clip(min=field.pixel**2))
    is_in_view = field.shows(places[:, middle, [0, -1]], margin=2).all(axis=1)
    # Where a reflex outshines the retina, only the feet of the vessel's sides are left, and they lie too far apart.
    middles, beside = (sides[:, each].reshape(2, count, -1).mean(axis=(0, 2)) for each in (0, _BESIDE))
    is_seen = is_in_view & (np.log(beside / middles) > _FAINTEST) & (depths.min(axis=0) > _FAINTEST)
    widths, depths, edges = np.where(is_seen, (widths, depths.mean(axis=0), 2 / (1 / runs).sum(axis=0) * steps), np.nan)
    return Profiles(widths, depths, edges, np.where(is_in_view, 2 * radii, np.nan))


def _runs(levels: Pixels) -> Floats:
    """For each side of each row, how far its levels go on unbroken."""
    return np.asarray(np.minimum.accumulate(levels.reshape(len(levels), 2, -1), axis=2).sum(axis=2).T / 255)


def _edges(sides: Floats, radii: Floats) -> tuple[Floats, Floats, Floats]:
    """For rows that run outwards from a centre line: where each is halfway up, its depth, and its edge's run."""
    rows, places = np.arange(len(sides)), np.arange(_SAMPLES)
    darkest = np.where(places < radii[:, None], sides, np.inf).argmin(axis=1)
    floors = sides[rows, darkest]
    outside = np.where(places > darkest[:, None], sides, floors[:, None])
    backgrounds = ((outside[:, 2:] + outside[:, 1:-1] + outside[:, :-2]) / 3).max(axis=1)
    halves = (floors + backgrounds) / 2
    above = (outside > halves[:, None]).argmax(axis=1).clip(min=1)
    slopes = (outside[rows, above] - outside[rows, above - 1]).clip(min=1e-6)
    halfway, rises = above + 0.5 - (outside[rows, above] - halves) / slopes, (backgrounds - floors).clip(min=1e-6)
    return halfway, np.log(backgrounds / floors), rises / slopes
