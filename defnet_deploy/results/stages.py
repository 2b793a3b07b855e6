"""The graph of a photo's stages, written once. What is stale, and which networks must run, follow from it.

photo -> vessels -> anatomy -> measurements, and outputs from each. A person's corrections enter on the way.
"""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

from defnet_deploy.analysis.classes import CLASSES, Territories
from defnet_deploy.analysis.drawings import Drawings, check_fit, checked_fovea
from defnet_deploy.analysis.findings import Findings
from defnet_deploy.analysis.landmarks import Detection
from defnet_deploy.arrays import Mask
from defnet_deploy.comparing.comparison import Comparison, compare_maps
from defnet_deploy.comparing.vessel_map import VesselMap
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.grading.quality import Quality
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.imaging.canvases.tiling import Tiling
from defnet_deploy.model.identity import model_hash
from defnet_deploy.model.kinds import VESSELS
from defnet_deploy.model.precisions import INT8
from defnet_deploy.pipeline import Pipeline
from defnet_deploy.results import encoders
from defnet_deploy.results.corrections import Corrections, Fovea
from defnet_deploy.results.naming import OF_ANATOMY, OUTPUTS, Output
from defnet_deploy.results.records import Fingerprints, Record
from defnet_deploy.results.runs import Run
from defnet_deploy.results.stage import Stage, needed_for
from defnet_deploy.results.stored_masks import Drawing, StoredMasks
from defnet_deploy.segmentation import Segmentation

PHOTO: Stage[Canvas] = Stage.supplied("photo")
PIPELINE: Stage[Pipeline] = Stage.supplied("pipeline")
STORED: Stage[StoredMasks] = Stage.supplied("stored masks")


class Stale(NamedTuple):
    """What a photo lacks."""

    vessels: bool = False
    quality: bool = False
    measurements: bool = False
    outputs: tuple[Output, ...] = ()
    surplus: tuple[Output, ...] = ()
    """Its files that only showed a correction, which has been dropped."""

    def __bool__(self) -> bool:
        return any(self)

    def __str__(self) -> str:
        stages = (stage for stage in Fingerprints.__struct_fields__ if getattr(self, stage))
        return ", ".join((*stages, *self.outputs, *self.surplus))


_NOTHING = Stale()


