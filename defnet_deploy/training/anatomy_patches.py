"""Patches for the anatomy networks, as other cameras would show them: in other colours, and with narrower fields."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.imaging.canvases.colour_canvas import NEUTRAL
from defnet_deploy.training.anatomy_photos import AnatomyPhoto
from defnet_deploy.training.augmentation import cut, grain, random_view
from defnet_deploy.training.pale_arteries import Trunks
from defnet_deploy.training.recipe import Augmentation, Recipe
from defnet_deploy.training.retakes import disc_centre, retake

_NARROWED_SHARE = 0.6
_NEAR_A_TARGET_SHARE = 0.7


def stored_diameter(recipe: Recipe) -> int:
    """Larger than the network's, so that a narrow field is not just a blurred one."""
    return round(int(recipe.preprocessing.diameter) / math.sqrt(recipe.augmentation.field))


def cut_anatomy_patch(photo: AnatomyPhoto, recipe: Recipe, random: Generator) -> Pixels:
    """Side x side x (inputs, targets)."""
    changes, side, diameter = recipe.augmentation, recipe.schedule.patch, int(recipe.preprocessing.diameter)
    if changes.needs_retakes:
        return _patch_of_retake(retake(photo, diameter, changes, random), side, changes, random)
    field = changes.field ** random.random() if random.random() < _NARROWED_SHARE else 1
    step = field * stored_diameter(recipe) / diameter
    view = random_view(_centre(photo, side * step / 3, random), side, changes, random, step)
    inputs, targets = cut(photo.inputs, view, side), cut(photo.targets, view, side)
    inside: Pixels = (inputs[..., 2] > 0).view(np.uint8)
    if photo.trunks:
        inputs, targets = _with_pale_arteries(photo.trunks, inputs, targets, view, changes, random)
    if field < 0.9:
        x, y = side / 2 + random.uniform(-0.3, 0.3, 2) * diameter
        inside = cv2.copyTo(
            inside, cv2.circle(np.zeros_like(inside), (round(x), round(y)), diameter // 2, (1,), cv2.FILLED)
        )
    return np.dstack([cv2.copyTo(each, inside) for each in (_recoloured(inputs, changes, random), targets)])


def _with_pale_arteries(
    trunks: Trunks, inputs: Pixels, targets: Pixels, view: Floats, settings: Augmentation, random: Generator
) -> tuple[Pixels, Pixels]:
    vessels, *others = cv2.split(inputs)
    colours, drawn = trunks.changed(cv2.merge(others), view, settings, random)
    # On top of another vessel, a pale artery cannot be seen.
    is_seen = ((drawn > 127) & (vessels <= 127)).view(np.uint8)
    targets = cv2.copyTo(cv2.merge([255 * is_seen, np.zeros_like(drawn), drawn, drawn]), is_seen, targets)
    return cv2.merge([cv2.max(vessels, drawn), *cv2.split(colours)]), targets


def _patch_of_retake(photo: AnatomyPhoto, side: int, settings: Augmentation, random: Generator) -> Pixels:
    """It often reaches the edge of the retina's box, where a network meets its own padding, as it will in use."""
    spare, disc = len(photo.inputs) - side, disc_centre(photo)
    corner = random.uniform(0, max(spare, 0), 2) if disc is None else disc - side * random.uniform(0.2, 0.8, 2)
    view = np.c_[np.eye(2), corner.clip(0, max(spare, 0)).round()]
    inputs, targets = cut(photo.inputs, view, side), cut(photo.targets, view, side)
    return np.dstack([cv2.copyTo(_recoloured(inputs, settings, random), (inputs[..., 2] > 0).view(np.uint8)), targets])


def _centre(photo: AnatomyPhoto, spread: float, random: Generator) -> Floats:
    candidates = random.integers(photo.inputs.shape[1::-1], size=(256, 2))
    columns, rows = candidates.T
    if random.random() < _NEAR_A_TARGET_SHARE and (marked := photo.targets[rows, columns, :2].any(axis=1)).any():
        return np.asarray(candidates[marked.argmax()] + random.uniform(-spread, spread, 2))
    return np.asarray(candidates[(photo.inputs[rows, columns, 2] > 0).argmax()])


def _recoloured(inputs: Pixels, settings: Augmentation, random: Generator) -> Pixels:
    side = len(inputs)
    vessels = inputs[..., 0]
    colours: Floats = inputs[..., 1:].astype(np.float32) - NEUTRAL
    if random.random() < settings.exposure:
        mixing = (np.eye(3) + random.normal(0, 0.12, (3, 3))) * 1.3 ** random.uniform(-1, 1, (3, 1))
        if random.random() < 0.2:  # a burnt-out red, or a blue without light
            mixing[random.choice((0, 2))] *= random.uniform(0, 0.5)
        colours = cv2.transform(colours, mixing * 1.3 ** random.uniform(-1, 1))
        vessels = cv2.LUT(
            vessels, np.rint(255 * np.linspace(0, 1, 256) ** 1.6 ** random.uniform(-1, 1)).astype(np.uint8)
        )
    if settings.disguise and random.random() < settings.disguise:
        colours = _disguised(colours, random)
    if random.random() < settings.blotches:
        light = random.normal(0, 16, (cells := random.integers(2, 6), cells, 1)) + random.normal(
            0, 7, (cells, cells, 3)
        )
        colours += cv2.resize(light.astype(np.float32), (side, side), interpolation=cv2.INTER_CUBIC)
    if random.random() < settings.grey:
        colours = cv2.merge([colours[..., 1]] * 3)
    if random.random() < settings.blur:
        colours = cv2.GaussianBlur(colours, (0, 0), random.uniform(0.4, 1.3))
    if random.random() < settings.noise:
        colours += grain(colours.shape, random) * random.uniform(0.3, 2, 3).astype(np.float32)
    if random.random() < settings.compression:  # JPEG keeps less detail of hue than of brightness.
        brightness = cv2.transform(colours, np.full((3, 3), 1 / 3))
        colours = brightness + cv2.GaussianBlur(colours - brightness, (0, 0), random.uniform(0.5, 1.5))
    return np.dstack([vessels, cv2.convertScaleAbs((colours + NEUTRAL).clip(min=1))])


def _disguised(contrasts: Floats, random: Generator) -> Floats:
    """Within some islands, a vein may look as faint as an artery, an artery as dark as a vein, or both alike."""
    side, cells = len(contrasts), int(random.integers(4, 10))
    heights = cv2.resize(random.standard_normal((cells, cells), np.float32), (side, side), None, 0, 0, cv2.INTER_CUBIC)
    islands = (3 * (heights - random.uniform(0.3, 1))).clip(0, 1)[..., None]
    if random.random() < 0.5:
        disguise = cv2.transform(contrasts, np.full((3, 3), 1 / 3) * random.uniform(0, 1.2))
    else:
        disguise = contrasts * (2 ** (random.uniform(-1.2, 0.7) + random.normal(0, 0.25, 3))).astype(np.float32)
    disguised: Floats = contrasts + islands * (disguise - contrasts)
    return disguised
