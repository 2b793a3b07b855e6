"""The vessels that a grader can click, and the pixels that belong to each."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from defnet_deploy.analysis.field import values_at
from defnet_deploy.analysis.segments import Segments
from defnet_deploy.analysis.tree import Vessel
from defnet_deploy.arrays import Floats, Mask, Points
from defnet_deploy.files import content_digest
from defnet_deploy.reviewing.markings import AddedVessel, Markings
from defnet_deploy.segmentation import Anatomy, Segmentation

UNDECIDED = "undecided"
_REACH = 14  # field pixels from a centre line: the widest vein's half, and the spurs that have no line of their own
_FRINGE = 2  # field pixels beside a vessel, in which undecided pixels go with it


class Clickable(NamedTuple):
    kind: str
    """It is artery, vein or undecided; or none, once it is erased."""
    line: Points
    """In the field's pixels, from the disc outwards."""
    parent: int | None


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


class TracedVessels:
    """Those of a photo before a grader marked any."""

    def __init__(self, anatomy: Anatomy) -> None:
        self.anatomy, self.field, self.classes = anatomy, anatomy.analysis.field, Classes.of(anatomy)
        self._segments = anatomy.analysis.segments | {UNDECIDED: anatomy.analysis.unclassified}
        self._traced = [(kind, vessel) for kind, segments in self._segments.items() for vessel in segments.vessels]

    @classmethod
    def of(cls, found: Segmentation) -> "TracedVessels":
        assert found.anatomy
        return cls(found.anatomy)

    @cached_property
    def digest(self) -> str:
        return content_digest(b"".join(each.lines.points.round(1).tobytes() for each in self._segments.values()))

    def clickable(self, markings: Markings) -> list[Clickable]:
        """By number, and with their present classes. A vessel comes after its parent."""
        numbers = {vessel: number for number, (_, vessel) in enumerate(self._traced)}
        vessels = [
            Clickable(
                kind, self._segments[kind].centre_lines[vessel], numbers[vessel.parent] if vessel.parent else None
            )
            for kind, vessel in self._traced
        ]
        vessels += (Clickable("none", np.array(each.line) @ (1, 1j), None) for each in markings.added)
        return [each._replace(kind=markings.verdicts.get(number, each.kind)) for number, each in enumerate(vessels)]

    def first_kind(self, number: int) -> str:
        return self._traced[number][0] if number < len(self._traced) else "none"

    def marked(self, markings: Markings) -> Classes:
        """Where a vessel meets another, that one keeps its pixels, so a crossing ends up in both classes."""
        before = {"artery": self.classes.arteries, "vein": self.classes.veins, UNDECIDED: self.classes.undecided}
        kept, gained, erased = dict(before), dict[str, Mask](), np.zeros_like(self.classes.mask)
        verdicts = {vessel: markings.verdicts.get(number) for number, (_, vessel) in enumerate(self._traced)}
        for kind, segments in self._segments.items():
            for verdict in sorted(filter(None, {verdicts[vessel] for vessel in segments.vessels})):
                chosen = [vessel for vessel in segments.vessels if verdicts[vessel] == verdict]
                own = before[kind] & self._in_photo(_territory(segments, chosen))
                staying = self._in_photo(_band(segments, [each for each in segments.vessels if not verdicts[each]]))
                loose = before[UNDECIDED] & self._in_photo(_band(segments, chosen, _FRINGE) & self._beside_no_undecided)
                kept[kind] = kept[kind] & ~(own & ~staying)
                if verdict == "none":
                    erased |= (own & ~staying) | loose
                else:
                    gained[verdict] = gained.get(verdict, False) | own | loose
        for number, added in enumerate(markings.added, len(self._traced)):
            if (kind := markings.verdicts.get(number, "none")) != "none":
                gained[kind] = gained.get(kind, False) | self._in_photo(self._stroke(added))
        specks = self._in_photo(np.isin(self._specks, [self._specks[y, x] for x, y in markings.erased]))
        arteries, veins = ((kept[kind] & ~specks) | gained.get(kind, False) for kind in ("artery", "vein"))
        return Classes((self.classes.mask & ~(erased | specks)) | arteries | veins, arteries, veins)

    def speck_near(self, place: complex, markings: Markings) -> tuple[int, int] | None:
        """A pixel of the nearest piece of the mask that belongs to no vessel, and is not erased yet."""
        gone = [self._specks[y, x] for x, y in markings.erased]
        rows, columns = np.nonzero(~np.isin(self._specks, [0, *gone]))
        distances = np.abs(columns + 0.5 + 1j * (rows + 0.5) - place)
        nearest = distances.argmin() if distances.size and distances.min() < _REACH else None
        return None if nearest is None else (int(columns[nearest]), int(rows[nearest]))

    @cached_property
    def _specks(self) -> Floats:
        """Each has its own label. They reach a pixel beyond the mask, which is finer in a large photo."""
        taken = np.logical_or.reduce([_band(each, each.vessels, 1) for each in self._segments.values()])
        near = cv2.dilate(self.anatomy.vessels.coverage, np.ones((3, 3), np.uint8)) > 0
        cores = cv2.connectedComponents((near & ~taken).view(np.uint8))[1]
        # The fringe of a vessel is no speck.
        return np.asarray(cores * np.isin(cores, cores[self.anatomy.vessels.coverage > 127]))

    @cached_property
    def _beside_no_undecided(self) -> Mask:
        return np.asarray(~_band(self._segments[UNDECIDED], self._segments[UNDECIDED].vessels, _FRINGE))

    def _stroke(self, added: AddedVessel) -> Mask:
        plane = np.zeros(self.field.shape, np.uint8)
        cv2.polylines(plane, [_corners(np.array(added.line) @ (1, 1j))], False, (1,), max(1, round(added.width - 1)))
        return np.asarray(plane.view(bool) & self.field.inside)

    def _in_photo(self, area: Mask) -> Mask:
        return self.field.frame.to_photo(area.view(np.uint8), cv2.INTER_NEAREST_EXACT).view(bool)


def _territory(segments: Segments, chosen: list[Vessel]) -> Mask:
    """Where pixels of their class belong to these vessels."""
    others = [vessel for vessel in segments.vessels if vessel not in chosen]
    is_nearest = _distances(segments, chosen) <= np.minimum(_distances(segments, others), _REACH)
    return np.asarray(_band(segments, chosen) | (is_nearest & ~_band(segments, others)))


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
