"""Batches of random patches. Each depends only on the seed and its step, so a resumed run draws the same ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from skimage.morphology import skeletonize
from torch.utils.data import Dataset

from defnet_deploy.arrays import Pixels
from defnet_deploy.datasets.labels import Labelled
from defnet_deploy.training.anatomy_patches import cut_anatomy_patch
from defnet_deploy.training.anatomy_photos import AnatomyPhoto
from defnet_deploy.training.augmentation import cut_patch, degrade
from defnet_deploy.training.lesions import Lesions
from defnet_deploy.training.recipe import LESION_SHARE, Recipe


@dataclass(frozen=True)
class TrainingPhoto:
    dataset: str
    planes: Pixels
    """Height x width x (pixels, vessels, field of view, centre lines), so that one warp moves all four."""

    @classmethod
    def of(cls, dataset: str, labelled: Labelled) -> "TrainingPhoto":
        canvas = labelled.canvas
        vessels, fov = (canvas.from_photo(mask * np.uint8(255)) for mask in (labelled.vessels, labelled.fov))
        centre_lines = skeletonize(vessels > 80) * np.uint8(255)
        return cls(dataset, cv2.merge([canvas.pixels, vessels, fov * canvas.inside, centre_lines]))


class Batches(Dataset[torch.Tensor]):
    """Maps a step to uint8 patches of shape (batch, inputs and targets, side, side)."""

    def __init__(self, photos: Sequence[TrainingPhoto | AnatomyPhoto], lesions: list[Lesions], recipe: Recipe) -> None:
        self.lesions = lesions
        self.photos = photos
        self.recipe = recipe
        sizes = Counter(photo.dataset for photo in photos)
        odds = np.array([1 / sizes[photo.dataset] if recipe.data.balance else 1 for photo in photos])
        odds = odds * [recipe.data.weights.get(photo.dataset, 1) for photo in photos]
        self.odds = odds / odds.sum()

    def __getitem__(self, step: int) -> torch.Tensor:
        random = np.random.default_rng((self.recipe.seed, step))
        chosen = random.choice(len(self.photos), self.recipe.schedule.batch_size, p=self.odds)
        patches = np.stack([self._patch(self.photos[index], random) for index in chosen])
        return torch.from_numpy(patches).permute(0, 3, 1, 2)

    def _patch(self, photo: TrainingPhoto | AnatomyPhoto, random: np.random.Generator) -> Pixels:
        if isinstance(photo, AnatomyPhoto):
            return cut_anatomy_patch(photo, self.recipe, random)
        planes = photo.planes
        candidates = random.integers(planes.shape[1::-1], size=(16, 2))
        centre = candidates[planes[candidates[:, 1], candidates[:, 0], 2].argmax()]  # the first inside the retina
        changes = self.recipe.augmentation
        patch = cut_patch(planes, centre, self.recipe.schedule.patch, changes, random)
        if self.lesions and random.random() < (LESION_SHARE if changes.lesions is None else changes.lesions):
            patch[..., 0] = self.lesions[random.integers(len(self.lesions))].laid_over(patch[..., 0], changes, random)
        patch[..., 0] = degrade(patch[..., 0], changes, random)
        return patch