class Graph:
    """The stages of every photo that has these corrections."""

    def __init__(self, run: Run, given: str | None, drawings: tuple[tuple[Output, str], ...], fovea: Fovea) -> None:
        self._run, self._fovea, version = run, fovea, run.definitions.vessels
        self._drawn = {
            output: Stage("drawing", 0, (STORED, PHOTO, output, digest), StoredMasks.drawing)
            for output, digest in drawings
        }
        settings = run.model, run.threshold, run.tile, run.stride, run.flips, run.int8_graph
        self.network = Stage("network", version, (PIPELINE, PHOTO, *settings), _segment)
        self.modelled: Stage[Segmentation] = Stage("model's mask", 0, (self.network,), _same)
        """Unlike `network`, its value need not hold probabilities, so a stored mask can stand in for it."""
        self.vessels = self.modelled
        """The model's or the given ones, without a correction."""
        if run.masks_are_given:
            mask = Stage("given mask", version, (STORED, PHOTO, given), StoredMasks.given)
            self.vessels = Stage("given vessels", 0, (PIPELINE, PHOTO, mask), Pipeline.predict)
        self.vessels_file = Stage("mask file", 0, (self.vessels,), encoders.mask)
        self.mask = self.vessels
        if "mask" in self._drawn:
            self.mask = Stage("drawn vessels", 0, (PIPELINE, PHOTO, self._drawn["mask"]), _drawn_vessels)
        # The grades, the disc and the fovea always come from the model's mask, so no other can move or lose them.
        self.quality: Stage[Quality] = Stage(
            "quality", run.definitions.quality, (self.modelled,), attrgetter("quality")
        )
        self._needed: dict[tuple[Stale, bool], set[Stage[Any]]] = {}
        self._maps: dict[tuple[bool, bool], Stage[VesselMap]] = {}

    @cached_property
    def detection(self) -> Stage[Detection]:
        models = Stage("anatomy models", self._run.definitions.anatomy, (PIPELINE, self._run.anatomy), _same)
        return Stage("disc and fovea", 0, (models, self.modelled), Pipeline.detect)

    @cached_property
    def territories(self) -> Stage[Territories]:
        if self._drawn.keys() >= {*CLASSES.values()}:
            return Stage("no classes", 0, (), dict)
        return Stage("classes", 0, (PIPELINE, self.mask, self.detection), Pipeline.classify)

    @cached_property
    def anatomy(self) -> Stage[Segmentation]:
        return self._anatomy(self.modelled, self.territories, self._fovea)

    def vessel_map(self, is_clear: bool, with_widths: bool) -> Stage[VesselMap]:
        """It holds no grade and no fovea, so it needs no model's mask. Without widths it needs no classes either."""
        if (key := (is_clear, with_widths)) not in self._maps:
            anatomy = self._anatomy(self.mask, self.territories if with_widths else {}, None)
            self._maps[key] = Stage("map", self._run.definitions.measurements, (anatomy, *key), VesselMap.of)
        return self._maps[key]

    @cached_property
    def measurements(self) -> Stage[Findings]:
        if not self._run.measure:
            return Stage("no measurements", 0, (), Findings)
        inputs = self.anatomy, self._run.regions, self.quality  # They hold the calibres' grade.
        return Stage("measurements", self._run.definitions.measurements, inputs, _measure)

    @cached_property
    def outputs(self) -> dict[Output, Stage[bytes | str]]:
        """Each file that the run saves or that shows a correction. Its value is the file, or why there is none."""
        return {output: self._file(output) for output in OUTPUTS if output in self._run.save or output in self._drawn}

    @cached_property
    def fingerprints(self) -> Fingerprints:
        return Fingerprints(self.vessels.fingerprint, self.quality.fingerprint, self.measurements.fingerprint)

    def stale(self, record: Record) -> Stale:
        if not (result := record.result):
            return Stale(True, True, True, tuple(self.outputs))
        made, wanted, files, omitted = result.made_from, self.fingerprints, record.files, result.omitted
        lacking = [
            output
            for output, stage in self.outputs.items()
            if not (known := omitted.get(output) or files.get(output)) or known.fingerprint != stage.fingerprint
        ]
        surplus = [output for output in files if output not in self.outputs]
        if made == wanted and not (lacking or surplus):
            return _NOTHING
        stages = (
            made.vessels != wanted.vessels,
            made.quality != wanted.quality,
            made.measurements != wanted.measurements,
        )
        return Stale(*stages, tuple(lacking), tuple(surplus))

    def has_stored_vessels(self, record: Record) -> bool:
        """Whether the record's mask file can stand in for `vessels`."""
        return "mask" in record.files and record.files["mask"].fingerprint == self.vessels_file.fingerprint

    def needed(self, record: Record) -> set[Stage[Any]]:
        """The stages that it takes to bring the record up to date."""
        stale, is_stored = key = self.stale(record), self.has_stored_vessels(record)
        if key not in self._needed:
            self._needed[key] = needed_for(self._wanted(stale), [self.vessels] if is_stored else ())
        return self._needed[key]

    def needs_network(self, record: Record) -> bool:
        return self.network in self.needed(record)

    def _anatomy(self, modelled: Stage[Segmentation], territories: object, fovea: Fovea) -> Stage[Segmentation]:
        drawn = self._drawn.get("arteries"), self._drawn.get("veins"), self._drawn.get("disc")
        found, cause = (
            (self.mask, modelled, self.detection, territories),
            Cause.EDITED if "mask" in self._drawn else Cause.GIVEN,
        )
        return Stage("anatomy", 0, (*found, *drawn, fovea, cause.value), _with_anatomy)

    def _wanted(self, stale: Stale) -> Iterator[Stage[Any]]:
        if stale.quality:
            yield self.quality
        if stale.measurements:
            yield self.measurements
        yield from (self.outputs[output] for output in stale.outputs)

    def _file(self, output: Output) -> Stage[bytes | str]:
        run, drawn, name = self._run, self._drawn.get(output), f"{output} file"
        match output:
            case "mask" if not drawn:
                return self.vessels_file
            case "mask" | "arteries" | "veins" | "disc":
                return Stage(name, 0, (self._part(output), drawn), encoders.part)
            case "probability" if run.masks_are_given:
                return Stage(name, 0, ("the mask was given",), _same)
            case "probability":
                return Stage(name, 0, (self.network,), encoders.probability)
            case "fov":  # The model's settings decide how the photo is decoded.
                return Stage(name, 0, (PHOTO, self.vessels.fingerprint), lambda photo, _: encoders.fov(photo))
            case "overlay" if not run.has_anatomy:
                return Stage(name, 0, (self.mask,), encoders.overlay)
            case "overlay":
                return Stage(name, run.definitions.measurements, (self.anatomy,), encoders.overlay)
            case "segments":
                return Stage(name, run.definitions.measurements, (self.anatomy,), encoders.segments)
            case "dicom":
                saved = tuple(each for each in OUTPUTS if each == "mask" or each in run.save & OF_ANATOMY)
                about = encoders.algorithm_of(run), tuple(self._drawn), saved
                return Stage(name, run.definitions.dicom, (PHOTO, *about, *map(self._part, saved)), encoders.dicom)

    def _part(self, output: Output) -> Stage[Mask | str]:
        """The mask, a class or the disc, at the photo's size; or why it cannot be told."""
        drawn = self._drawn.get(output)
        if output == "mask":
            return Stage(output, 0, (self.mask,), attrgetter("mask"))
        if output == "disc" and drawn:
            return Stage(output, 0, (drawn,), attrgetter("mask"))
        if output == "disc":
            return Stage(output, 0, (PHOTO, self.detection), encoders.disc_mask)
        return Stage(output, 0, (self.mask, output, {} if drawn else self.territories, drawn), encoders.class_mask)


