"""The recipe of the grade's network. train/grade.toml explains each key."""

from defnet_deploy.settings import Count, Settings, Share
from defnet_deploy.training.recipe import Schedule


class Copies(Settings, frozen=True):
    retakes: dict[str, Count]
    """How often each photo of a set is retaken."""
    each: Count
    """Changed copies of each retake."""
    mild: Share
    other_pictures: Share
    accurate: Share


class GradeRecipe(Settings, frozen=True):
    seed: int
    copies: Copies
    schedule: Schedule
    width: Count
    validation_share: Share
    unclear: tuple[str, ...] = ()
    """The names of photos in which haze, blur or darkness hides the small vessels."""
    doubtful: tuple[str, ...] = ()
