"""Traces one photo's arteries and veins, and takes every measurement that needs them or the landmarks."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from defnet_deploy.analysis.calibre_columns import CENTRAL, KINDS, calibre_columns
from defnet_deploy.analysis.calibres import Calibres, Zone
from defnet_deploy.analysis.classes import CLASSES, NO_COLOUR
from defnet_deploy.analysis.features import Subject
from defnet_deploy.analysis.field import Field
from defnet_deploy.analysis.findings import Findings, features_of, measure_shapes
from defnet_deploy.analysis.landmarks import Landmarks
from defnet_deploy.analysis.measurements import AnatomyMeasurements, ClassShape
from defnet_deploy.analysis.notes import Code, Note, in_words
from defnet_deploy.analysis.regions import DISC_FOVEA_IN_DISCS, REGIONS, ZONE_B, ZONE_C, Layout, Region, find_region
from defnet_deploy.analysis.segments import Segments
from defnet_deploy.arrays import Mask, Pixels, Points

MOSTLY_UNDECIDED = "most vessels have no class"
_SLIVER = 3  # of the field's pixels across
_LEAST_CORE = 1  # pixels that are left without the slivers, for each pixel of the zone's breadth
_SHORTEST_MARK = 0.3  # disc radii


@dataclass(frozen=True, eq=False)
class VesselAnalysis:
    """One photo's vessels and landmarks, and all that follows from them. Each part is worked out when first used."""

    field: Field
    vessels: Pixels
    classes: Mapping[str, Pixels]
    """The coverage of each class that can be told, by its prefix."""
    landmarks: Landmarks

    @cached_property
    def layout(self) -> Layout | None:
        return Layout.of(self.field, self.landmarks)

    @cached_property
    def segments(self) -> dict[str, Segments]:
        """Each class is traced by itself, so that an artery and a vein which touch stay two vessels."""
        return {prefix: self._trace(prefix, coverage) for prefix, coverage in self.classes.items()}

    @cached_property
    def undecided(self) -> Pixels:
        decided = np.zeros_like(self.vessels)
        for coverage in self.classes.values():
            cv2.max(decided, coverage, dst=decided)
        return cv2.subtract(self.vessels, decided)

    @cached_property
    def unclassified(self) -> Segments:
        return Segments.trace(self.field, self.undecided, self.layout)

    @cached_property
    def zone(self) -> Zone | None:
        return Zone(self.layout) if self.layout else None

    @cached_property
    def calibres(self) -> dict[str, Calibres]:
        zone = self.zone
        return {name: Calibres(each, zone, CENTRAL[name][1]) for name, each in self.segments.items()} if zone else {}

    @cached_property
    def findings(self) -> Findings:
        found = self._landmarks() | self._calibres
        if len(self.classes) < len(CLASSES):
            found.notes.append(Note(Code.NO_COLOUR, NO_COLOUR))
        if len(self._measurable) < len(self.classes):
            found.notes.append(Note(Code.NO_CLASS, MOSTLY_UNDECIDED))
        for prefix, segments in self._measurable.items():
            found |= measure_shapes(Subject(segments, Region(self.field), self.layout), prefix)
        return found

    def regional(self, vessels: Segments) -> Findings:
        found = Findings()
        for name, region in ((name, find_region(name, self.layout)) for name in REGIONS if self.layout):
            if isinstance(region, str):
                found.notes.append(Note(Code.NO_REGION, region))
                continue
            for prefix, segments in ({"": vessels} | self._measurable).items():
                found |= measure_shapes(Subject(segments, region, self.layout), prefix, name)
        return found

    def counted(self, prefix: str, segments: Segments, side: str) -> Mask:
        """Which points of one class's centre lines have made its calibre; `side` is the prefix of that column."""
        if not (self.layout and prefix in CENTRAL and side + CENTRAL[prefix][0] in self._calibres.values):
            return np.zeros(len(segments.lines.points), bool)
        calibre = KINDS[side].of(self.calibres[prefix])
        is_used = np.array([bool(calibre and vessel in calibre.vessels) for vessel in segments.vessels])
        lines = segments.lines
        outside = np.abs(np.abs(self.layout.around_disc(lines.points)) - np.mean(ZONE_B)) - np.ptp(ZONE_B) / 2
        # A vessel that counts though the mask lacks it in the zone is marked where it comes nearest.
        limits = (np.minimum.reduceat(outside, lines.firsts) + _SHORTEST_MARK).clip(min=0)
        return np.asarray(is_used[lines.owners] & (outside <= limits[lines.owners]))

    def counted_lines(self) -> list[Points]:
        """The same for all calibres, as lines in the photo's pixels."""
        lines = []
        for prefix, segments in self.segments.items():
            counted = np.flatnonzero(self.counted(prefix, segments, "") | self.counted(prefix, segments, "temporal_"))
            breaks = np.flatnonzero((np.diff(counted) > 1) | (np.diff(segments.lines.owners[counted]) > 0)) + 1
            lines += np.split(self.field.to_photo(segments.lines.points[counted]), breaks) if counted.size else []
        return lines

    def as_measurements(self, findings: Findings) -> AnatomyMeasurements:
        values = findings.values
        shapes = {
            CLASSES[prefix]: ClassShape(*(values.get(column) for column, _ in features_of(prefix)))  # type: ignore[arg-type]
            for prefix in self.classes
        }
        own = {name: values[name] for name in AnatomyMeasurements.__struct_fields__ if name in values}
        return AnatomyMeasurements(**shapes, **own, note=in_words(findings.notes))  # type: ignore[arg-type]

    @cached_property
    def _measurable(self) -> dict[str, Segments]:
        """A few vessels that were given a class say nothing of their class as a whole."""
        return self.segments if 2 * cv2.sumElems(self.undecided)[0] <= cv2.sumElems(self.vessels)[0] else {}

    def _trace(self, prefix: str, coverage: Pixels) -> Segments:
        others = next((each for name, each in self.classes.items() if name != prefix), None)
        return Segments.trace(self.field, coverage, self.layout, others)

    def _landmarks(self) -> Findings:
        found, disc, fovea = Findings(), self.landmarks.disc, self.landmarks.fovea
        if disc:
            found.values |= {"disc_x": disc.x, "disc_y": disc.y, "disc_diameter": 2 * disc.radius}
        if fovea:
            found.values |= {"fovea_x": fovea[0], "fovea_y": fovea[1]}
        if eye := self.landmarks.eye:
            found.values["eye"] = eye
        if self.layout and fovea:
            found.values["disc_fovea_px"] = self.layout.ruler / self.field.scale
        elif self.layout and self.classes:
            found.notes.append(Note(Code.RULER_ASSUMED, f"the ruler is {DISC_FOVEA_IN_DISCS} disc diameters"))
        return found

    @cached_property
    def _calibres(self) -> Findings:
        if not ((zone := self.zone) and self.classes):
            return Findings()
        with_undecided = self.calibres
        if _may_hold_a_trunk(self.undecided, zone.layout):
            with_undecided = {
                prefix: Calibres(self._trace(prefix, cv2.add(coverage, self.undecided)), zone, CENTRAL[prefix][1])
                for prefix, coverage in self.classes.items()
            }
        return Findings(*calibre_columns(zone, self.calibres, with_undecided))


def _may_hold_a_trunk(coverage: Pixels, layout: Layout) -> bool:
    """Whether a zone has more of it than slivers beside other vessels. Most photos are thus spared two tracings."""
    reach = ZONE_C[1] * layout.radius
    rows, columns = (
        slice(max(0, int(at - reach)), max(0, int(at + reach))) for at in (layout.disc.imag, layout.disc.real)
    )
    cores = cv2.erode(coverage[rows, columns], np.ones((_SLIVER + 1,) * 2, np.uint8))
    corner = complex(columns.start, rows.start)
    down, across = np.divmod(np.flatnonzero(cores > 127), cores.shape[1])
    radii = np.abs(layout.around_disc(corner + across + 1j * down))
    return any(
        np.count_nonzero((radii > inner) & (radii < outer)) > _LEAST_CORE * (outer - inner) * layout.radius
        for inner, outer in (ZONE_B, ZONE_C)
    )
