"""How far a run has come, in steps, in time and along its schedule."""

import msgspec

from defnet_deploy.training.recipe import Recipe

_EXPORT_SECONDS = 15
# On a slow disk or a busy machine, overrunning the time is better than a model that has not learnt.
_LEAST_TRAINING_SHARE = 1 / 3


class LogEntry(msgspec.Struct):
    step: int
    seconds: float
    loss: float | None
    validation_f1: float
    threshold: float


class Position(msgspec.Struct):
    recipe: Recipe
    photos: str
    """A hash of their contents and roles."""
    minutes: float | None
    start: str = ""
    """The hash of the model that it went on from."""
    step: int = 0
    seconds: float = 0.0
    progress: float = 0.0
    """The share of the schedule that is done. Loading takes none of it."""
    first_loss: float | None = None
    has_diverged: bool = False
    log: list[LogEntry] = []

    @property
    def best(self) -> LogEntry:
        return max(self.log, key=lambda entry: entry.validation_f1)

    def advance(self, seconds: float) -> None:
        """Moves on by one step, which took so long."""
        self.step += 1
        if self.minutes is None:
            self.progress = self.step / self.recipe.schedule.steps
        else:
            budget, to_go = self.minutes * 60, 1 - self.progress
            left = max(budget - _EXPORT_SECONDS - self.seconds, to_go * budget * _LEAST_TRAINING_SHARE)
            self.progress = 1.0 if seconds >= left else self.progress + to_go * seconds / left
        self.seconds += seconds
