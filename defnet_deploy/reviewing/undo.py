"""The edits that this command can undo and redo. Either is another edit, so the folder's history keeps all."""

from collections import defaultdict
from typing import NamedTuple

from defnet_deploy.errors import DefnetError
from defnet_deploy.results.corrections import Changes, Corrections
from defnet_deploy.results.rows import Row


class _Step(NamedTuple):
    changes: Changes
    start: Corrections
    """From any others, taking the step would undo someone else's work."""


class Steps:
    """For each photo, the ways back from its edits, or those forward again."""

    def __init__(self, verb: str) -> None:
        self._verb, self._steps = verb, defaultdict[str, list[_Step]](list)

    def push_reverse_of(self, row: Row, changes: Changes) -> None:
        back: Changes = {part: getattr(row.corrections, part) for part in changes}
        self._steps[row.record.image].append(_Step(back, row.corrections.changed(changes)))

    def has_one(self, row: Row) -> bool:
        steps = self._steps.get(row.record.image)
        return bool(steps and steps[-1].start == row.corrections)

    def next(self, row: Row) -> Changes:
        if not self.has_one(row):
            raise DefnetError(f"there is nothing to {self._verb} on this photo")
        return self._steps[row.record.image][-1].changes

    def pop(self, row: Row) -> None:
        self._steps[row.record.image].pop()

    def clear(self, row: Row) -> None:
        self._steps.pop(row.record.image, None)
