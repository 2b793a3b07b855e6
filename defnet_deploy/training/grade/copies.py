"""Examples for the grade: copies of a photo, each with the errors that its damage has caused."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.grading import reasons
from defnet_deploy.grading.features import read_features
from defnet_deploy.imaging.canvases.canvas import canvas_of
from defnet_deploy.pipeline import Pipeline
from defnet_deploy.segmentation import Segmentation
from defnet_deploy.training.grade import damage
from defnet_deploy.training.grade.damage import REASONS, Damage, damaged
from defnet_deploy.training.grade.differences import CELLS, of_columns, of_mask, of_widths
from defnet_deploy.training.grade.other_pictures import PICTURES, not_a_fundus, wide_field
from defnet_deploy.training.grade.recipe import Copies

# Those that are hardest to see come most often.
_DAMAGE = (*REASONS, *(damage.lashes, damage.double) * 3, damage.blur, damage.smudge, damage.eyelid, damage.cataract)
_PICTURES = (*PICTURES, not_a_fundus, not_a_fundus, *[wide_field] * 7)
_NARROW = 0.0115  # Where the vessels' width is more of the diameter, a shrunk copy would be an ordinary field.
_SECOND_DAMAGE, _MILD_DAMAGE = 0.2, 0.3
_MILD = (damage.noise, damage.sharpened, damage.dark, damage.crescent, *(damage.speckle, damage.jpeg) * 2)


class Example(NamedTuple):
    features: NDArray[np.float16]
    errors: Floats
    """The six maps that `Estimates` begins with, and then how far the last is known."""
    columns: Floats
    """The errors of the density and of the mean width."""
    damage: Mask
    """Which of `reasons.DAMAGE` were done to it."""
    picture: int
    """Its place in `reasons.PICTURES`."""


def examples_of(rgb: Pixels, pipeline: Pipeline, settings: Copies, random: Generator) -> Iterator[Example]:
    """The photo's own, and then its copies'. Raises `PhotoError`."""
    clear = pipeline.predict(pipeline.prepare(rgb))
    yield _example(clear, clear, [])
    is_narrow = (clear.measurements.width_px or 0) > _NARROW * clear.canvas.retina.diameter
    pictures = tuple(each for each in _PICTURES if not (is_narrow and each is wide_field))
    for _ in range(settings.each):
        changes, pixels = _changes(settings, pictures, random), rgb
        for change, strength in changes:
            pixels = damaged(pixels, clear.fov, clear.canvas.retina.circle, change, strength, random)
        # The outline is the clear photo's, so that the two masks lie on each other.
        canvas = canvas_of(replace(clear.canvas.photo, rgb=pixels), clear.canvas.retina, pipeline.preprocessing)
        yield _example(pipeline.predict(canvas), clear, [change for change, _ in changes])


def _changes(settings: Copies, pictures: tuple[Damage, ...], random: Generator) -> list[tuple[Damage, float]]:
    """With their strengths, in the order in which they are done."""

    def one_of(changes: tuple[Damage, ...], strongest: float = 1) -> tuple[Damage, float]:
        return changes[random.integers(len(changes))], random.uniform(0, strongest)

    if (lot := random.random()) < settings.mild:
        return [one_of(_MILD, 0.35) for _ in range(random.integers(1, 3))]
    changes = [one_of(pictures if lot < settings.mild + settings.other_pictures else _DAMAGE)]
    if changes[0][0] in (*_DAMAGE, wide_field) and random.random() < _SECOND_DAMAGE:
        changes.append(one_of(_DAMAGE, 0.7))
    if random.random() < _MILD_DAMAGE:
        changes.append(one_of(_MILD, 0.35))
    return changes


def _example(copy: Segmentation, clear: Segmentation, changes: list[Damage]) -> Example:
    features = read_features(copy.canvas, copy.mask).astype(np.float16)
    done = np.isin(reasons.DAMAGE, [REASONS.get(change, "") for change in changes])
    if changes and changes[0] in PICTURES:
        picture = reasons.PICTURES.index(PICTURES[changes[0]])
        return Example(features, np.zeros((7, CELLS, CELLS), np.float32), np.zeros(2, np.float32), done, picture)
    errors = np.array([*of_mask(copy, clear), *of_widths(copy, clear)], np.float32)
    return Example(features, errors, of_columns(copy, clear), done, 0)
