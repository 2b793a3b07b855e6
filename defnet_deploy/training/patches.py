"""Batches of random patches. Each depends only on the seed and its step, so a resumed run draws the same ones."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch.utils.data import Dataset

from defnet_deploy.arrays import Pixels
from defnet_deploy.training.anatomy_patches import cut_anatomy_patch
from defnet_deploy.training.anatomy_photos import AnatomyPhoto
from defnet_deploy.training.lesions import Lesions
from defnet_deploy.training.recipe import Recipe
from defnet_deploy.training.vessel_patches import VesselPhoto, cut_vessel_patch

TrainingPhoto = VesselPhoto | AnatomyPhoto


class Batches(Dataset[torch.Tensor]):
    """Maps a step to uint8 patches of shape (batch, inputs and targets, side, side)."""

    def __init__(self, photos: Sequence[TrainingPhoto], lesions: list[Lesions], recipe: Recipe) -> None:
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

    def _patch(self, photo: TrainingPhoto, random: np.random.Generator) -> Pixels:
        if isinstance(photo, AnatomyPhoto):
            return cut_anatomy_patch(photo, self.recipe, random)
        return cut_vessel_patch(photo, self.lesions, self.recipe, random)
