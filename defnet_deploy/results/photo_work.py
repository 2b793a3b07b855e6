"""Runs the stages that one photo lacks, for `segment`, `serve` and `review` alike. It writes nothing."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from defnet_deploy.imaging.canvases.canvas import Canvas, prepare
from defnet_deploy.pipeline import Pipeline
from defnet_deploy.results.naming import Output
from defnet_deploy.results.records import Omission, Record, Result
from defnet_deploy.results.runs import Run
from defnet_deploy.results.stage import Evaluator
from defnet_deploy.results.stages import PHOTO, PIPELINE, STORED, Graph
from defnet_deploy.results.stored_masks import StoredMasks


class Made(NamedTuple):
    result: Result
    contents: Mapping[Output, bytes]
    """Each new file."""


class PhotoWork:
    """One decoded photo, and the values of its stages so far. Its methods raise `PhotoError`."""

    def __init__(self, source: Path | bytes, run: Run, pipeline: Pipeline) -> None:
        self._run, self._pipeline, self._values = run, pipeline, Evaluator()
        self.canvas: Canvas = prepare(source, run.preprocessing or pipeline.preprocessing)

    def evaluator(self, graph: Graph, record: Record, folder: Path | None = None) -> Evaluator:
        """One that takes what it can from the record's files in that results folder."""
        # A source that held `self` would close a cycle, and keep the photo in memory until the collector runs.
        values, canvas, pipeline = self._values, self.canvas, self._pipeline
        values.supply(PHOTO, lambda: canvas)
        values.supply(PIPELINE, lambda: pipeline)
        if folder:
            stored = StoredMasks(folder, record)
            values.supply(STORED, lambda: stored)
            if graph.has_stored_vessels(record) and stored.is_as_recorded("mask"):
                values.supply(graph.vessels, lambda: pipeline.predict(canvas, stored.output("mask")))
        return values

    def make(
        self,
        graph: Graph,
        record: Record,
        folder: Path | None = None,
        outputs: Iterable[Output] | None = None,
        on_step: Callable[[str], None] = lambda step: None,
    ) -> Made:
        """Gives the record's result as it should be, and the files among `outputs`: by default, the stale ones."""
        values, stale, earlier = self.evaluator(graph, record, folder), graph.stale(record), record.result
        needed = graph.needed(record) if outputs is None else ()
        steps = {"network": graph.mask, "quality": graph.quality}
        if self._run.has_anatomy:
            steps |= {"anatomy": graph.anatomy} | ({"measure": graph.measurements} if self._run.measure else {})
        for step, stage in steps.items():  # One by one, so that `bench` can time them.
            if stage in needed:
                values[stage]
                on_step(step)

        quality = earlier.quality if earlier and not stale.quality else values[graph.quality]
        if earlier and not stale.measurements:
            measured, notes = earlier.values, earlier.notes
        else:
            measured, notes = values[graph.measurements].values, tuple(values[graph.measurements].notes)
        contents, omitted = {}, dict(earlier.omitted if earlier else {})
        for output in stale.outputs if outputs is None else outputs:
            omitted.pop(output, None)
            if isinstance(content := values[graph.outputs[output]], bytes):
                contents[output] = content
            else:
                omitted[output] = Omission(content, graph.outputs[output].fingerprint)
        on_step("resize and encode")

        options, photo = self._pipeline.options, self.canvas.photo
        has_new_mask = stale.vessels or graph.vessels_file in needed
        backend = earlier.backend if earlier and not has_new_mask else f"{options.backend} {options.precision}"
        about = photo.shape[1], photo.shape[0], self.canvas.retina, backend, self._run.version, quality
        return Made(Result(graph.fingerprints, *about, photo.pixel_size_um, measured, notes, omitted), contents)
