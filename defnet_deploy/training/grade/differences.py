"""How a damaged copy's mask and widths differ from the clear photo's. These are the grade's targets."""

from dataclasses import replace

import cv2
import numpy as np

from defnet_deploy.analysis.field import DIAMETER as FIELD_DIAMETER
from defnet_deploy.analysis.field import values_at
from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.grading.features import DIAMETER, GRID, SQUARE, drawn_mask
from defnet_deploy.segmentation import Segmentation

CELLS = GRID // 2
_SIDE = GRID * SQUARE
_TOLERANCE = 8  # pixels within which a vessel may shift without counting as lost
_BESIDE = np.ones((5, 5), np.uint8)  # What lies so near a vessel changes its width, and is no vessel of its own.


def of_mask(copy: Segmentation, clear: Segmentation) -> tuple[Floats, ...]:
    """The maps `lost`, `gained`, `lost_trunks`, `false_trunks` and `hidden`."""
    masks = [_on_grid(drawn_mask(each.canvas, each.mask)) for each in (copy, clear)]
    found, wanted = (_pooled(mask.astype(np.float32), _SIDE // _TOLERANCE) for mask in masks)
    lost, gained, there = map(_pooled, (np.maximum(wanted - found, 0), np.maximum(found - wanted, 0), wanted))
    density = max(np.count_nonzero(clear.mask) / np.count_nonzero(clear.fov), 0.02)
    hidden = cv2.GaussianBlur(lost, (0, 0), 1.2) / (cv2.GaussianBlur(there, (0, 0), 1.2) + 1e-3)

    depths = [np.maximum(cv2.distanceTransform(mask, cv2.DIST_L2, 3) - 1, 0) for mask in masks]
    false_trunks, lost_trunks = (
        (_pooled(depth * (1 - cv2.dilate(other, _BESIDE))) / max(depths[1].mean(), 1e-2)).clip(max=30)
        for depth, other in zip(depths, masks[::-1], strict=True)
    )
    return lost / density, gained / density, lost_trunks, false_trunks, hidden


def of_widths(copy: Segmentation, clear: Segmentation) -> tuple[Floats, Floats]:
    """The map `widening`, and its weights. Wide vessels count most, as they do in a calibre."""
    before = clear.segments
    after = before if copy is clear else replace(before, field=copy.field, coverage=copy.coverage)
    old, new, points = before.profiles.widths, after.profiles.widths, before.lines.points
    is_known = np.isfinite(old + new) & (values_at(copy.coverage, points) > 127)
    places, weights = points[is_known] * DIAMETER / FIELD_DIAMETER, old[is_known].clip(max=16) ** 2
    sums, totals = (
        np.histogram2d(places.imag, places.real, CELLS, [(0, _SIDE)] * 2, weights=each)[0]
        for each in (weights * np.log(new / old)[is_known].clip(-0.7, 0.7), weights)
    )
    return sums / np.maximum(totals, 1e-6), totals / max(totals.mean(), 1e-6)


def of_columns(copy: Segmentation, clear: Segmentation) -> Floats:
    """The logarithms of the factors by which `vessel_density` and `width_px` are off."""
    found, wanted = (
        np.array([each.measurements.vessel_density or 1e-6, each.measurements.width_px or 1e-6], np.float32)
        for each in (copy, clear)
    )
    return np.asarray(np.log(found / wanted).clip(-1, 1))


def _on_grid(mask: Pixels) -> Pixels:
    return np.pad(mask, [(0, _SIDE - side) for side in mask.shape])


def _pooled(plane: Floats, side: int = CELLS) -> Floats:
    return cv2.resize(plane, (side, side), interpolation=cv2.INTER_AREA)
