"""One photo's results. Each part is made when it is first asked for."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from defnet_deploy.analysis.classes import CLASSES, Territories
from defnet_deploy.analysis.drawings import Drawings, placed_fovea
from defnet_deploy.analysis.features import Subject
from defnet_deploy.analysis.field import Field
from defnet_deploy.analysis.findings import Findings, measure_shapes, measure_vessels
from defnet_deploy.analysis.landmarks import Detection, Landmarks, with_drawn_disc
from defnet_deploy.analysis.listing import Segment, list_segments
from defnet_deploy.analysis.measurements import AnatomyMeasurements, Measurements
from defnet_deploy.analysis.notes import Code, Note, note_columns
from defnet_deploy.analysis.regions import Region
from defnet_deploy.analysis.scale import find_scale, parse_pixel_size
from defnet_deploy.analysis.segments import Segments
from defnet_deploy.analysis.vessel_analysis import VesselAnalysis
from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.backends.options import Options
from defnet_deploy.errors import DefnetError
from defnet_deploy.grading.calibres import why_calibres_are_poor, without_spoilt_zone_c
from defnet_deploy.grading.estimates import Estimates, estimate
from defnet_deploy.grading.features import read_features
from defnet_deploy.grading.quality import Quality, assess
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.imaging.levels import to_probabilities
from defnet_deploy.imaging.outline.rim import Circle

_LARGE = 0.8  # of the field's pixels for each of the photo's
_WITHIN_MASK = 0.99  # of a drawn class; a brush that strays less needs no note


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Masks have the photo's size, and are None where they cannot be told."""

    landmarks: Landmarks
    vessels: "Segmentation" = field(repr=False)
    modelled: "Segmentation" = field(repr=False)
    """The model's own vessels. The grades' network has met no other style of drawing."""
    drawings: Drawings = field(repr=False)
    disc_probability: Floats | None = field(repr=False)
    territories: Territories = field(repr=False)
    models_disc: Circle | None = field(default=None, repr=False)
    """The disc as it would be without a correction."""

    @cached_property
    def arteries(self) -> Mask | None:
        """A crossing is in both classes, and an undecided vessel in neither."""
        return self.vessels.class_mask("artery", self.territories, self.drawings.arteries)

    @cached_property
    def veins(self) -> Mask | None:
        return self.vessels.class_mask("vein", self.territories, self.drawings.veins)

    @cached_property
    def disc(self) -> Mask | None:
        if self.disc_probability is None:
            return self.drawings.disc if self.landmarks.disc else None
        return self.vessels.canvas.to_mask(self.disc_probability, 0.5)

    @cached_property
    def findings(self) -> Findings:
        return without_spoilt_zone_c(self.analysis, self.modelled.estimates)

    @cached_property
    def measurements(self) -> AnatomyMeasurements:
        return self.analysis.as_measurements(self.findings)

    @cached_property
    def segments(self) -> list[Segment]:
        return list_segments(self.analysis)

    @cached_property
    def calibre_reason(self) -> str:
        """Why the calibres are poor, or empty."""
        return why_calibres_are_poor(self.analysis, self.modelled.estimates)

    @property
    def calibre_quality(self) -> str:
        return "poor" if self.calibre_reason else "good"

    @cached_property
    def analysis(self) -> VesselAnalysis:
        vessels, classes = self.vessels, {}
        for prefix, name in CLASSES.items():
            # In a large photo, going by way of its own size would be slow, and change next to nothing.
            if getattr(self.drawings, name) is None and prefix in self.territories and vessels.field.scale < _LARGE:
                classes[prefix] = vessels.coverage * self.territories[prefix]
            elif (mask := getattr(self, name)) is not None:
                classes[prefix] = vessels.field.coverage(mask)
        return VesselAnalysis(vessels.field, vessels.coverage, classes, self.landmarks)

    def notes_on_drawings(self) -> Iterator[Note]:
        for name in CLASSES.values():
            drawn = getattr(self.drawings, name)
            if drawn is not None and np.count_nonzero(getattr(self, name)) < _WITHIN_MASK * np.count_nonzero(drawn):
                yield Note(Code.OUTSIDE_MASK, f"part of the corrected {name} lies outside the mask, and is left out")


