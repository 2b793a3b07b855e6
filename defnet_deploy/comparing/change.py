"""How the widths of arteries and veins have changed, read at the same places in two matched photos."""

from typing import NamedTuple

import msgspec
import numpy as np

from defnet_deploy.analysis.classes import CLASSES
from defnet_deploy.arrays import Floats, Indices
from defnet_deploy.comparing.matching import Mapping, Nearest
from defnet_deploy.comparing.vessel_map import VesselMap

KINDS = (*CLASSES, "avr")
_RING = 2, 7  # in disc radii from its centre
_SAME_PLACE = 3.5  # of the field's pixels
_SECTORS, _FEWEST_SECTORS, _FEWEST_PLACES = 16, 3, 60
_TRIMMED = 0.15  # at each end
_WIDENING, _DOUBT_OF_WIDENING = 0.7, 0.4
"""A width grows by the first, times its edges' softness over that width, times the rise in that softness."""
_MOST_SOFTENING = 2.5  # of the field's pixels; beyond it, blurred copies came out up to a fifth off
_SHARED_ERROR = {"artery": 0.016, "vein": 0.014, "avr": 0.013}
"""The standard error that all of a photo's vessels share between two shots, and that they cannot reveal."""
_SURE = 1.96


class Change(msgspec.Struct, frozen=True, array_like=True):
    """The logarithm of the later value over the earlier, and its 95% margin."""

    logarithm: float
    margin: float

    @property
    def percent(self) -> float:
        return float(100 * np.expm1(self.logarithm))

    @property
    def margin_percent(self) -> float:
        """It is beyond its margin exactly if the logarithm is."""
        return float(100 * abs(np.expm1(np.copysign(self.margin, self.logarithm))))

    def reversed(self) -> "Change":
        return Change(-self.logarithm, self.margin)


class _Places(NamedTuple):
    """Those at which both photos show a width of one class. Lengths are in the second photo's field."""

    ratios: Floats
    """The logarithm of the second width over the first."""
    widths: Floats
    softness: Floats
    softening: Floats
    sectors: Indices
    """Around the disc. Places in one sector mostly lie on one vessel, and so err together."""


class _Estimate(NamedTuple):
    logarithm: float
    allowance: float
    """What was taken off for a difference in sharpness."""
    without_each: Floats
    """The same without each sector in turn."""

    def less(self, other: "_Estimate") -> "_Estimate":
        return _Estimate(
            self.logarithm - other.logarithm, self.allowance - other.allowance, self.without_each - other.without_each
        )


def find_changes(first: VesselMap, second: VesselMap, mapping: Mapping) -> tuple[dict[str, Change], list[str]]:
    """Gives those of `KINDS` that can be told, and why the others cannot."""
    if not (first.classes and second.classes):
        return {}, ["arteries cannot be told from veins in both photos"]
    found = {prefix: _shared_places(first, second, mapping, prefix) for prefix in first.classes.keys() & second.classes}
    places = {prefix: each for prefix in CLASSES if (each := found.get(prefix)) and _is_enough(each)}
    notes = [
        f"too few {name} can be measured in both photos" for prefix, name in CLASSES.items() if prefix not in places
    ]
    if not places:
        return {}, notes
    # Sharpness is the whole photo's. Taken from one class, it would swallow part of that class's true change.
    softening = _trimmed_mean(np.concatenate([each.softening for each in places.values()]))
    softness = _trimmed_mean(np.concatenate([each.softness for each in places.values()]))
    if abs(softening) > _MOST_SOFTENING:
        return {}, ["one photo is much sharper than the other"]
    estimates = {prefix: _estimate(each, softness, softening) for prefix, each in places.items()}
    if not notes:
        estimates["avr"] = estimates["artery"].less(estimates["vein"])
    return {kind: _with_margin(each, _SHARED_ERROR[kind]) for kind, each in estimates.items()}, notes


def _shared_places(first: VesselMap, second: VesselMap, mapping: Mapping, prefix: str) -> _Places | None:
    """The wider half of those in the ring, since a thin vessel's width is mostly that of the photo's blur."""
    before, after = first.classes[prefix], second.classes[prefix]
    if first.disc is None or second.disc is None or not (before.widths.size and after.widths.size):
        return None
    lines, stretch = mapping.of_lines(before.lines)
    partners, is_shared = Nearest(after.lines).partners(lines, _SAME_PLACE)
    from_disc = (before.lines.points - first.disc) / first.disc_radius
    radii = np.sqrt(np.abs(from_disc) * np.abs(lines.points - second.disc) / second.disc_radius)
    is_shared &= (radii > _RING[0]) & (radii < _RING[1])
    earlier, later = before.widths * stretch, after.widths[partners]
    widths = np.sqrt(earlier * later)
    is_shared &= widths >= (np.median(widths[is_shared]) if is_shared.any() else 0)
    softness = before.softness * stretch, after.softness[partners]
    sectors = np.floor(np.angle(from_disc) / (2 * np.pi) * _SECTORS).astype(int) % _SECTORS
    columns = np.log(later / earlier), widths, np.mean(softness, axis=0), softness[1] - softness[0], sectors
    return _Places(*(column[is_shared] for column in columns))


def _is_enough(places: _Places) -> bool:
    return len(places.ratios) >= _FEWEST_PLACES and len(np.unique(places.sectors)) >= _FEWEST_SECTORS


def _estimate(places: _Places, softness: float, softening: float) -> _Estimate:
    allowances = _WIDENING * (softness / places.widths).clip(max=1) * softening / places.widths
    ratios = places.ratios - allowances
    without_each = np.array([_trimmed_mean(ratios[places.sectors != sector]) for sector in range(_SECTORS)])
    return _Estimate(_trimmed_mean(ratios), float(allowances.mean()), without_each)


def _with_margin(estimate: _Estimate, shared_error: float) -> Change:
    """The jackknife over sectors gives the part of the error in which the vessels disagree."""
    variance = (_SECTORS - 1) * estimate.without_each.var()
    error = np.sqrt(variance + shared_error**2 + (_DOUBT_OF_WIDENING * estimate.allowance) ** 2)
    return Change(estimate.logarithm, float(_SURE * error))


def _trimmed_mean(values: Floats) -> float:
    cut = int(_TRIMMED * len(values))
    return float(np.sort(values)[cut : len(values) - cut].mean())
