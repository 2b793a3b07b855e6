"""The vessels that a grader can click, and the pixels that belong to each."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import cv2
import numpy as np

from defnet_deploy.analysis.field import values_at
from defnet_deploy.analysis.segments import Segments
from defnet_deploy.analysis.survey import Survey
from defnet_deploy.analysis.tree import Vessel
from defnet_deploy.arrays import Floats, Mask, Points
from defnet_deploy.segmentation import Anatomy

Verdict: TypeAlias = Literal["artery", "vein", "none"]

UNDECIDED = "undecided"
_REACH = 14  # field pixels from a centre line: the widest vein's half, and the spurs that have no line of their own
_FRINGE = 2  # field pixels beside a vessel, in which undecided pixels go with it


class Traced(NamedTuple):
    kind: str
    """It is artery, vein or undecided."""
    segments: Segments
    vessel: Vessel

    @property
    def line(self) -> Points:
        return self.segments.centre_lines[self.vessel]


@dataclass(frozen=True, eq=False)
class Classes:
    """The three masks that a click may change, at the photo's size."""

    mask: Mask
    arteries: Mask
    veins: Mask

    @classmethod
    def of(cls, anatomy: Anatomy) -> "Classes":
        mask = anatomy.vessels.mask
        return cls(mask, *(np.zeros_like(mask) if each is None else each for each in (anatomy.arteries, anatomy.veins)))

    @property
    def undecided(self) -> Mask:
        return np.asarray(self.mask & ~(self.arteries | self.veins))


def list_vessels(survey: Survey) -> list[Traced]:
    by_kind = survey.segments | {UNDECIDED: survey.unclassified}
    return [Traced(kind, segments, vessel) for kind, segments in by_kind.items() for vessel in segments.vessels]


def reclassified(anatomy: Anatomy, clicked: Traced, verdict: Verdict, *, with_branches: bool) -> Classes:
    """Where the vessel meets another, that one keeps its pixels, so a crossing ends up in both classes."""
    survey, before, segments = anatomy.survey, Classes.of(anatomy), clicked.segments
    if verdict == clicked.kind:
        return before
    chosen = set(_downstream(clicked.vessel) if with_branches else [clicked.vessel])
    others = [vessel for vessel in segments.vessels if vessel not in chosen]

    def in_photo(area: Mask) -> Mask:
        return survey.field.frame.to_photo(area.view(np.uint8), cv2.INTER_NEAREST_EXACT).view(bool)

    is_nearest = _distances(segments, chosen) <= np.minimum(_distances(segments, others), _REACH)
    staying = _band(segments, others)
    masks = {"artery": before.arteries, "vein": before.veins, UNDECIDED: before.undecided}
    own = masks[clicked.kind] & in_photo(_band(segments, chosen) | (is_nearest & ~staying))
    leaving = own & ~in_photo(staying)
    fringe = _band(segments, chosen, _FRINGE) & ~_band(survey.unclassified, survey.unclassified.vessels, _FRINGE)
    loose = masks[UNDECIDED] & in_photo(fringe)

    masks[clicked.kind] = masks[clicked.kind] & ~leaving
    if verdict != "none":
        masks[verdict] = masks[verdict] | own | loose
        return Classes(before.mask, masks["artery"], masks["vein"])
    erased = (leaving | loose) & ~(masks["artery"] | masks["vein"])
    return Classes(before.mask & ~erased, masks["artery"], masks["vein"])


def _downstream(vessel: Vessel) -> Iterator[Vessel]:
    yield vessel
    for daughter in vessel.daughters:
        yield from _downstream(daughter)


def _corners(line: Points) -> Floats:
    return np.c_[line.real, line.imag].astype(np.int32)  # type: ignore[no-any-return]


def _distances(segments: Segments, vessels: Iterable[Vessel]) -> Floats:
    """Gives each of the field's pixels its distance from the nearest of these centre lines."""
    plane = np.ones(segments.field.shape, np.uint8)
    cv2.polylines(plane, [_corners(segments.centre_lines[vessel]) for vessel in vessels], False, (0,))
    return cv2.distanceTransform(plane, cv2.DIST_L2, 3)


def _band(segments: Segments, vessels: Iterable[Vessel], margin: int = 0) -> Mask:
    """Draws the vessels at their typical widths, which they keep through forks and crossings."""
    depths = cv2.distanceTransform((segments.coverage > 127).view(np.uint8), cv2.DIST_L2, 3)
    plane = np.zeros(segments.field.shape, np.uint8)
    for line in (segments.centre_lines[vessel] for vessel in vessels):
        width = 2 * (float(np.median(values_at(depths, line))) + margin)
        cv2.polylines(plane, [_corners(line)], False, (1,), max(1, round(width)))
    return plane.view(bool)
