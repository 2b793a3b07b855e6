"""A vessel's width, from the photo's own profile across it: the full width at half its depth.

A mask says only where to look. How wide a network draws a vessel depends on the camera's field, and on its labels.
"""

from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from defnet_deploy.analysis.field import BLACK, Field
from defnet_deploy.arrays import Floats, Indices, Mask, Pixels, Points

_WIDEST = 44  # of the field's pixels
_SAMPLES = 20  # to each side
# A profile runs over that many of the mask's radii, and that many more pixels. A longer one takes a bright patch
# nearby for the background, and repeats worse.
_REACH, _BACKGROUND = 2, 2.5
_BESIDE = slice(11, None)  # the samples from about 1.4 to 2.5 of those radii
_PIXEL_BLUR = 1.6  # What a pixel's own size, and reading between pixels, add to a width's square, in square pixels.
_TOUCHING = 3  # of the field's pixels between two masks
_LOWER_PART = 0.2, 0.6  # of an edge's depth; its top depends on the background
_FAINTEST = 0.012  # as a logarithm; about a grey level


class Profiles(NamedTuple):
    """One entry for each, and NaN where the photo shows no vessel. Lengths are in the field's pixels."""

    widths: Floats
    drawn: Floats
    """The mask's own width. It is NaN only where the profile is out of view."""
    softness: Floats
    """How far an edge would run from the vessel's floor to its background, at the slope of its lower part."""


class Samples(NamedTuple):
    """The photo's levels across some vessels.

    Arrays here run outwards on their first axis, so that NumPy works on all profiles at once; then come the two sides.
    """

    sides: Floats
    steps: Floats
    """Between two samples of each profile."""
    reaches: Floats
    """How far the mask goes to each side."""
    room: Floats
    """How far it is to the other class."""
    is_in_view: Mask
    pixel: float

    def read(self) -> Profiles:
        sides, steps, reaches, room, is_in_view, pixel = self
        radii, touches = _radii(reaches), np.abs(room - reaches) < _TOUCHING
        halfway, depths, runs = _edges(sides, radii / steps, touches)
        halfway *= steps
        # Where an artery and a vein touch, the photo may show no edge, and only the classes part them.
        halfway = np.where(touches & (halfway > room), (reaches + room) / 2, halfway)
        widths = np.sqrt((halfway.sum(axis=0) ** 2 - _PIXEL_BLUR * pixel**2).clip(min=pixel**2))
        # Where a reflex outshines the retina, only the feet of the vessel's sides are left, and they lie too far apart.
        is_dark = np.log(sides[_BESIDE].mean(axis=(0, 1)) / sides[0].mean(axis=0)) > _FAINTEST
        is_seen = is_in_view & is_dark & (depths.min(axis=0) > _FAINTEST)
        widths, softness = (np.where(is_seen, each, np.nan) for each in (widths, runs.mean(axis=0) * steps))
        return Profiles(widths, np.where(is_in_view, 2 * radii, np.nan), softness)

    def taking(self, chosen: Indices) -> "Samples":
        sides, steps, reaches, room, is_in_view = (each[..., chosen] for each in self[:5])
        return Samples(sides, steps, reaches, room, is_in_view, self.pixel)

    def shortened(self, steps: Floats) -> "Samples":
        """As if they had been sampled with these shorter steps."""
        places = ((np.arange(_SAMPLES)[:, None, None] + 0.5) * steps / self.steps - 0.5).clip(0, _SAMPLES - 1)
        inner = places.astype(int).clip(max=_SAMPLES - 2)
        first, second = (np.take_along_axis(self.sides, each, axis=0) for each in (inner, inner + 1))
        return self._replace(sides=first + (second - first) * (places - inner).astype(np.float32), steps=steps)

    def blurred(self, sigma: Floats) -> "Samples":
        """As a photo with that much more Gaussian blur would show them."""
        across = np.concatenate([self.sides[::-1, 0], self.sides[:, 1]])
        places = np.arange(2 * _SAMPLES, dtype=np.float32)
        spread = (sigma / self.steps).clip(min=0.01).astype(np.float32)
        weights = np.exp(-0.5 * ((places[:, None] - places)[..., None] / spread) ** 2)
        across = (weights * across).sum(axis=1) / weights.sum(axis=1)
        return self._replace(sides=np.stack([across[_SAMPLES - 1 :: -1], across[_SAMPLES:]], axis=1))


def sample_profiles(field: Field, coverage: Pixels, others: Pixels | None, points: Points, normals: Points) -> Samples:
    """Each row of `points` lies along one centre line, and gives one profile: the mean of those at its points."""
    point = points[:, points.shape[1] // 2, None]
    reaches = _runs(field.sample_across(coverage, point, normals, _WIDEST // 2)[:, :, 0])
    steps = (_REACH * _radii(reaches) + _BACKGROUND) / _SAMPLES
    each_point = field.sample_across(field.levels, points, normals * steps, _SAMPLES, cv2.INTER_CUBIC)
    sides = each_point.sum(axis=2, dtype=np.uint16) / np.float32(points.shape[1]) + np.float32(BLACK)
    room = np.full_like(reaches, np.inf)
    if others is not None:
        room = _runs(~field.sample_across(others, point, normals, _WIDEST // 2)[:, :, 0])
    is_in_view = field.shows(point.T + normals * steps * (_SAMPLES - 0.5) * [[-1], [1]], margin=2).all(axis=0)
    return Samples(sides, steps, reaches, room, np.asarray(is_in_view), field.pixel)


def _radii(reaches: Floats) -> Floats:
    return np.asarray(reaches.mean(axis=0).clip(min=1))


def _runs(levels: Pixels) -> Floats:
    """How far a mask's levels go on unbroken."""
    for inner, outer in pairwise(levels):  # np.minimum.accumulate takes five times as long.
        np.minimum(inner, outer, out=outer)
    return np.asarray(levels.sum(axis=0, dtype=np.uint16) / 255)


def _edges(sides: Floats, radii: Floats, touches: Mask) -> tuple[Floats, Floats, Floats]:
    """For each side: where it is halfway up, its depth as a logarithm, and its run.

    Each has its own background, and its own darkest place, since a reflex may lighten the middle.
    """
    places = np.arange(_SAMPLES, dtype=np.uint8)[:, None, None]
    inside = np.where(places < radii, sides, np.float32(np.inf))
    floors = inside.min(axis=0)
    outside = np.where(places > _first(inside == floors), sides, floors)
    backgrounds = (outside[2:] + outside[1:-1] + outside[:-2]).max(axis=0) / 3
    # The light in a narrow gap between two vessels falls short of the background.
    halves = (floors + np.where(touches, backgrounds.max(axis=0), backgrounds)) / 2
    low, high = (_crossing(outside, floors + share * (backgrounds - floors)) for share in _LOWER_PART)
    return _crossing(outside, halves), np.log(backgrounds / floors), (high - low) / (_LOWER_PART[1] - _LOWER_PART[0])


def _crossing(sides: Floats, levels: Floats) -> Floats:
    """Where each side first rises above its level."""
    above = _first(sides > levels).clip(1, _SAMPLES - 1)
    before, after = np.take_along_axis(sides, np.stack([above - 1, above]), axis=0).astype(float)
    return np.asarray(above + 0.5 - (after - levels) / (after - before).clip(min=1e-6))


def _first(is_so: Mask) -> Pixels:
    """The first place along the first axis that is True, or its length. np.argmax is slow on that axis."""
    to_the_end = np.arange(len(is_so), 0, -1, dtype=np.uint8)[:, None, None]
    return np.asarray(len(is_so) - (is_so * to_the_end).max(axis=0))
