"""Runs the stages that one photo lacks. It writes nothing, so it can run in any process."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from defnet_deploy.analysis.drawings import Drawings, check_disc, checked_fovea, checked_mask
from defnet_deploy.arrays import Mask
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.imaging.canvases.canvas import Canvas, prepare
from defnet_deploy.imaging.markings import read_marking
from defnet_deploy.pipeline import Pipeline
from defnet_deploy.results.encoders import encode
from defnet_deploy.results.naming import Output, output_path
from defnet_deploy.results.outputs import Outputs
from defnet_deploy.results.records import Omission, Record, Result
from defnet_deploy.results.runs import Run
from defnet_deploy.results.stages import Fovea, Stages
from defnet_deploy.segmentation import Segmentation

_FROM_THE_OWN_MASK = ("mask", "probability")
_SHOWING_CLASSES = ("arteries", "veins", "overlay", "segments")


class Made(NamedTuple):
    result: Result
    contents: Mapping[Output, tuple[bytes, str]]
    """Each new file, and its fingerprint."""


@dataclass(frozen=True)
class Making:
    """A job for a pipeline. Raises `PhotoError`."""

    source: Path | bytes
    run: Run
    record: Record = field(default_factory=lambda: Record.unprocessed(""))
    fovea: Fovea = None
    outputs: Outputs | None = None
    """Where the record's files are."""

    def __call__(self, pipeline: Pipeline, on_stage: Callable[[str], None] = lambda stage: None) -> Made:
        run, record, earlier = self.run, self.record, self.record.result
        stages = Stages(run)
        stale, expected = stages.stale(record, self.fovea), stages.expected(record, self.fovea)
        canvas = prepare(self.source, run.preprocessing) if run.preprocessing else pipeline.prepare(self.source)
        drawings = self.drawings(canvas)
        on_stage("read and enhance")

        modelled = self._predict(canvas, pipeline) if stale.needs_network(record) else None
        own = self._given(canvas, pipeline) if record.given_mask and "mask" in stale.outputs else modelled
        on_stage("network")
        current = own if own and "mask" in stale.outputs else pipeline.predict(canvas, self.mask(canvas, drawings))
        graded = modelled if modelled and record.has_users_mask else current
        quality = graded.quality if stale.quality or not earlier else earlier.quality
        on_stage("quality")

        if stale.anatomy:
            needs_classes = run.measure or not run.save.isdisjoint(_SHOWING_CLASSES)
            current = pipeline.with_anatomy(current, drawings, graded, classes=needs_classes)
            on_stage("anatomy")
        values, notes = (earlier.values, earlier.notes) if earlier else ({}, ())
        if stale.measurements and run.measure:
            found = current.findings(regions=run.regions)
            values, notes = found.values, tuple(found.notes)
            on_stage("measure")

        contents, omitted = {}, dict(earlier.omitted if earlier else {})
        for output in stale.outputs:
            shown = own if own and output in _FROM_THE_OWN_MASK else current
            omitted.pop(output, None)
            if isinstance(content := encode(output, shown, run, record.corrections.keys()), bytes):
                contents[output] = content, expected.outputs[output]
            else:
                omitted[output] = Omission(content, expected.outputs[output])
        on_stage("resize and encode")

        is_new = not earlier or stale.vessels or "mask" in stale.outputs
        backend = (
            earlier.backend if earlier and not is_new else f"{current.options.backend} {current.options.precision}"
        )
        height, width = canvas.photo.shape
        tagged = canvas.photo.pixel_size_um
        about = width, height, canvas.retina, backend, run.version, quality, tagged
        return Made(Result(expected.stages, *about, values, notes, omitted), contents)

    def drawings(self, canvas: Canvas) -> Drawings:
        """Reads the user's corrections, and checks that they fit the photo."""
        masks: dict[str, Mask] = {output: self._read(output, canvas) for output in self.record.corrections}
        return Drawings(**masks, fovea=self.fovea and checked_fovea(self.fovea, canvas))

    def mask(self, canvas: Canvas, drawings: Drawings) -> Mask:
        """The one that is on disk."""
        return self._read("mask", canvas) if drawings.mask is None else drawings.mask

    def _read(self, output: Output, canvas: Canvas) -> Mask:
        assert self.outputs
        mask = self.outputs.read_mask(self.record, output)
        if output not in self.record.corrections:
            return mask
        try:
            mask = checked_mask(mask, canvas, name := output_path(output, self.record.stem), Cause.EDITED)
            if output == "disc":
                check_disc(mask, canvas, name, Cause.EDITED)
            return mask
        except PhotoError as error:
            raise PhotoError(error.cause, f"{error.detail}; mend it, or delete it to start again") from None

    def _predict(self, canvas: Canvas, pipeline: Pipeline) -> Segmentation:
        if not pipeline.runs(self.run.model):  # A file was changed after the run had been planned.
            raise PhotoError(Cause.NOT_PROCESSED, "it now needs the vessel model; run the command once more")
        return pipeline.predict(canvas)

    def _given(self, canvas: Canvas, pipeline: Pipeline) -> Segmentation:
        given = self.record.given_mask
        assert given
        try:
            marked = read_marking(Path(given.path), shades_are_probabilities=True)
        except PhotoError as error:
            raise PhotoError(Cause.GIVEN, f"{given.path}: {error.detail}") from None
        return pipeline.predict(canvas, checked_mask(marked, canvas, given.path, Cause.GIVEN))