class Stages:
    """The graphs of one run. Most photos have no corrections, and so share theirs."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._graph = lru_cache(1024)(lambda *inputs: Graph(run, *inputs))

    def of(self, record: Record, corrections: Corrections) -> Graph:
        drawings = tuple(corrections.drawings.items()) if any(corrections) else ()
        return self._graph(record.given_mask and record.given_mask.digest, drawings, corrections.fovea)


def comparison_stage(run: Run, first: Stage[VesselMap], second: Stage[VesselMap]) -> Stage[Comparison]:
    """The one stage whose inputs are of two photos."""
    return Stage("comparison", run.definitions.comparison, (first, second), compare_maps)


def _same(value: Any, *settings: object) -> Any:
    return value


def _segment(
    pipeline: Pipeline, photo: Canvas, model: str, threshold: float, tile: int, stride: int, flips: bool, int8: str
) -> Segmentation:
    options = pipeline.options
    opened = model_hash(pipeline.models[VESSELS]), pipeline.threshold, options.tiling, options.flips
    if opened != (model, threshold, Tiling(tile, stride), flips) or (int8 and options.precision != INT8.name):
        # A file was changed after the run had been planned.
        raise PhotoError(Cause.NOT_PROCESSED, "it now needs the vessel model; run `defnet measure`")
    return pipeline.predict(photo)


def _drawn_vessels(pipeline: Pipeline, photo: Canvas, drawing: Drawing) -> Segmentation:
    return pipeline.predict(photo, drawing.mask)


def _with_anatomy(
    found: Segmentation,
    modelled: Segmentation,
    detection: Detection,
    territories: Territories,
    arteries: Drawing | None,
    veins: Drawing | None,
    disc: Drawing | None,
    fovea: Fovea,
    cause: str,
) -> Segmentation:
    if found is not modelled:
        check_fit(found.coverage, modelled.coverage, Cause(cause))
    masks = {name: each.mask for name, each in (("arteries", arteries), ("veins", veins), ("disc", disc)) if each}
    if fovea == "none":
        detection, fovea = detection._replace(fovea=None), None
    drawings = Drawings(**masks, fovea=fovea and checked_fovea(fovea, found.canvas))
    return found.with_anatomy(modelled, detection, territories, drawings)


def _measure(found: Segmentation, regions: bool, quality: Quality) -> Findings:
    return found.findings(regions=regions)
