"""How well a photo shows its vessels. It is read from the photo itself, so that it holds for any model."""

from typing import NamedTuple

import cv2
import numpy as np

from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.imaging.canvases.frame import resize

_DIAMETER = 864
SMALLEST, _NEARLY_AS_LARGE = 450, 800
"""Between these, a photo is judged by its own pixels, since enlarging it would look like blur."""
DARK, BURNT = 8, 249
_CELL = 8
_BACKGROUND = 12  # pixels from a vessel
_REGION = 36  # pixels; a sharpness is of five by five such squares, so that no one lesion decides it
_SAMPLING = 3
_GAP = 0.09  # of the diameter: half the widest area without vessels in a healthy eye, its macula


class Contrast(NamedTuple):
    """That of the vessels against their surroundings, at several distances."""

    sharpness: float = 0
    """Over 2 pixels against over 4. Blur takes it towards a quarter; haze leaves it alone."""
    narrowness: float = 0
    """Over 4 pixels against over 12. Narrow vessels must be sharper to be measured as well."""
    across_directions: float = 1
    """The lesser narrowness over the greater, of two crossing directions. A shaken camera lowers it."""
    across_regions: float = 1
    """The sharpness of the softest seventh of the vessels over that of all, both counted from a quarter."""
    detail: float = 0
    """Over 2 pixels, summed and spread over the retina. Blur, haze, shadow and glare all lower it."""
    grain: float = 0
    """The sensor's noise against it."""


class Visibility(NamedTuple):
    contrast: Contrast
    gradable: Mask
    """On a coarse grid over the retina's box: where there are vessels near, and light to see them by."""
    gradable_share: float


def read_visibility(canvas: Canvas, vessels: Pixels) -> Visibility:
    """`vessels` is a mask on the canvas."""
    own = round(canvas.retina.diameter)
    diameter = _DIAMETER if own > _NEARLY_AS_LARGE else max(own, SMALLEST)
    plane, (height, width) = canvas.plane, canvas.retina.shape_at(diameter)
    if abs(height - len(plane)) > 1:
        plane = resize(cv2.extractChannel(canvas.colours, 1), (height, width))
        vessels = cv2.resize(vessels, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    height, width = plane.shape
    grid = max(1, height // _CELL), max(1, width // _CELL)
    rows, columns = np.divmod(np.flatnonzero(vessels.view(bool))[::_SAMPLING], width)
    cells = rows * grid[0] // height, columns * grid[1] // width
    is_clear_of_rim = canvas.retina.inside(grid, margin=(_BACKGROUND + _CELL + 4) / _CELL + 0.5)[cells]
    inside = canvas.retina.inside(grid, margin=1)

    has_vessel = np.zeros(grid, bool)
    has_vessel[cells] = True
    light = cv2.resize(plane, grid[::-1])
    square = np.ones((5, 5), np.uint8)
    is_flat = cv2.erode(cv2.morphologyEx(light, cv2.MORPH_GRADIENT, square), square) == 0  # as from a broken transfer
    gradable = (
        _near(has_vessel & ~is_flat, inside, _GAP * diameter / _CELL) & (light >= DARK) & (light <= BURNT) & ~is_flat
    )
    area = max(1, int(np.count_nonzero(inside)))
    contrast = _contrast(plane, rows[is_clear_of_rim], columns[is_clear_of_rim], area * _CELL**2 / _SAMPLING)
    return Visibility(contrast, gradable, float(np.count_nonzero(gradable & inside) / area))


def _near(has_vessel: Mask, inside: Mask, reach: float) -> Mask:
    """Closes the gaps between vessels, and so leaves out only larger areas without any."""
    is_far = (cv2.distanceTransform((~has_vessel).view(np.uint8), cv2.DIST_L2, 3) > reach) & inside
    return np.asarray(cv2.distanceTransform((~is_far).view(np.uint8), cv2.DIST_L2, 3) > 0.7 * reach)


def _contrast(plane: Pixels, rows: Floats, columns: Floats, area: float) -> Contrast:
    """At those places. The differences keep their sign, so that noise cancels instead of passing for detail."""
    if not rows.size:
        return Contrast()
    values, width = plane.ravel(), plane.shape[1]
    places, square, diagonal = rows * width + columns, (1, width), (width + 1, width - 1)
    centre = values[places].astype(np.float32)

    def rise(distance: int, directions: tuple[int, ...] = square) -> Floats:
        """From the centre to either side, with a row for each direction."""
        offsets = (distance * each for each in directions)
        return np.array([(values[places + by].astype(np.float32) + values[places - by]) / 2 - centre for by in offsets])

    near, far, depth, corners = rise(2), rise(4), rise(_BACKGROUND).mean(axis=0), rise(1, diagonal).mean(axis=0)
    # It fades towards a vessel's edge, so it matters little how wide a model draws.
    weights = np.maximum(depth - corners, 0) / (centre + depth + 10) ** 2

    def ratio(part: Floats, whole: Floats) -> float:
        return max(float((part * weights).sum()), 1e-9) / max(float((whole * weights).sum()), 1e-9)

    def evenness(first: float, second: float) -> float:
        return min(first, second) / max(first, second)

    crossing = (near, rise(6)), (rise(2, diagonal), rise(6, diagonal))
    sharpness, middle = ratio(near, far), far.mean(axis=0)
    softest = _softest_region(rows, columns, near.mean(axis=0) * weights, middle * weights)
    noise = float(np.abs(corners - 2 * rise(1).mean(axis=0)).mean())  # 0 along any vessel that lies square to the grid
    return Contrast(
        sharpness=sharpness,
        narrowness=ratio(middle, depth),
        across_directions=min(evenness(*map(ratio, fine, coarse)) for fine, coarse in crossing),
        across_regions=(softest - 0.25) / max(sharpness - 0.25, 1e-3),
        detail=max(float((near.mean(axis=0) / (centre + depth + 40)).sum()), 0) / area,
        grain=noise / max(float(depth.mean()), 1e-3),
    )


def _softest_region(rows: Floats, columns: Floats, fine: Floats, coarse: Floats) -> float:
    down, across = rows // _REGION, columns // _REGION
    shape = down.max() + 1, across.max() + 1
    regions = down * shape[1] + across
    fine, coarse = (
        cv2.blur(np.bincount(regions, each, shape[0] * shape[1]).reshape(shape), (5, 5)) for each in (fine, coarse)
    )
    return float(np.partition((fine / np.maximum(coarse, 1e-9)).ravel()[regions], len(regions) // 7)[len(regions) // 7])
