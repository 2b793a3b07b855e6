"""Whether a photo's calibres can be trusted, whatever the rest of its retina is like.

The limits lie where the calibres of degraded training photos go 10% wrong; benchmarks/quality.py reports on others.
"""

from typing import NamedTuple

import cv2
import numpy as np

from defnet_deploy.analysis.calibre_columns import CENTRAL
from defnet_deploy.analysis.calibres import Zone
from defnet_deploy.analysis.quality import (
    BLURRED,
    COMPRESSED,
    DOUBLE_IMAGE,
    HAZY,
    LASHES,
    MOST_GRAIN,
    NOT_A_FUNDUS,
    WIDE_FIELD,
    Signals,
    find_faults,
)
from defnet_deploy.analysis.regions import ZONE_B
from defnet_deploy.analysis.segments import typical_by
from defnet_deploy.analysis.survey import Survey
from defnet_deploy.analysis.visibility import BURNT
from defnet_deploy.arrays import Floats, Mask, Points
from defnet_deploy.imaging.outline.rim import median

_MOST_SHADOWS = 0.005  # of the mask; copies with fewer lashes in the zone stayed right
_DARKEST = 14  # green levels; of the training photos, only a nearly black one is darker
_MOST_UNEVEN = 3.3  # The brightest sector over the darkest stays under this in every training photo.
_MOST_BURNT = 0.03  # No training photo saturates any of its zone.
_FEWEST_PIXELS = 3.6  # Shrunk copies with narrower vessels were up to 7% too wide.
_SOFTEST = 0.615  # A vessel that blur has made a bell curve has 0.7; two in three copies beyond this were wrong.
_SOFT, _LONGEST_EDGE = 0.52, 0.08  # Wide vessels hide as much blur behind a lower ratio.
_SOFT_IF_BLURRED = 0.47  # Where the whole photo is known to be blurred, less is blur and not the vessels' own.
_FAINTEST = 0.07  # as a logarithm; half of the fainter copies were wrong, and 1% of training photos are as faint
_WIDEST = {"artery": 0.21, "vein": 0.27}  # disc radii, or about 190 and 240 µm; most copies with more were wrong

_SECTORS = 12
_MARGIN = 0.25  # disc radii around the zone, in which a vessel's width still counts
_WELL_MEASURED = 12  # points


class _Vessels(NamedTuple):
    """These describe the vessels behind one class's calibres, each weighted as it counts towards them."""

    pixels: float
    """Their width in the photo."""
    softness: float
    """The run of their edges over their width."""
    edge: float
    """That run, in disc radii."""
    depth: float
    widest: float
    """In disc radii."""


class _Light(NamedTuple):
    """These describe the green channel in the part of zone B that counts."""

    darkest: float
    brightest: float
    """Each is the median of one sector."""
    burnt: float


def why_calibres_are_poor(survey: Survey, signals: Signals) -> str:
    """The reason is empty if each calibre that the survey gives can be trusted."""
    of_the_photo = find_faults(signals)
    # These spoil every part of a photo alike.
    if reason := next((each for each in (WIDE_FIELD, NOT_A_FUNDUS, DOUBLE_IMAGE) if of_the_photo[each]), ""):
        return reason
    if not (zone := survey.zone):
        return "no disc"
    if not (zone.whole_circles.size or zone.temporal_circles.size):
        return "zone B out of view"

    is_whole = any(_sides(survey, prefix)[0] for prefix in survey.classes) or not zone.temporal_circles.size
    light = _read_light(zone, is_whole=is_whole)
    classes = {each: _read_vessels(survey, zone, each) for each in survey.classes if any(_sides(survey, each))}
    # Causes come before their effects.
    faults = {
        "noisy": signals.seen.contrast.grain > MOST_GRAIN,
        LASHES: of_the_photo[LASHES] and _shadows_in(zone, signals) > _MOST_SHADOWS,
        "zone B too dark": light.darkest < _DARKEST,
        "zone B overexposed": light.burnt > _MOST_BURNT,
        "zone B unevenly lit": light.brightest > _MOST_UNEVEN * light.darkest,
        "no colour": not survey.classes,
        "too few vessels": not classes,
        "too small": any(each.pixels < _FEWEST_PIXELS for each in classes.values()),
        BLURRED: any(each.softness > _softest(each, is_blurred=of_the_photo[BLURRED]) for each in classes.values()),
        HAZY: of_the_photo[HAZY] or any(each.depth < _FAINTEST for each in classes.values()),
        COMPRESSED: of_the_photo[COMPRESSED],
        "vessel too wide": any(each.widest > _WIDEST[prefix] for prefix, each in classes.items()),
    }
    return next((reason for reason, applies in faults.items() if applies), "")


