"""A photo's row: its record and its override, without whatever is stale."""

from collections.abc import Iterable, Iterator
from typing import Any

from defnet_deploy.analysis.landmarks import EYES_DISAGREE, NO_EYE
from defnet_deploy.analysis.scale import BORDERLESS, find_scale
from defnet_deploy.errors import Cause
from defnet_deploy.grading.quality import Quality
from defnet_deploy.results.naming import OF_ANATOMY, Output, output_path
from defnet_deploy.results.overrides import Override, Overrides
from defnet_deploy.results.records import NOT_PROCESSED, Record, Result
from defnet_deploy.results.runs import Run
from defnet_deploy.results.stages import Stages


class Row:
    __slots__ = ("duplicate_of", "failure", "override", "record", "result", "run", "stale")

    def __init__(self, record: Record, override: Override, stages: Stages, duplicate_of: str = "") -> None:
        self.record, self.override, self.run, self.duplicate_of = record, override, stages.run, duplicate_of
        self.stale = stale = stages.stale(record, override.fovea)
        self.failure = record.failure or (NOT_PROCESSED if stale.vessels or "mask" in stale.outputs else None)
        self.result: Result | None = None if self.failure else record.result

    @property
    def is_unprocessed(self) -> bool:
        return bool(self.failure and self.failure.cause == Cause.NOT_PROCESSED)

    @property
    def is_outdated(self) -> bool:
        """Whether it has a mask, but lacks something that follows from it."""
        return bool(self.result and self.stale)

    @property
    def quality(self) -> Quality | None:
        return self.result.quality if self.result and not self.stale.quality else None

    @property
    def _remedy(self) -> str:
        return "run `defnet redo`" if self.run.is_superseded else "run `defnet measure`"

    @property
    def quality_reason(self) -> str:
        return quality.reason if (quality := self.quality) else f"not graded yet; {self._remedy}"

    @property
    def mask_source(self) -> str:
        return "edited" if "mask" in self.record.corrections else "given" if self.run.masks_are_given else "model"

    @property
    def anatomy_source(self) -> str:
        is_edited = self.override.fovea or self.override.eye or not OF_ANATOMY.isdisjoint(self.record.corrections)
        return "edited" if is_edited else "model"

    def path(self, output: Output) -> str | None:
        record = self.record
        is_current = output in record.files and output not in self.stale.outputs and not self.why_omitted(output)
        return output_path(output, record.stem) if is_current or output in record.corrections else None

    def why_omitted(self, output: Output) -> str:
        omission = self.result and self.result.omitted.get(output)
        return omission.reason if omission and output not in (*self.stale.outputs, *self.record.corrections) else ""

    def measured(self) -> dict[str, Any]:
        """The measurements by column, with the user's overrides, in micrometres too, and with `measure_note`."""
        if not (result := self.result):
            return {}
        if not self.run.measure:
            return {"measure_note": "; ".join(sorted(set(filter(None, map(self.why_omitted, OF_ANATOMY)))))}
        if self.stale.measurements:
            return {"measure_note": f"not measured yet; {self._remedy}"}
        values, notes = dict(result.values), list(result.notes)
        if self.override.eye:
            values["eye"], notes = self.override.eye, [note for note in notes if note not in (NO_EYE, EYES_DISAGREE)]
        if "vessel_density" in values:
            asked = self.override.pixel_size_um or self.record.pixel_size
            scale = find_scale(asked, result.tagged_pixel_size_um, result.retina, values)
            values |= scale.columns(values)
            notes += [scale.note, BORDERLESS * (not result.retina.has_rim)]
        return values | {"measure_note": "; ".join(filter(None, notes))}


def rows_of(run: Run, records: dict[str, Record], images: Iterable[str], overrides: Overrides) -> Iterator[Row]:
    """One for each record and each other photo that was found, sorted."""
    stages, first_with = Stages(run), dict[str, str]()
    for image in sorted({*images, *records}):
        record = records.get(image) or Record.unprocessed(image)
        is_comparable = record.digest and record.state and record.state.size
        first = first_with.setdefault(record.digest, image) if is_comparable else image
        yield Row(record, overrides[image], stages, "" if first == image else first)
