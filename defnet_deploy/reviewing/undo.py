"""The edits that this command can undo. Undoing one is another edit, so the folder's history keeps both."""

from collections import defaultdict
from typing import NamedTuple

from defnet_deploy.errors import DefnetError
from defnet_deploy.results.corrections import Changes
from defnet_deploy.results.rows import Row
from defnet_deploy.reviewing.identifiers import version_of


class _Step(NamedTuple):
    back: Changes
    version: str
    """The one that the edit led to. From any other, going back would undo someone else's work."""


class UndoStack:
    def __init__(self) -> None:
        self._steps: dict[str, list[_Step]] = defaultdict(list)

    def push(self, before: Row, changes: Changes, after: Row) -> None:
        back: Changes = {part: getattr(before.corrections, part) for part in changes}
        self._steps[after.record.image].append(_Step(back, version_of(after)))

    def can_undo(self, row: Row) -> bool:
        steps = self._steps.get(row.record.image)
        return bool(steps and steps[-1].version == version_of(row))

    def way_back(self, row: Row) -> Changes:
        if not self.can_undo(row):
            raise DefnetError("there is nothing to undo on this photo")
        return self._steps[row.record.image][-1].back

    def pop(self, row: Row) -> None:
        self._steps[row.record.image].pop()
