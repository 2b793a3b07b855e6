"""How well a photo shows its vessels. It is read from the photo itself, so that it holds for any model."""

from typing import NamedTuple

import cv2
import numpy as np

from defnet_deploy.analysis.artefacts import Shadows, blockiness, echo, find_shadows
from defnet_deploy.analysis.proportions import Proportions, read_depths, read_proportions
from defnet_deploy.arrays import Floats, Indices, Mask, Pixels, Shape
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.imaging.canvases.frame import resize, shrink

DIAMETER = 864
SMALLEST, _NEARLY_AS_LARGE = 450, 800
"""Between these, a photo is judged by its own pixels, since enlarging it would look like blur."""
DARK, BURNT = 8, 249
SHAPELESS = 0.25
"""The sharpness of a parabola, which is all that blur leaves of a vessel."""
_CELL = 8
_BACKGROUND = 12  # pixels from a vessel
_REGION = 36  # pixels; a sharpness is of five by five such squares, so that no one lesion decides it
_SAMPLING = 3
_FEW = 2500  # points, which tell a share of the mask to within 1%
_GAP = 0.09  # of the diameter: half the widest area without vessels in a healthy eye, its macula
_USUAL_GIRTH = 8.7  # pixels; the median of the 45° training sets
_MOST_MAGNIFIED = 1.5  # as in a 30° field; vessels that are wider still, blur has widened
_THICK = 3  # pixels from the edge; lashes lie out of focus, and so are wide
_SMOOTH = 0.0065  # as a logarithm; veiled parts of training photos have under 0.006, and most clear ones over 0.007
_UNEVEN, _BLACK = 1.4, 15  # Vignetting changes a colour by less than this factor, counted from that far below black.
_DEEP_SHADOW = 4.5  # Where the light is this many times less than on the vessels, only the widest show.
_DIM = 35  # Below this green level, noise passes for texture.


class Contrast(NamedTuple):
    """That of the vessels against their surroundings, at several distances."""

    sharpness: float = 0
    """Over 2 pixels against over 4. Blur takes it towards a quarter; haze leaves it alone."""
    narrowness: float = 0
    """Over 4 pixels against over 12. Narrow vessels must be sharper to be measured as well."""
    across_directions: float = 1
    """Of two crossing directions, the lesser sharpness over the greater, both counted from a parabola's."""
    across_regions: float = 1
    """The sharpness of the softest seventh of the vessels over that of all, both counted from a quarter."""
    detail: float = 0
    """Over 2 pixels, summed and spread over the retina. Blur, haze, shadow and glare all lower it."""
    grain: float = 0
    """The sensor's noise against it."""


class Visibility(NamedTuple):
    contrast: Contrast
    proportions: Proportions
    """With the retina at `DIAMETER`."""
    magnification: float
    """How much larger than in a 45° photo the vessels were, where `contrast` was read."""
    shadows: Shadows
    echo: float
    blockiness: float
    """For a retina of 1,000 pixels. In a larger one the same blocks harm less."""
    gradable_share: float
    """The part of the retina that has vessels near, or is so clear that any would be seen."""


class _Points(NamedTuple):
    """These are some of a mask's pixels."""

    rows: Indices
    columns: Indices
    height: int
    width: int

    def where(self, chosen: Mask | slice) -> "_Points":
        return self._replace(rows=self.rows[chosen], columns=self.columns[chosen])

    def on(self, shape: Shape) -> tuple[Indices, Indices]:
        """Their rows and columns change with the size at which the mask is drawn."""
        return (2 * self.rows + 1) * shape[0] // (2 * self.height), (2 * self.columns + 1) * shape[1] // (
            2 * self.width
        )


