"""A photo's row: its record and its corrections, without whatever is stale."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from defnet_deploy.analysis.notes import Code, Note, note_columns
from defnet_deploy.analysis.scale import find_scale
from defnet_deploy.errors import Cause
from defnet_deploy.grading.quality import Quality
from defnet_deploy.results.corrections import Corrections, Grade
from defnet_deploy.results.naming import OF_ANATOMY, Output, output_path
from defnet_deploy.results.records import NOT_PROCESSED, Record, Result
from defnet_deploy.results.stages import Stages
from defnet_deploy.results.study.visits import NO_VISIT, Visit


class Filing(NamedTuple):
    """Where a study has a photo."""

    participant: str = ""
    visit: Visit = NO_VISIT
    eye: str = ""
    note: str = ""
    """Why it seems to be filed under the wrong person or eye."""
    key: str = ""
    """Stands for that doubt, so that accepting it accepts no other. It is empty for one that cannot be accepted."""


_UNFILED = Filing()


class Row:
    __slots__ = ("corrections", "duplicate_of", "failure", "filing", "graph", "record", "result", "run", "stale")

    def __init__(
        self, record: Record, corrections: Corrections, stages: Stages, duplicate_of: str = "", *, files: bool = True
    ) -> None:
        """Without `files`, it is the row of a result that is only in memory."""
        self.record, self.corrections, self.run, self.duplicate_of = record, corrections, stages.run, duplicate_of
        self.graph, self.filing = stages.of(record, corrections), _UNFILED
        self.stale = stale = self.graph.stale(record) if files else self.graph.stale(record)._replace(outputs=())
        lacks_mask = stale.vessels or ("mask" in stale.outputs and not corrections.mask)
        self.failure = record.failure or (NOT_PROCESSED if lacks_mask else None)
        self.result: Result | None = None if self.failure else record.result

    @property
    def is_unprocessed(self) -> bool:
        return bool(self.failure and self.failure.cause == Cause.NOT_PROCESSED)

    @property
    def is_outdated(self) -> bool:
        """Whether it has a mask, but lacks something that follows from it."""
        stale = self.stale
        return bool(self.result and (stale.quality or stale.measurements or not all(map(self.path, stale.outputs))))

    @property
    def is_corrected(self) -> bool:
        return "edited" in (self.mask_source, self.anatomy_source, self.grade_source)

    @property
    def result_id(self) -> str:
        """Names what the models made of the photo. A person's edits leave it as it is, and anatomy only extends it."""
        if self.stale.vessels:
            return "no result"
        return self.graph.vessels.fingerprint + (self.graph.detection.fingerprint if self.run.has_anatomy else "")

    @property
    def review_mark(self) -> str:
        """What a review of this row is of: its result, and any doubt about its filing."""
        return f"{self.result_id}/{self.filing.key}"

    @property
    def is_reviewed(self) -> bool:
        result_id, _, accepted = (self.corrections.reviewed or "").partition("/")
        return bool(result_id) and self.result_id.startswith(result_id) and self.filing.key in ("", accepted)

    @property
    def is_doubted(self) -> bool:
        """Whether it has a filing note that no grader has accepted."""
        return bool(self.filing.note) and not (self.filing.key and self.is_reviewed)

    @property
    def review_has_lapsed(self) -> bool:
        """Whether someone reviewed this photo, but with another result, or before its filing was doubted."""
        return bool(self.corrections.reviewed) and not self.is_reviewed

    @property
    def quality(self) -> Quality | None:
        if not self.result or self.stale.quality:
            return None
        graded, overruled = self.result.quality, self.corrections.quality
        return replace(graded, reason=reason_after(graded.reason, overruled)) if overruled else graded

    @property
    def grade_source(self) -> str:
        return "edited" if self.corrections.quality or self.corrections.calibre_quality else "model"

    @property
    def quality_reason(self) -> str:
        return quality.reason if (quality := self.quality) else f"not graded yet; {self._remedy}"

    @property
    def mask_source(self) -> str:
        return "edited" if self.corrections.mask else "given" if self.run.masks_are_given else "model"

    @property
    def anatomy_source(self) -> str:
        made = self.corrections
        return "edited" if made.arteries or made.veins or made.disc or made.fovea or made.eye else "model"

    def path(self, output: Output) -> str | None:
        if not (file := self.record.files.get(output)):
            return None
        is_current = output not in self.stale.outputs and not self.why_omitted(output)
        shows_correction = file.drawing and file.drawing == self.corrections.drawings.get(output)
        return output_path(output, self.record.stem) if is_current or shows_correction else None

    def why_omitted(self, output: Output) -> str:
        omission = self.result and self.result.omitted.get(output)
        return omission.reason if omission and output not in self.stale.outputs else ""

    def measured(self) -> dict[str, Any]:
        """The measurements by column, with the corrections, in micrometres too, and with their notes' columns."""
        values, notes = self.values_and_notes()
        return values | note_columns(notes) if self.result else {}

    def values_and_notes(self) -> tuple[dict[str, Any], list[Note]]:
        if not (result := self.result):
            return {}, []
        if not self.run.measure:
            reasons = {self.why_omitted(output): output for output in OF_ANATOMY}
            notes = [Note(Code.NO_DISC if reasons[why] == "disc" else Code.NO_COLOUR, why) for why in sorted(reasons)]
            return {}, [note for note in notes if note.text]
        if self.stale.measurements:
            return {}, [Note(Code.NOT_MEASURED, f"not measured yet; {self._remedy}")]
        values, notes = dict(result.values), list(result.notes)
        if self.corrections.eye:
            values["eye"] = self.corrections.eye
            notes = [note for note in notes if note.code not in (Code.NO_EYE, Code.EYES_DISAGREE)]
        if (overruled := self.corrections.calibre_quality) and "calibre_quality" in values:
            values["calibre_reason"] = reason_after(str(values.get("calibre_reason", "")), overruled)
            values["calibre_quality"] = overruled
        if "vessel_density" in values:
            asked = self.corrections.pixel_size_um or self.record.pixel_size
            scale = find_scale(asked, result.tagged_pixel_size_um, result.retina, values)
            values |= scale.columns(values)
            notes += scale.notes(result.retina)
        return values, notes

    @property
    def _remedy(self) -> str:
        return f"run `defnet {self.run.updating_command}`"


def reason_after(reason: str, overruled: Grade | None) -> str:
    """Why a photo is poor, once a grader may have overruled its grade."""
    return "" if overruled == "good" else reason or "a grader's judgement" if overruled else reason


def rows_of(
    stages: Stages, records: Mapping[str, Record], images: Iterable[str], corrections: Callable[[Record], Corrections]
) -> Iterator[Row]:
    """One for each record and each other photo that was found, sorted."""
    first_with: dict[str, str] = {}
    for image in sorted({*images, *records}):
        record = records.get(image) or Record.unprocessed(image)
        first = first_with.setdefault(record.identity, first_with.get(record.pixels, image)) if record.digest else image
        if record.pixels:
            first_with.setdefault(record.pixels, first)
        yield Row(record, corrections(record), stages, "" if first == image else first)