@dataclass(frozen=True, eq=False)
class Segmentation:
    """`mask`, `probability` and `fov` have the photo's size as displayed."""

    canvas: Canvas = field(repr=False)
    vessels: Pixels | Mask = field(repr=False)
    """The network's 8-bit levels on the canvas, or a mask that was given in their place."""
    threshold: float
    options: Options
    """As they were in force: they name the backend and precision that ran."""
    anatomy: Anatomy | None = None
    """If it was asked for."""

    @cached_property
    def probability(self) -> Floats:
        """From 0 to 1, and 0 outside the retina. For a mask that was given, it is that mask."""
        if self.vessels.dtype == bool:
            return self.vessels.astype(np.float32)
        return self.canvas.to_photo(to_probabilities(self.vessels))

    @cached_property
    def mask(self) -> Mask:
        """True on vessels: where `probability`, to within 2/255, exceeds `threshold`."""
        if self.anatomy:
            return self.anatomy.vessels.mask
        return self.vessels if self.vessels.dtype == bool else self.canvas.to_mask(self.vessels, self.threshold)

    @cached_property
    def fov(self) -> Mask:
        """True on the retina."""
        return self.canvas.fov()

    @cached_property
    def quality(self) -> Quality:
        return self.anatomy.modelled.quality if self.anatomy else assess(self.canvas, self.estimates)

    @cached_property
    def estimates(self) -> Estimates:
        """What the grades are judged by. Like all that follows, it needs only the photo and the mask."""
        return estimate(read_features(self.canvas, self.mask))

    @cached_property
    def field(self) -> Field:
        return self.anatomy.vessels.field if self.anatomy else Field(self.canvas)

    @cached_property
    def coverage(self) -> Pixels:
        """The mask in the field."""
        return self.anatomy.vessels.coverage if self.anatomy else self.field.coverage(self.mask)

    @cached_property
    def segments(self) -> Segments:
        """Those of the mask as a whole, so that its measurements are the same with and without anatomy."""
        return Segments.between_junctions(self.field, self.coverage)

    @cached_property
    def measurements(self) -> Measurements:
        return measure_vessels(self.segments)

    def class_mask(self, prefix: str, territories: Territories, drawn: Mask | None) -> Mask | None:
        """The part of the mask that is of one class, as a person drew it, or else as the model told it."""
        if drawn is None and prefix in territories:
            drawn = self.canvas.to_photo(territories[prefix], cv2.INTER_NEAREST_EXACT).view(bool)
        return None if drawn is None else drawn & self.mask

    def with_anatomy(
        self, modelled: "Segmentation", detection: Detection, territories: Territories, drawings: Drawings
    ) -> "Segmentation":
        """These vessels, with the networks' answers and whatever a person drew in their place."""
        drawn = detection if drawings.disc is None else with_drawn_disc(detection, self.canvas, drawings.disc)
        disc, fovea, outline, why_no_disc = drawn
        landmarks = Landmarks.of(disc, placed_fovea(drawings.fovea, fovea, disc), self.canvas.photo.eye, why_no_disc)
        return replace(self, anatomy=Anatomy(landmarks, self, modelled, drawings, outline, territories, detection.disc))

    def findings(self, *, regions: bool = False) -> Findings:
        """All measurements in pixels, under their columns' names."""
        found = measure_shapes(Subject(self.segments, Region(self.field), None))
        if anatomy := self.anatomy:
            found |= Findings(notes=[*anatomy.landmarks.notes, *anatomy.notes_on_drawings()]) | anatomy.findings
            found.values["calibre_quality"] = anatomy.calibre_quality
            found.values |= {"calibre_reason": anatomy.calibre_reason} if anatomy.calibre_reason else {}
            found |= anatomy.analysis.regional(self.segments) if regions else Findings()
        elif regions:
            raise DefnetError("regions need the disc and fovea; segment the photo with anatomy=True")
        return found

    def values(self, *, regions: bool = False, pixel_size: float | str | None = None) -> dict[str, Any]:
        """The measurements that can be told, as `defnet segment --measure` names them, and their notes' columns."""
        found, asked = self.findings(regions=regions), None if pixel_size is None else parse_pixel_size(pixel_size)
        scale = find_scale(asked, self.canvas.photo.pixel_size_um, self.canvas.retina, found.values)
        notes = note_columns([*found.notes, *scale.notes(self.canvas.retina)])
        return found.values | scale.columns(found.values) | notes