def read_visibility(canvas: Canvas, vessels: Pixels) -> Visibility:
    """`vessels` is a mask on the canvas."""
    retina, plane = canvas.retina, _green(canvas, DIAMETER)
    height, width = plane.shape
    if vessels.shape != plane.shape:
        vessels = cv2.resize(vessels, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    points = _Points(*np.divmod(np.flatnonzero(vessels.view(bool))[::_SAMPLING].astype(np.int32), width), height, width)
    grid = max(1, height // _CELL), max(1, width // _CELL)
    cells, inside = points.on(grid), retina.inside(grid, margin=1)
    colours = cv2.resize(canvas.colours, (2 * grid[1], 2 * grid[0]))
    area = max(1, int(np.count_nonzero(inside)))

    few = points.where(slice(None, None, len(points.rows) // _FEW + 1))
    centre = retina.from_photo(complex(retina.circle.x, retina.circle.y), (height, width))
    outwards, on_colours = (few.columns + 1j * few.rows - centre) / (DIAMETER / 2), few.on(colours.shape[:2])
    pallors = colours[on_colours][:, 1:].mean(axis=1) + _BLACK
    places = few.rows * width + few.columns
    depths = read_depths(vessels, places)
    proportions = read_proportions(vessels, places, depths, outwards, pallors)
    magnification = proportions.girth / _USUAL_GIRTH
    gap = _GAP * DIAMETER * min(max(magnification, 1), _MOST_MAGNIFIED)
    gradable = _gradable(plane, cv2.resize(colours, grid[::-1]), cells, inside, gap)

    own = round(retina.diameter)
    diameter = DIAMETER if own > _NEARLY_AS_LARGE else max(own, SMALLEST)
    judged = plane if diameter == DIAMETER else _green(canvas, diameter)
    margin = (_BACKGROUND + _CELL + 4) * DIAMETER / diameter
    clear_of_rim = points.where(retina.inside(grid, margin=margin / _CELL + 0.5)[cells])
    return Visibility(
        contrast=_contrast(judged, *clear_of_rim.on(judged.shape[:2]), area * _CELL**2 / _SAMPLING),
        proportions=proportions,
        magnification=min(magnification * diameter / DIAMETER, _MOST_MAGNIFIED),
        shadows=find_shadows(colours, on_colours, outwards, depths >= _THICK),
        echo=echo(plane),
        blockiness=blockiness(canvas.colours) * 1000 / retina.diameter,
        gradable_share=float(np.count_nonzero(gradable & inside) / area),
    )


def _green(canvas: Canvas, diameter: int) -> Pixels:
    shape = canvas.retina.shape_at(diameter)
    if abs(shape[0] - len(canvas.plane)) <= 1:
        return canvas.plane
    return resize(cv2.extractChannel(canvas.colours, 1), shape)


def _gradable(plane: Pixels, colours: Pixels, cells: tuple[Indices, Indices], inside: Mask, gap: float) -> Mask:
    """The result is on the grid of `colours`, in whose `cells` there are vessels. `gap` is in the plane's pixels."""
    has_vessel = np.zeros(inside.shape, bool)
    has_vessel[cells] = True
    light = cv2.resize(plane, inside.shape[::-1])
    square = np.ones((5, 5), np.uint8)
    is_flat = cv2.erode(cv2.morphologyEx(light, cv2.MORPH_GRADIENT, square), square) == 0  # as from a broken transfer
    is_seen = _near(has_vessel & ~is_flat, inside, gap / _CELL)
    if has_vessel.any() and (inside & ~is_seen).any():
        is_seen |= _is_clear(plane, colours, has_vessel)
    darkest = max(DARK, cv2.mean(light, has_vessel.view(np.uint8))[0] / _DEEP_SHADOW)
    return np.asarray(is_seen & (light >= darkest) & (light <= BURNT) & ~is_flat)


def _is_clear(plane: Pixels, colours: Pixels, has_vessel: Mask) -> Mask:
    """Where the retina shows its own texture, in the light and colour that it has around its vessels.

    A want of vessels there is the eye's. A shadow, a flare or an eyelid changes the light, and a smudge is smooth.
    """
    light = cv2.log(shrink(plane, has_vessel.shape[:2]) + np.float32(20))
    detail = cv2.absdiff(cv2.GaussianBlur(light, (0, 0), 0.6), cv2.GaussianBlur(light, (0, 0), 1.3))
    texture = cv2.blur(detail.clip(max=2 * _SMOOTH), (7, 7))  # An edge is no texture.
    smooth = cv2.blur(colours, (7, 7))
    usual = np.add(cv2.mean(smooth, has_vessel.view(np.uint8))[:3], _BLACK)
    is_lit_alike = cv2.inRange(smooth, usual / _UNEVEN - _BLACK, usual * _UNEVEN - _BLACK)
    return np.asarray((texture > _SMOOTH) & (is_lit_alike > 0) & (smooth[..., 1] > _DIM))


def _near(has_vessel: Mask, inside: Mask, reach: float) -> Mask:
    """Closes the gaps between vessels, and so leaves out only larger areas without any."""
    is_far = (cv2.distanceTransform((~has_vessel).view(np.uint8), cv2.DIST_L2, 3) > reach) & inside
    return np.asarray(cv2.distanceTransform((~is_far).view(np.uint8), cv2.DIST_L2, 3) > 0.7 * reach)


def _contrast(plane: Pixels, rows: Indices, columns: Indices, area: float) -> Contrast:
    """At those places. The differences keep their sign, so that noise cancels instead of passing for detail."""
    if not rows.size:
        return Contrast()
    values, width = plane.ravel(), plane.shape[1]
    square, diagonal, reach = (1, width), (width + 1, width - 1), _BACKGROUND * width
    places = rows.astype(np.intp) * width + columns - reach

    def at(offset: int) -> Pixels:
        # Shifting the view is quicker than shifting every index.
        return np.asarray(values[reach + offset :].take(places))

    centre = at(0).astype(np.float32)

    def rise(distance: int, directions: tuple[int, ...] = square) -> Floats:
        """From the centre to either side, with a row for each direction."""
        offsets = (distance * each for each in directions)
        return np.array([np.add(at(by), at(-by), dtype=np.float32) / 2 - centre for by in offsets])

    near, far, slanted = rise(2), rise(4), rise(1, diagonal)
    depth, corners = rise(_BACKGROUND).mean(axis=0), slanted.mean(axis=0)
    # It fades towards a vessel's edge, so it matters little how wide a model draws.
    weights = np.maximum(depth - corners, 0) / (centre + depth + 10) ** 2

    def ratio(part: Floats, whole: Floats) -> float:
        return max(float((part * weights).sum()), 1e-9) / max(float((whole * weights).sum()), 1e-9)

    def evenness(fine: Floats, coarse: Floats, shapeless: float) -> float:
        lesser, greater = sorted(max(each - shapeless, 1e-3) for each in map(ratio, fine, coarse))
        return lesser / greater

    sharpness, middle = ratio(near, far), far.mean(axis=0)
    softest = _softest_region(rows, columns, near.mean(axis=0) * weights, middle * weights)
    noise = float(np.abs(corners - 2 * rise(1).mean(axis=0)).mean())  # 0 along any vessel that lies square to the grid
    return Contrast(
        sharpness=sharpness,
        narrowness=ratio(middle, depth),
        across_directions=min(evenness(near, far, SHAPELESS), evenness(slanted, rise(3, diagonal), 1 / 9)),
        across_regions=(softest - SHAPELESS) / max(sharpness - SHAPELESS, 1e-3),
        detail=max(float((near.mean(axis=0) / (centre + depth + 40)).sum()), 0) / area,
        grain=noise / max(float(depth.mean()), 1e-3),
    )


def _softest_region(rows: Indices, columns: Indices, fine: Floats, coarse: Floats) -> float:
    down, across = rows // _REGION, columns // _REGION
    shape = down.max() + 1, across.max() + 1
    regions = (down * shape[1] + across).astype(np.intp)
    fine, coarse = (
        cv2.blur(np.bincount(regions, each, shape[0] * shape[1]).reshape(shape), (5, 5)) for each in (fine, coarse)
    )
    sharpnesses = (fine / np.maximum(coarse, 1e-9)).ravel()
    order = sharpnesses.argsort()
    points_so_far = np.bincount(regions, minlength=len(order))[order].cumsum()
    return float(sharpnesses[order[points_so_far.searchsorted(len(regions) // 7, "right")]])
