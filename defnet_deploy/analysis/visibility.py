"""How well a photo shows its vessels. It is read from the photo itself, so that it holds for any model."""

from typing import NamedTuple

import cv2
import numpy as np

from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.imaging.canvas import Canvas
from defnet_deploy.imaging.frame import resize

_DIAMETER = 864
_OWN_DIAMETERS = (500, 800)
"""Such a photo is judged by its own pixels, since enlarging it would look like blur."""
DARK, BURNT = 8, 249
_CELL = 8
_BACKGROUND = 12  # pixels from a vessel
_SAMPLING = 3
_GAP = 0.09  # of the diameter: half the widest area without vessels in a healthy eye, its macula


class Visibility(NamedTuple):
    sharpness: float
    """Vessels' contrast over 2 pixels against that over 4. Blur takes it towards a quarter; haze leaves it alone."""
    narrowness: float
    """Their contrast over 4 pixels against that over 12. Narrow vessels must be sharper to be measured as well."""
    detail: float
    """Their contrast over 2 pixels, summed and spread over the retina. Blur, haze, shadow and glare all lower it."""
    grain: float
    """The sensor's noise, against their contrast."""
    gradable: Mask
    """On a coarse grid over the retina's box: where there are vessels near, and light to see them by."""
    gradable_share: float


def read_visibility(canvas: Canvas, vessels: Pixels) -> Visibility:
    """`vessels` is a mask on the canvas."""
    own = round(canvas.retina.diameter)
    diameter = _DIAMETER if own > _OWN_DIAMETERS[1] else max(own, _OWN_DIAMETERS[0])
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
    gradable = _near(has_vessel, inside, _GAP * diameter / _CELL) & (light >= DARK) & (light <= BURNT)
    area = max(1, int(np.count_nonzero(inside)))
    sharpness, narrowness, detail, grain = _contrasts(plane, (rows * width + columns)[is_clear_of_rim])
    share = float(np.count_nonzero(gradable & inside) / area)
    return Visibility(sharpness, narrowness, detail * _SAMPLING / (area * _CELL**2), grain, gradable, share)


def _near(has_vessel: Mask, inside: Mask, reach: float) -> Mask:
    """Closes the gaps between vessels, and so leaves out only larger areas without any."""
    is_far = (cv2.distanceTransform((~has_vessel).view(np.uint8), cv2.DIST_L2, 3) > reach) & inside
    return np.asarray(cv2.distanceTransform((~is_far).view(np.uint8), cv2.DIST_L2, 3) > 0.7 * reach)


def _contrasts(plane: Pixels, places: Floats) -> tuple[float, float, float, float]:
    """The differences keep their sign, so that noise cancels instead of passing for detail."""
    if not places.size:
        return 0, 0, 0, 0
    values, width = plane.ravel(), plane.shape[1]

    def around(*offsets: int) -> Floats:
        return np.asarray(
            sum(values[places + offset].astype(np.float32) + values[places - offset] for offset in offsets) / 4
        )

    centre, diagonal = values[places], around(width + 1, width - 1)
    next_to, near, far, background = (around(step, step * width) for step in (1, 2, 4, _BACKGROUND))
    # It fades towards a vessel's edge, so it matters little how wide a model draws.
    weights = np.maximum(background - diagonal, 0) / (background + 10) ** 2
    fine, middle, coarse = (max(float(((ring - centre) * weights).sum()), 1e-9) for ring in (near, far, background))
    detail = max(float(((near - centre) / (background + 40)).sum()), 0)
    noise = float(np.abs(centre - 2 * next_to + diagonal).mean())  # 0 along any vessel that lies square to the grid
    return fine / middle, middle / coarse, detail, noise / max(float((background - centre).mean()), 1e-3)
