"""The recipe for going on from a trained model."""

from pathlib import Path

from defnet_deploy.errors import DefnetError
from defnet_deploy.model.description import ENHANCED, VESSELS
from defnet_deploy.model.folder import Model
from defnet_deploy.settings import read_toml
from defnet_deploy.training.recipe import Recipe, Schedule

_LEARNING_RATE = 0.002
_STEPS_PER_PHOTO, _FEWEST_STEPS, _MOST_STEPS = 100, 1000, 10_000


def adaptation_recipe(start: Model, photos: int, changes: Path | None) -> Recipe:
    """Gentle enough to keep what the model knows, and longer for more photos."""
    about = start.description
    if (about.inputs, about.outputs) != ((ENHANCED,), (VESSELS,)):
        raise DefnetError(f"{start.folder} is not a vessel model")
    alignment = about.architecture.alignment
    schedule = Schedule(
        steps=min(max(_STEPS_PER_PHOTO * photos, _FEWEST_STEPS), _MOST_STEPS),
        patch=max(2, about.architecture.fusion_window // alignment) * alignment,
        learning_rate=_LEARNING_RATE,
    )
    recipe = Recipe(architecture=about.architecture, preprocessing=about.preprocessing, schedule=schedule)
    if not changes:
        return recipe
    fixed = DefnetError(f"--from takes [architecture] and [preprocessing] from the model; remove them from {changes}")
    try:
        recipe = read_toml(changes, Recipe, defaults=recipe)
    except DefnetError as error:
        raise (fixed if "$.architecture" in str(error) else error) from None
    if (recipe.architecture, recipe.preprocessing) != (about.architecture, about.preprocessing):
        raise fixed
    return recipe