def _softest(vessels: _Vessels, *, is_blurred: bool) -> float:
    return _SOFT_IF_BLURRED if is_blurred else _SOFT if vessels.edge > _LONGEST_EDGE else _SOFTEST


def _sides(survey: Survey, prefix: str) -> tuple[bool, bool]:
    """The survey may give a class's whole calibre, its temporal one, or both."""
    column, values = CENTRAL[prefix][0], survey.findings.values
    return column in values, f"temporal_{column}" in values


def _is_near(zone: Zone, points: Points) -> Mask:
    radii = np.abs(zone.layout.around_disc(points))
    return np.asarray((radii > ZONE_B[0] - _MARGIN) & (radii < ZONE_B[1] + _MARGIN))


def _read_vessels(survey: Survey, zone: Zone, prefix: str) -> _Vessels:
    segments, calibres, radius = survey.segments[prefix], survey.calibres[prefix], zone.layout.radius
    given = zip((calibres.whole, calibres.temporal), _sides(survey, prefix), strict=True)
    used = {vessel for calibre, is_given in given if calibre and is_given for vessel in calibre.vessels}
    owners, profiles, count = segments.lines.owners, segments.profiles, len(segments.vessels)
    is_used = np.array([vessel in used for vessel in segments.vessels])[owners]
    counts = is_used & _is_near(zone, segments.lines.points) & ~np.isnan(profiles.widths)
    sizes = np.bincount(owners[counts], minlength=count)

    def typical(values: Floats) -> Floats:
        return typical_by(owners[counts], values[counts], count)[sizes > 0]

    widths, edges = typical(profiles.widths), typical(profiles.edges)
    weights = widths**2 * sizes[sizes > 0].clip(max=_WELL_MEASURED)
    each = widths / survey.field.scale, edges / widths, edges / radius, typical(profiles.depths)
    pixels, softness, edge, depth = np.average(each, axis=1, weights=weights)
    return _Vessels(pixels, softness, edge, depth, widest=widths.max() / radius)


def _read_light(zone: Zone, *, is_whole: bool) -> _Light:
    layout, field = zone.layout, zone.layout.field
    levels = np.exp(field.sample(field.green, zone.points, cv2.INTER_NEAREST)) - 2
    turns = np.abs(np.angle(layout.around_disc(zone.points), deg=True))
    # No wide vessel runs straight towards the fovea, which is where a small pupil's shadow falls.
    counts = field.shows(zone.points, margin=5) & (turns > 30 * bool(layout.temporal)) & (is_whole | (turns < 90))
    sectors = zip(*(np.array_split(each, _SECTORS, axis=1) for each in (levels, counts)), strict=True)
    medians = [float(median(sector[is_in])) for sector, is_in in sectors if is_in.mean() > 0.1]
    return _Light(min(medians), max(medians), float(np.mean(levels[counts] > BURNT)))


def _shadows_in(zone: Zone, signals: Signals) -> float:
    shadows, (height, width) = signals.seen.shadows, zone.layout.field.shape
    is_in = _is_near(zone, shadows.places.real * width + 1j * shadows.places.imag * height)
    return shadows.share * np.count_nonzero(is_in) / max(len(is_in), 1)
