"""How the widths of arteries and veins have changed, read at the same places in two matched photos."""

from typing import NamedTuple

import msgspec
import numpy as np

from defnet_deploy.analysis.classes import CLASSES
from defnet_deploy.analysis.profiles import Samples
from defnet_deploy.analysis.segments import typical_by
from defnet_deploy.arrays import Floats, Indices
from defnet_deploy.comparing.matching import Mapping, Nearest
from defnet_deploy.comparing.vessel_map import VesselMap

KINDS = (*CLASSES, "avr")
_RING = 2, 7  # in disc radii from its centre
_SAME_PLACE = 3.5  # of the field's pixels
_THINNEST = 0.4  # of the places; their widths are mostly those of the photo's blur
_SECTORS, _FEWEST_SECTORS, _FEWEST_PLACES = 16, 3, 60
_MOST_SOFTENING = 2.5  # of the field's pixels
_SOFTNESS_PER_BLUR, _ROUNDS = 7, 5
"""A first guess at how much an edge's squared softness grows with a blur's variance; and how often it is refined."""
_DOUBT_OF_ALLOWANCE = 0.2
_SHARED_ERROR = {"artery": 0.016, "vein": 0.014, "avr": 0.013}
"""The standard error that all of a photo's vessels share between two shots, and that they cannot reveal."""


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


class _Reading(NamedTuple):
    """Each place's width and softness in both photos, in the pixels of the second one's field."""

    ratios: Floats
    """The logarithm of the second width over the first."""
    softness_before: Floats
    softness_after: Floats

    @property
    def softening(self) -> float:
        return _typical(self.softness_after - self.softness_before)


class _Places(NamedTuple):
    """Those at which both photos show a width of one class."""

    before: Samples
    after: Samples
    stretch: Floats
    """The second field's pixels for each of the first's."""
    sectors: Indices
    """Around the disc. Places in one sector mostly lie on one vessel, and so err together."""

    def read(self, blur: float) -> _Reading:
        """With that variance of blur added to the first photo, or if it is negative, to the second."""
        sigma = np.full(len(self.stretch), np.sqrt(abs(blur)))
        before = (self.before.blurred(sigma / self.stretch) if blur > 0 else self.before).read()
        after = (self.after.blurred(sigma) if blur < 0 else self.after).read()
        ratios = np.log(after.widths / (before.widths * self.stretch))
        return _Reading(ratios, before.softness * self.stretch, after.softness)


class _Estimate(NamedTuple):
    logarithm: float
    allowance: float
    """What making the photos equally sharp has taken off."""
    without_each: Floats
    """The same without each sector in turn."""
    sectors: float
    """How many equal ones the places are worth."""

    def less(self, other: "_Estimate") -> "_Estimate":
        differences = self.logarithm - other.logarithm, self.allowance - other.allowance
        return _Estimate(*differences, self.without_each - other.without_each, max(self.sectors, other.sectors))


def find_changes(first: VesselMap, second: VesselMap, mapping: Mapping) -> tuple[dict[str, Change], list[str]]:
    """Gives those of `KINDS` that can be told, and why the others cannot."""
    if not (first.classes and second.classes):
        return {}, ["arteries cannot be told from veins in both photos"]
    places = {prefix: each for prefix in CLASSES if (each := _shared_places(first, second, mapping, prefix))}
    notes = [f"too few {CLASSES[prefix]} can be measured in both photos" for prefix in CLASSES if prefix not in places]
    if not places:
        return {}, notes
    as_taken = {prefix: each.read(0) for prefix, each in places.items()}
    # Blur softens both classes' edges. A true change in width moves only its own class's, and must not pass for blur.
    steadier = min(places, key=lambda prefix: abs(as_taken[prefix].softening))
    if abs(as_taken[steadier].softening) > _MOST_SOFTENING:
        return {}, ["one photo is much sharper than the other"]
    blur = _equalising_blur(places[steadier], as_taken[steadier])
    estimates = {
        prefix: _estimate(each.sectors, as_taken[prefix].ratios, each.read(blur).ratios)
        for prefix, each in places.items()
    }
    if not notes:
        estimates["avr"] = estimates["artery"].less(estimates["vein"])
    changes = {kind: _with_margin(each, _SHARED_ERROR[kind]) for kind, each in estimates.items()}
    if not np.isfinite([each.margin for each in changes.values()]).all():
        return {}, ["the vessels are too faint to be compared"]
    return changes, notes


