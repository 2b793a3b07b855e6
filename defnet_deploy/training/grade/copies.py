"""Examples for the grade: copies of a clear photo, each with the errors that its damage has caused."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from defnet_deploy.analysis.field import DIAMETER as FIELD_DIAMETER
from defnet_deploy.analysis.field import values_at
from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.grading import reasons
from defnet_deploy.grading.features import DIAMETER, GRID, SQUARE, drawn_mask, read_features
from defnet_deploy.imaging.canvases.canvas import canvas_of
from defnet_deploy.pipeline import Pipeline
from defnet_deploy.segmentation import Segmentation
from defnet_deploy.training.grade import damage
from defnet_deploy.training.grade.damage import REASONS, Damage, damaged
from defnet_deploy.training.grade.other_pictures import PICTURES, not_a_fundus, wide_field
from defnet_deploy.training.grade.recipe import Copies

_SIDE, _CELLS = GRID * SQUARE, GRID // 2
_TOLERANCE = 8  # pixels within which a vessel may shift without counting as lost
_DAMAGE = (*REASONS, damage.blur, damage.blur, damage.cataract, damage.double, damage.lashes, damage.noise)
_PICTURES = (*PICTURES, not_a_fundus, not_a_fundus, wide_field, wide_field, wide_field)
_SECOND_DAMAGE, _MILD_DAMAGE = 0.25, 0.3
_MILD = (damage.noise, damage.sharpened, damage.jpeg, damage.dark, damage.crescent)


class Example(NamedTuple):
    features: NDArray[np.float16]
    errors: Floats
    """The five maps that `Estimates` begins with, and then how far the last is known."""
    damage: Mask
    """Which of `reasons.DAMAGE` were done to it."""
    picture: int
    """Its place in `reasons.PICTURES`."""


def examples_of(
    rgb: Pixels, pipeline: Pipeline, settings: Copies, random: Generator, *, is_mild: bool
) -> Iterator[Example]:
    """The clear photo's own, and then its copies'. Raises `PhotoError`."""
    clear = pipeline.predict(pipeline.prepare(rgb))
    yield _example(clear, clear, [])
    for _ in range(settings.each):
        changes, pixels = _changes(settings, random, is_mild=is_mild), rgb
        for change, strength in changes:
            pixels = damaged(pixels, clear.fov, clear.canvas.retina.circle, change, strength, random)
        # The outline is the clear photo's, so that the two masks lie on each other.
        canvas = canvas_of(replace(clear.canvas.photo, rgb=pixels), clear.canvas.retina, pipeline.preprocessing)
        yield _example(pipeline.predict(canvas), clear, [change for change, _ in changes])


def _changes(settings: Copies, random: Generator, *, is_mild: bool) -> list[tuple[Damage, float]]:
    """With their strengths, in the order in which they are done."""

    def one_of(changes: tuple[Damage, ...], strongest: float = 1) -> tuple[Damage, float]:
        return changes[random.integers(len(changes))], random.uniform(0, strongest)

    if is_mild:
        return [one_of((*_MILD, *[damage.speckle] * 3), 0.35) for _ in range(random.integers(1, 3))]
    changes = [one_of(_PICTURES if random.random() < settings.other_pictures else _DAMAGE)]
    if changes[0][0] in (*_DAMAGE, wide_field) and random.random() < _SECOND_DAMAGE:
        changes.append(one_of(_DAMAGE, 0.7))
    if random.random() < _MILD_DAMAGE:
        changes.append(one_of(_MILD, 0.35))
    return changes


def _example(copy: Segmentation, clear: Segmentation, changes: list[Damage]) -> Example:
    features = read_features(copy.canvas, copy.mask).astype(np.float16)
    picture = reasons.PICTURES.index(PICTURES.get(changes[0], reasons.ORDINARY)) if changes else 0
    errors = np.zeros((6, _CELLS, _CELLS)) if picture else np.array([*_of_mask(copy, clear), *_of_widths(copy, clear)])
    done = np.isin(reasons.DAMAGE, [REASONS.get(change, "") for change in changes])
    return Example(features, errors.astype(np.float32), done, picture)


def _of_mask(copy: Segmentation, clear: Segmentation) -> tuple[Floats, ...]:
    """The maps `lost`, `gained`, `trunks` and `hidden`."""
    masks = [_on_grid(drawn_mask(each.canvas, each.mask)) for each in (copy, clear)]
    found, wanted = (_pooled(mask.astype(np.float32), _TOLERANCE) for mask in masks)
    depths = [_pooled(np.maximum(cv2.distanceTransform(mask, cv2.DIST_L2, 3) - 1, 0), 2 * _TOLERANCE) for mask in masks]
    trunks = _pooled(np.abs(depths[0] - depths[1]), 2) / max(depths[1].mean(), 1e-2)
    lost, gained, there = (
        _pooled(each, _SIDE // _CELLS // _TOLERANCE)
        for each in (np.maximum(wanted - found, 0), np.maximum(found - wanted, 0), wanted)
    )
    density = max(np.count_nonzero(clear.mask) / np.count_nonzero(clear.fov), 0.02)
    hidden = cv2.GaussianBlur(lost, (0, 0), 1.2) / (cv2.GaussianBlur(there, (0, 0), 1.2) + 1e-3)
    return lost / density, gained / density, trunks.clip(max=30) / 4, hidden


def _of_widths(copy: Segmentation, clear: Segmentation) -> tuple[Floats, Floats]:
    """The logarithm of the widths' change, and its weight. Wide vessels count most, as they do in a calibre."""
    before = clear.segments
    after = before if copy is clear else replace(before, field=copy.field, coverage=copy.coverage)
    changes, points = np.log(after.profiles.widths / before.profiles.widths), before.lines.points
    is_known = np.isfinite(changes) & (values_at(copy.coverage, points) > 127)
    places, weights = points[is_known] * DIAMETER / FIELD_DIAMETER, before.profiles.widths[is_known].clip(max=16) ** 2
    sums, totals = (
        np.histogram2d(places.imag, places.real, _CELLS, [(0, _SIDE)] * 2, weights=each)[0]
        for each in (weights * changes[is_known].clip(-0.7, 0.7), weights)
    )
    return sums / np.maximum(totals, 1e-6), totals / max(totals.mean(), 1e-6)


def _on_grid(mask: Pixels) -> Pixels:
    return np.pad(mask, [(0, _SIDE - side) for side in mask.shape])


def _pooled(plane: Floats, side: int) -> Floats:
    return cv2.resize(plane, None, fx=1 / side, fy=1 / side, interpolation=cv2.INTER_AREA)
