"""Four measurements of a vessel mask. Shapes are measured with the retina at one size, whatever the camera."""

from functools import cached_property

import cv2
import msgspec
import numpy as np

from defnet_deploy.analysis.skeleton import Skeleton, trace
from defnet_deploy.arrays import Floats, Mask, Pixels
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


class Tree:
    """A vessel mask of the photo's size. An oval is stretched back, so widths are in pixels along its longer axis."""

    def __init__(self, mask: Mask, retina: Retina) -> None:
        self.mask, self.retina = mask, retina
        self._scale = DIAMETER / retina.diameter

    def measure(self) -> Measurements:
        density, standard, skeleton = self._traced
        width = _main_width(skeleton, standard)
        tortuosity = _tortuosity(skeleton.arcs, skeleton.chords)
        return Measurements(density, _fractal_dimension(standard), tortuosity, width and width / self._scale)

    def measure_part(self, part: Mask) -> Measurements:
        """Of a class of its vessels, without a width. A segment belongs to it if most of its centre line does."""
        (density, standard), (*_, skeleton) = self._standardised(part), self._traced
        own = skeleton.sums(standard) > skeleton.sizes / 2
        return Measurements(
            density, _fractal_dimension(standard), _tortuosity(skeleton.arcs[own], skeleton.chords[own]), None
        )

    @cached_property
    def _traced(self) -> tuple[float, Mask, Skeleton]:
        density, standard = self._standardised(self.mask)
        return density, standard, trace(standard)

    @cached_property
    def _fov(self) -> Mask:
        height, width = map(round, self.retina.round_shape)
        return self.retina.inside((height, width))

    def _standardised(self, mask: Mask) -> tuple[float, Mask]:
        """Its density, and itself at the standard diameter."""
        mask = mask[self.retina.box.slices]
        if self.retina.outline == "oval":
            mask = cv2.resize(mask * np.uint8(255), self._fov.shape[::-1]) > 127
        mask = mask & self._fov
        return float(np.count_nonzero(mask) / np.count_nonzero(self._fov)), _rescaled(mask, self._scale)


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


def _fractal_dimension(mask: Mask) -> float | None:
    """The slope of log(boxes that hold a vessel) against log(1 / box side)."""
    if not mask.any():
        return None
    occupied = np.pad(mask, [(0, -side % BOX_SIDES[-1]) for side in mask.shape])
    counts = {1: np.count_nonzero(occupied)}
    while (side := 2 * max(counts)) <= BOX_SIDES[-1]:
        rows = occupied[::2] | occupied[1::2]
        occupied = rows[:, ::2] | rows[:, 1::2]
        counts[side] = np.count_nonzero(occupied)
    return float(-np.polyfit(np.log(BOX_SIDES), np.log([counts[side] for side in BOX_SIDES]), 1)[0])


def _tortuosity(arcs: Floats, chords: Floats) -> float | None:
    """Arc over chord, weighted by arc. A path that nearly closes is a loop around a hole, not a vessel."""
    kept = (arcs >= _SHORTEST_SEGMENT) & (chords > arcs / 4)
    arcs, chords = arcs[kept], chords[kept]
    return float(np.average(arcs / chords, weights=arcs)) if kept.any() else None
