"""`calibre_quality`: whether a photo's calibres can be trusted, whatever the rest of its retina is like."""

import numpy as np

from defnet_deploy.analysis.calibre_columns import CENTRAL
from defnet_deploy.analysis.field import DIAMETER as FIELD_DIAMETER
from defnet_deploy.analysis.findings import Findings
from defnet_deploy.analysis.notes import Code, Note
from defnet_deploy.analysis.regions import ZONE_B, ZONE_C, Layout
from defnet_deploy.analysis.segments import typical_by
from defnet_deploy.analysis.vessel_analysis import VesselAnalysis
from defnet_deploy.arrays import Floats
from defnet_deploy.grading.estimates import Estimates, mean
from defnet_deploy.grading.features import DIAMETER, GRID, SQUARE
from defnet_deploy.grading.quality import BURNT
from defnet_deploy.grading.reasons import OVEREXPOSED, TOO_DARK, WIDE_FIELD

# docs/model-card.md says how the network's limits were set.
_MOST_LOST, _MOST_FALSE, _MOST_WIDTH_ERROR = 0.12, 0.035, 0.045
_FEWEST_PIXELS = 3.6  # of the photo's, across the counted vessels; shrunk copies with fewer were up to 7% too wide
_WIDEST = {"artery": 0.21, "vein": 0.27}  # disc radii, or about 190 and 240 µm: two vessels have merged
_DARKEST, _SECTOR = 10, 0.08  # a green level; and the share of a zone that holds one trunk
_SIDES = "", "temporal_"
_ZONE_C = "zone_c_"


def why_calibres_are_poor(analysis: VesselAnalysis, estimates: Estimates) -> str:
    """The reason is empty if the calibres of zone B, whole and temporal, can be trusted."""
    if estimates.picture:
        return estimates.picture
    if not (zone := analysis.zone):
        return "no disc"
    if not (zone.whole_circles.size or zone.temporal_circles.size):
        return "zone B out of view"
    if not analysis.classes:
        return "no colour"

    widths = {prefix: each for prefix in analysis.classes if (each := _counted_widths(analysis, prefix)).size}
    all_round = [side + column for side in ("", _ZONE_C) for column, _ in CENTRAL.values()]
    is_whole = any(name in analysis.findings.values for name in all_round) or not zone.temporal_circles.size
    if any(np.average(each, weights=each**2) / analysis.field.scale < _FEWEST_PIXELS for each in widths.values()):
        return "too small"
    if cause := _damage_in(_ring(zone.layout, ZONE_B, is_whole=is_whole), estimates):
        return cause
    if estimates.may_be_wide and widths:
        return WIDE_FIELD
    if any(each.max() / zone.layout.radius > _WIDEST[prefix] for prefix, each in widths.items()):
        return "vessel too wide"
    return "" if widths else "too few vessels"


def without_spoilt_zone_c(analysis: VesselAnalysis, estimates: Estimates) -> Findings:
    """The analysis's findings, less zone C's calibres where only the outer part of that zone is damaged.

    So the one grade holds for all calibres, and such damage does not cost those of zone B.
    """
    found, layout = analysis.findings, analysis.layout
    kept = {name: value for name, value in found.values.items() if not name.startswith(_ZONE_C)}
    if not layout or len(kept) == len(found.values) or _damage_in(_ring(layout, ZONE_B), estimates):
        return found
    cause = _damage_in(_ring(layout, ZONE_C), estimates)
    note = Note(Code.NO_ZONE_C_CALIBRE, f"zone C cannot be trusted: {cause}")
    return Findings(kept, [*found.notes, note]) if cause else found


def _damage_in(ring: Floats, estimates: Estimates) -> str:
    green = estimates.green[(ring > 0.5) & (estimates.retina > 0.9)]
    # One trunk in the dark, or in a burnt patch, is too small a part of the zone for the estimates' mean to tell.
    if green.size and np.quantile(green, _SECTOR) < _DARKEST:
        return TOO_DARK
    if green.size and np.quantile(green, 1 - _SECTOR) > BURNT:
        return OVEREXPOSED
    lost, false = (mean(each, ring * estimates.retina) for each in (estimates.lost_trunks, estimates.false_trunks))
    is_spoilt = lost > _MOST_LOST or false > _MOST_FALSE or estimates.width_error(ring) > _MOST_WIDTH_ERROR
    return estimates.cause(ring) if is_spoilt else ""


def _ring(layout: Layout, radii: tuple[float, float], *, is_whole: bool = True) -> Floats:
    """How far each of the network's cells belongs to a zone, or to its temporal side."""
    centres = (np.arange(GRID // 2) + 0.5) * 2 * SQUARE * FIELD_DIAMETER / DIAMETER
    places = layout.around_disc(centres + 1j * centres[:, None])
    # A vessel's width is taken over some way to either side of the zone.
    share = np.minimum(np.abs(places) - radii[0] + 0.75, radii[1] + 0.75 - np.abs(places)).clip(0, 1)
    return np.asarray(share if is_whole else share * (places.real > -1), np.float32)


def _counted_widths(analysis: VesselAnalysis, prefix: str) -> Floats:
    """Of each vessel behind one class's calibres, in the field's pixels."""
    segments = analysis.segments[prefix]
    is_counted = np.logical_or(*(analysis.counted(prefix, segments, side) for side in _SIDES))
    widths = typical_by(segments.lines.owners[is_counted], segments.profiles.widths[is_counted], len(segments.vessels))
    return np.asarray(widths[~np.isnan(widths)])
