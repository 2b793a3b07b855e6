"""The steps that can be undone. They are in memory only, and end with the command."""

from collections import deque
from typing import NamedTuple

from defnet_deploy.errors import DefnetError
from defnet_deploy.files import content_digest
from defnet_deploy.results.naming import Output, output_path
from defnet_deploy.results.outputs import Outputs
from defnet_deploy.results.rows import Row
from defnet_deploy.reviewing.mirror import Change, version_of

_STEPS_KEPT = 300


class Step(NamedTuple):
    image: str
    back: Change
    own_mask: bytes | None
    """It is the model's mask, if the step replaced that. Putting it back spares segmenting the photo again."""
    version: str = ""
    """It is the one that the step led to. From any other, going back would lose someone else's work."""


def step_back_to(row: Row, change: Change, outputs: Outputs) -> Step:
    """Notes what the change is about to replace. The model's other files are simply made again."""
    record = row.record

    def read(output: Output) -> bytes:
        return (outputs.folder / output_path(output, record.stem)).read_bytes()

    files = {output: read(output) if output in record.corrections else None for output in change.files}
    replaces_own_mask = "mask" in files and "mask" in record.files.keys() - record.corrections.keys()
    return Step(record.image, Change(row.override, files), read("mask") if replaces_own_mask else None)


class History:
    def __init__(self) -> None:
        self._steps = deque[Step](maxlen=_STEPS_KEPT)

    def add(self, step: Step, after: Row) -> None:
        self._steps.append(step._replace(version=version_of(after)))

    def can_undo(self, row: Row) -> bool:
        step = self._last(row)
        return bool(step and step.version == version_of(row))

    def way_back(self, row: Row) -> Change:
        if not ((step := self._last(row)) and self.can_undo(row)):
            raise DefnetError("there is nothing to undo on this photo")
        ours = row.record.files.get("mask")
        if step.own_mask and ours and content_digest(step.own_mask) == ours.digest:
            return step.back._replace(files=step.back.files | {"mask": step.own_mask})
        return step.back

    def drop_last(self, row: Row) -> None:
        if step := self._last(row):
            self._steps.reverse()  # An equal step may have been taken before.
            self._steps.remove(step)
            self._steps.reverse()

    def _last(self, row: Row) -> Step | None:
        return next((step for step in reversed(self._steps) if step.image == row.record.image), None)
