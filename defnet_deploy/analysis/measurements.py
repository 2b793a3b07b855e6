"""Four measurements of a vessel mask. Shapes are measured with the retina at one size, whatever the camera."""

import cv2
import msgspec
import numpy as np

from defnet_deploy.analysis.skeleton import Skeleton, trace
from defnet_deploy.arrays import Mask, Pixels
from defnet_deploy.imaging.retina import Retina

DIAMETER = 1024
BOX_SIDES = (4, 8, 16, 32, 64)
_SHORTEST_SEGMENT = 10
_MAIN_LENGTH = 3 * DIAMETER


class Measurements(msgspec.Struct, frozen=True):
    """None where a mask has too few vessels to tell."""

    vessel_density: float
    fractal_dimension: float | None
    tortuosity: float | None
    width_px: float | None


def measure_retina(mask: Mask, retina: Retina, *, with_width: bool = True) -> Measurements:
    """`mask` has the photo's size. An oval is stretched back first, so widths are in pixels along its longer axis."""
    mask = mask[retina.box.slices]
    if retina.outline == "oval":
        height, width = map(round, retina.round_shape)
        mask = cv2.resize(mask * np.uint8(255), (width, height)) > 127
    fov = retina.inside((mask.shape[0], mask.shape[1]))
    return measure(mask & fov, fov, retina.diameter, with_width=with_width)


def measure(mask: Mask, fov: Mask, diameter: float, *, with_width: bool = True) -> Measurements:
    """`diameter` is the retina's, in the mask's pixels. No vessel may lie outside `fov`."""
    area = np.count_nonzero(mask)
    scale = DIAMETER / diameter
    standard = _rescaled(mask, scale)
    skeleton = trace(standard)
    return Measurements(
        vessel_density=float(area / np.count_nonzero(fov)),
        fractal_dimension=_fractal_dimension(standard) if standard.any() else None,
        tortuosity=_tortuosity(skeleton),
        width_px=width / scale if with_width and (width := _main_width(skeleton, standard)) else None,
    )


def _main_width(skeleton: Skeleton, mask: Mask) -> float | None:
    """Of the widest segments only. How many thin ones are found depends on the focus, and would decide a plain mean."""
    if not (kept := skeleton.arcs >= _SHORTEST_SEGMENT).any():
        return None
    lengths = skeleton.arcs[kept] * skeleton.sizes[kept] / (skeleton.sizes[kept] - 1)  # n pixels have n - 1 steps
    widths = skeleton.areas(mask)[kept] / lengths
    order = np.argsort(-widths)
    taken = np.diff(np.minimum(np.cumsum(lengths[order]), _MAIN_LENGTH), prepend=0)
    return float(np.average(widths[order], weights=taken))


def _rescaled(mask: Mask, scale: float) -> Mask:
    size = [max(1, round(side * scale)) for side in mask.shape[::-1]]
    grey: Pixels = mask * np.uint8(255)
    if (step := int(1 / scale)) > 1:
        grey = cv2.blur(grey, (step | 1, step | 1))
    return cv2.resize(grey, size) > 127


def _fractal_dimension(mask: Mask) -> float:
    """The slope of log(boxes that hold a vessel) against log(1 / box side)."""
    occupied = np.pad(mask, [(0, -side % BOX_SIDES[-1]) for side in mask.shape])
    counts = {1: np.count_nonzero(occupied)}
    while (side := 2 * max(counts)) <= BOX_SIDES[-1]:
        rows = occupied[::2] | occupied[1::2]
        occupied = rows[:, ::2] | rows[:, 1::2]
        counts[side] = np.count_nonzero(occupied)
    return float(-np.polyfit(np.log(BOX_SIDES), np.log([counts[side] for side in BOX_SIDES]), 1)[0])


def _tortuosity(skeleton: Skeleton) -> float | None:
    """Arc over chord, weighted by arc. A path that nearly closes is a loop around a hole, not a vessel."""
    kept = (skeleton.arcs >= _SHORTEST_SEGMENT) & (skeleton.chords > skeleton.arcs / 4)
    arcs, chords = skeleton.arcs[kept], skeleton.chords[kept]
    return float(np.average(arcs / chords, weights=arcs)) if kept.any() else None
