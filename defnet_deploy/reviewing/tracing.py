"""Follows a vessel's own line in the photo from one click to the next, where the mask lacks it."""

from itertools import pairwise

import cv2
import numpy as np

from defnet_deploy.analysis.field import Field
from defnet_deploy.analysis.polylines import Polylines
from defnet_deploy.analysis.profiles import sample_profiles
from defnet_deploy.analysis.segments import STEP
from defnet_deploy.arrays import Floats, Points
from defnet_deploy.reviewing.markings import AddedVessel

_VESSEL, _BACKGROUND = 2.2, 7  # the two blurs whose difference shows a vessel, and hides its reflex
_FAINT, _CLEAR = 0.004, 0.03
"""Contrasts, as logarithms. A clearer line gains no more, so that a vein does not draw the path from its artery."""
_BULGE, _SLIP = 0.3, 3  # how far the path may stray: as a share of the way between two clicks, and at a click
_TURNING = 0.25  # the cost of a step sideways
_NARROWEST, _USUAL, _WIDEST = 3, 8, 16


def traced(field: Field, clicks: Points) -> AddedVessel:
    """The clicks lie in the field, and apart."""
    green = cv2.resize(field.green, field.shape[::-1], interpolation=cv2.INTER_AREA)
    contrast = cv2.GaussianBlur(green, (0, 0), _BACKGROUND) - cv2.GaussianBlur(green, (0, 0), _VESSEL)
    costs = -np.tanh((contrast - _FAINT) / _CLEAR)
    path = Polylines.of([np.concatenate([_cheapest_path(field, costs, *ends) for ends in pairwise(clicks)])])
    line = Polylines(path.smoothed(3)[0], path.sizes).resampled(STEP)
    points = tuple((round(point.real, 1), round(point.imag, 1)) for point in line.points.tolist())
    return AddedVessel(points, _width(field, line))


def _cheapest_path(field: Field, costs: Floats, start: complex, end: complex) -> Points:
    """By dynamic programming over a strip along the straight way."""
    length = abs(end - start)
    reach = _SLIP + int(_BULGE * length)
    offsets = np.arange(-reach, reach + 1)
    places = np.linspace(start, end, int(length) + 2)[:, None] + offsets * 1j * (end - start) / length
    strip, away = field.sample(costs, places), np.where(np.abs(offsets) > _SLIP, np.inf, 0)
    moves = np.array([-2, -1, 0, 1, 2])
    total, came_from = away + strip[0], []
    for row in strip[1:]:
        options = np.lib.stride_tricks.sliding_window_view(np.pad(total, 2, constant_values=np.inf), len(moves))
        options = options + _TURNING * moves**2
        came_from.append(moves[options.argmin(axis=1)])
        total = options.min(axis=1) + row
    columns = [int((total + away).argmin())]
    for moved in reversed(came_from):
        columns.append(columns[-1] + int(moved[columns[-1]]))
    return np.asarray(places[np.arange(len(places)), columns[::-1]])


def _width(field: Field, line: Polylines) -> float:
    """The mask only says where to look, so it need be no more than about right."""
    before, here, after = line.smoothed(2, margin=1)
    coverage = np.zeros(field.shape, np.uint8)
    cv2.polylines(coverage, [np.c_[here.real, here.imag].astype(np.int32)], False, (255,), _USUAL)
    normals = 1j * (after - before) / np.abs(after - before).clip(min=1e-9)
    widths = sample_profiles(field, coverage, None, np.c_[before, here, after], normals).read().widths
    known = widths[~np.isnan(widths)]
    return round(float(np.clip(np.median(known), _NARROWEST, _WIDEST)), 1) if known.size else _USUAL
