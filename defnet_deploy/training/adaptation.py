"""The recipe for going on from a trained model."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from defnet_deploy.model.folder import Model
from defnet_deploy.settings import read_toml
from defnet_deploy.training.recipe import Augmentation, Loss, Recipe, Schedule

_RATE_PER_PHOTO, _LOWEST_RATE, _HIGHEST_RATE = 0.0001, 0.0005, 0.002
_STEPS_PER_PHOTO, _FEWEST_STEPS, _MOST_STEPS = 100, 1000, 10_000
_PIXELS_PER_BATCH = 2**17


def adaptation_recipe(start: Model, photos: int, changes: Path | None) -> Recipe:
    """With the start's own loss and augmentation, gentle enough to keep what it knows, and bolder for more photos."""
    about = start.description
    alignment, earlier = about.architecture.alignment, about.provenance.recipe
    patch = max(2, about.architecture.fusion_window // alignment) * alignment
    recipe = Recipe(
        learn=about.kind.name,
        architecture=about.architecture,
        preprocessing=about.preprocessing,
        schedule=Schedule(
            steps=min(max(_STEPS_PER_PHOTO * photos, _FEWEST_STEPS), _MOST_STEPS),
            batch_size=min(max(_PIXELS_PER_BATCH // patch**2, 4), 8),
            patch=patch,
            learning_rate=min(max(_RATE_PER_PHOTO * photos, _LOWEST_RATE), _HIGHEST_RATE),
        ),
        loss=msgspec.convert(earlier.get("loss", {}), Loss),
        augmentation=replace(msgspec.convert(earlier.get("augmentation", {}), Augmentation), lesions=None),
    )
    return (
        read_toml(changes, Recipe, defaults=recipe, fixed=("learn", "architecture", "preprocessing"))
        if changes
        else recipe
    )
