"""The comparison of two photos, as `defnet study` and Python callers both get it."""

from typing import Any, Literal, TypeAlias

import msgspec

from defnet_deploy.comparing.change import KINDS, Change, find_changes
from defnet_deploy.comparing.matching import match
from defnet_deploy.comparing.vessel_map import VesselMap
from defnet_deploy.errors import DefnetError
from defnet_deploy.segmentation import Segmentation

SameEye: TypeAlias = Literal["yes", "no", "unknown"]


class Comparison(msgspec.Struct, frozen=True, omit_defaults=True):
    """Whether two photos show one eye, and how its vessels have changed from the first to the second."""

    same_eye: SameEye
    changes: dict[str, Change] = {}
    """Those of `artery`, `vein` and `avr` that can be told."""
    note: str = ""
    """Why any cannot."""

    def values(self) -> dict[str, Any]:
        """All that can be told, under the names of the columns of changes.csv."""
        values: dict[str, Any] = {"same_eye": self.same_eye}
        for kind, change in ((kind, self.changes[kind]) for kind in KINDS if kind in self.changes):
            values |= {f"{kind}_change_pct": change.percent, f"{kind}_margin_pct": change.margin_percent}
        return values | {"note": self.note}

    def reversed(self) -> "Comparison":
        return Comparison(self.same_eye, {kind: each.reversed() for kind, each in self.changes.items()}, self.note)


def compare(before: Segmentation, after: Segmentation) -> Comparison:
    """Compares two results that have their anatomy, from `segment(photo, anatomy=True)` or `measure`."""
    results = before, after
    if not all(isinstance(each, Segmentation) and each.anatomy for each in results):
        raise DefnetError("`compare` takes two results of `segment(photo, anatomy=True)` or of `measure`")
    # Which is laid on which does not depend on their order, so that the other order gives just the opposite change.
    if after.canvas.photo.digest() < before.canvas.photo.digest():
        return compare_maps(map_of(after), map_of(before)).reversed()
    return compare_maps(map_of(before), map_of(after))


def compare_maps(first: VesselMap, second: VesselMap) -> Comparison:
    if not (found := match(first, second)):
        return Comparison("unknown", note="a photo has no disc, or no vessels")
    if found.is_convincing:
        changes, notes = find_changes(first, second, found.mapping)
        return Comparison("yes", changes, "; ".join(notes))
    if not (first.is_clear and second.is_clear):
        return Comparison("unknown", note="a photo is too poor to be matched")
    if found.is_like_chance:
        return Comparison("no", note="the vessels are those of another eye")
    return Comparison("unknown", note="the photos have too few vessels in common")


def is_clear(quality_reason: str, calibre_reason: str) -> bool:
    """Whether a failure to match such a photo means another eye. One good grade vouches for the trunks."""
    return not (quality_reason and calibre_reason)


def map_of(result: Segmentation) -> VesselMap:
    assert result.anatomy
    return VesselMap.of(result, is_clear(result.quality.reason, result.anatomy.calibre_reason), with_widths=True)
