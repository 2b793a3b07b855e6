"""Patches for a vessel network, with the changes that its recipe asks for."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from defnet_deploy.analysis.thinning import thin
from defnet_deploy.arrays import Mask, Pixels
from defnet_deploy.datasets.labels import Labelled
from defnet_deploy.training.augmentation import cut, degrade, random_view
from defnet_deploy.training.colour_changes import photographed
from defnet_deploy.training.lesions import Lesions, with_flames
from defnet_deploy.training.pale_arteries import Trunks
from defnet_deploy.training.recipe import LESION_SHARE, Recipe

_NARROWED_SHARE = 0.15


@dataclass(frozen=True)
class VesselPhoto:
    """A photo as a vessel network learns from it."""

    dataset: str
    pixels: Pixels
    """Enhanced, or in colour."""
    targets: Pixels
    """Height x width x (vessels, field of view, centre lines)."""
    trunks: Trunks | None = None

    @classmethod
    def of(cls, dataset: str, labelled: Labelled, arteries: Mask | None = None) -> "VesselPhoto":
        canvas = labelled.canvas
        vessels, fov = (canvas.from_photo(mask * np.uint8(255)) for mask in (labelled.vessels, labelled.fov))
        targets = cv2.merge([vessels, fov * canvas.inside, (thin(vessels > 80) > 0) * np.uint8(255)])
        if arteries is None:
            return cls(dataset, canvas.pixels, targets)
        trunks = Trunks.of(canvas.pixels, vessels > 127, canvas.from_photo(arteries * np.uint8(255)) > 127)
        return cls(dataset, canvas.pixels, targets, trunks)


def cut_vessel_patch(photo: VesselPhoto, lesions: Sequence[Lesions], recipe: Recipe, random: Generator) -> Pixels:
    """Side x side x (inputs, targets)."""
    changes, side = recipe.augmentation, recipe.schedule.patch
    size = np.array(photo.targets.shape[1::-1])
    margin = np.minimum(side, size) // 3  # A patch nearer the edge would be mostly black.
    candidates = random.integers(margin, size - margin, size=(16, 2))
    centre = candidates[photo.targets[candidates[:, 1], candidates[:, 0], 1].argmax()]  # the first inside the retina
    is_narrowed = changes.field < 1 and random.random() < _NARROWED_SHARE
    view = random_view(centre, side, changes, random, changes.field ** random.random() if is_narrowed else 1)
    pixels, (vessels, fov, centre_lines) = cut(photo.pixels, view, side), cv2.split(cut(photo.targets, view, side))
    untouched = pixels

    if photo.trunks:
        pixels, drawn = photo.trunks.changed(pixels, view, changes, random)
        vessels = np.maximum(vessels, drawn)
    if lesions and random.random() < (LESION_SHARE if changes.lesions is None else changes.lesions):
        pixels = lesions[int(random.integers(len(lesions)))].laid_over(pixels, changes, random)
    if not recipe.preprocessing.is_colour:
        return cv2.merge([degrade(pixels, changes, random), vessels, fov, centre_lines])
    if random.random() < changes.flames:
        pixels = with_flames(pixels, random)
    # What the warp has mixed with the black outside the retina would show as a dark line.
    is_lit = cv2.erode(cv2.max(*cv2.split(untouched)[:2]), np.ones((3, 3), np.uint8))
    pixels = cv2.copyTo(photographed(pixels, changes, random), is_lit)
    return cv2.merge([*cv2.split(pixels), vessels, fov, centre_lines])