def _shared_places(first: VesselMap, second: VesselMap, mapping: Mapping, prefix: str) -> _Places | None:
    """The wider ones in the ring, if they are enough."""
    before, after = first.classes.get(prefix), second.classes.get(prefix)
    if not (before and after) or first.disc is None or second.disc is None:
        return None
    lines, stretch = mapping.of_lines(before.lines)
    partners, is_shared = Nearest(after.lines).partners(lines, _SAME_PLACE)
    from_disc = (before.lines.points - first.disc) / first.disc_radius
    radii = np.sqrt(np.abs(from_disc) * np.abs(lines.points - second.disc) / second.disc_radius)
    is_shared &= (radii > _RING[0]) & (radii < _RING[1])
    sizes = before.widths * stretch * after.widths[partners]
    chosen = np.flatnonzero(
        is_shared & (sizes >= np.quantile(sizes[is_shared], _THINNEST) if is_shared.any() else False)
    )
    sectors = np.floor(np.angle(from_disc[chosen]) / (2 * np.pi) * _SECTORS).astype(int) % _SECTORS
    if len(chosen) < _FEWEST_PLACES or len(np.unique(sectors)) < _FEWEST_SECTORS:
        return None
    # Neighbouring places share their profiles, and one of each will do.
    rows, firsts = np.unique(before.rows[chosen], return_index=True)
    chosen = chosen[firsts]
    earlier, later = before.samples.taking(rows), after.samples.taking(after.rows[partners[chosen]])
    # A profile's length follows the mask's width, and a longer one finds a brighter background.
    steps = np.minimum(earlier.steps * stretch[chosen], later.steps)
    return _Places(earlier.shortened(steps / stretch[chosen]), later.shortened(steps), stretch[chosen], sectors[firsts])


def _equalising_blur(places: _Places, as_taken: _Reading) -> float:
    """The blur that makes the sharper photo's edges as soft as the other's. Blur alone widens a vessel."""
    blur = as_taken.softening * _typical(as_taken.softness_after + as_taken.softness_before) / _SOFTNESS_PER_BLUR
    for _ in range(_ROUNDS if blur else 0):
        blur /= np.clip(1 - places.read(blur).softening / as_taken.softening, 0.4, 2.5)
    return float(blur)


def _estimate(sectors: Indices, as_taken: Floats, ratios: Floats) -> _Estimate:
    without_each = np.array([_typical(ratios[sectors != sector]) for sector in range(_SECTORS)])
    shares = np.bincount(sectors) / len(sectors)
    return _Estimate(_typical(ratios), _typical(as_taken) - _typical(ratios), without_each, 1 / (shares**2).sum())


def _with_margin(estimate: _Estimate, shared_error: float) -> Change:
    """The jackknife over sectors gives the part of the error in which the vessels disagree."""
    freedom = max(estimate.sectors - 1, 2)
    student = 1.96 + 2.4 / freedom + 4 / freedom**2  # within 3% of his t
    among_vessels = student * np.sqrt((_SECTORS - 1) * estimate.without_each.var())
    shared = 1.96 * np.hypot(shared_error, _DOUBT_OF_ALLOWANCE * estimate.allowance)
    return Change(estimate.logarithm, float(np.hypot(among_vessels, shared)))


def _typical(values: Floats) -> float:
    return float(typical_by(np.zeros(len(values), int), values, 1)[0])
