"""The field of view: a circle, cut by the frame or by straight borders."""

import math
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import cv2
import numpy as np

from defnet_deploy.arrays import Mask, Pixels, Points, Shape
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.imaging.outline.borders import BLACK_AND_WHITE, Box, find_window, without_borders
from defnet_deploy.imaging.outline.non_fundus import (
    is_all_there_is,
    refuse_drawing,
    refuse_several_retinas,
    refuse_stereo_pair,
)
from defnet_deploy.imaging.outline.oval import estimate_squeeze
from defnet_deploy.imaging.outline.rim import Circle, Rim, corner_colour, find_rim, lit_pixels, thumbnail

MIN_DIAMETER = 64
_EDGE_BLUR = 1.5
"""Pixels past the rim's steepest point that are still lit. They belong to the retina, as in the sets' own masks."""
# Looking for straight borders on lines off the centre finds the rim itself, up to this share of the radius further in.
_SAGITTA = 0.012
_MOST_ELONGATED = 12
_SAMPLES = (48, 48)
_SURELY_ROUND = 0.8
_FAITHFUL = 0.96  # of a window, where an outline agrees with what is lit; an oval agrees less
_SAME_OUTLINE = 0.02  # of the diameter

Place = TypeVar("Place", complex, Points)


@dataclass(frozen=True)
class Retina:
    """The part of `circle` that lies inside `box`."""

    circle: Circle
    box: Box
    has_rim: bool
    """False for a crop with no border, whose circle is assumed to pass through its corners."""
    squeeze: tuple[float, float] = (1.0, 1.0)
    """For an oval, its width and height over `diameter`."""

    @property
    def round_shape(self) -> tuple[float, float]:
        """The box's height and width, once an oval is stretched back to a circle."""
        return self.box.shape[0] / self.squeeze[1], self.box.shape[1] / self.squeeze[0]

    @property
    def outline(self) -> Literal["circle", "oval", "borderless"]:
        return "borderless" if not self.has_rim else "circle" if self.squeeze == (1, 1) else "oval"

    @property
    def diameter(self) -> float:
        return 2 * self.circle.radius

    def scale_at(self, diameter: int | None) -> float:
        """Drawn pixels per photo pixel, with the retina at that diameter, or else at its own."""
        return diameter / max(self.diameter, *self.round_shape) if diameter else 1

    def shape_at(self, diameter: int | None) -> Shape:
        """The box's height and width, with the retina round and at that diameter."""
        height, width = (max(1, round(side * self.scale_at(diameter))) for side in self.round_shape)
        return height, width

    def from_photo(self, point: Place, shape: Shape) -> Place:
        """Where x + iy lies once the box is drawn at `shape`. Points count from the first pixel's outer corner."""
        (height, width), box = shape, self.box
        x, y = (point.real - box.left) * (width / box.shape[1]), (point.imag - box.top) * (height / box.shape[0])
        place: Place = x + 1j * y
        return place

    def to_photo(self, point: Place, shape: Shape) -> Place:
        (height, width), box = shape, self.box
        x, y = point.real * (box.shape[1] / width) + box.left, point.imag * (box.shape[0] / height) + box.top
        place: Place = x + 1j * y
        return place

    def enlarged(self, factor: int) -> "Retina":
        circle = Circle(*(value * factor for value in self.circle))
        return replace(self, circle=circle, box=Box(*(edge * factor for edge in self.box)))

    def without_blur(self) -> "Retina":
        """Up to the rim's steepest point."""
        return replace(self, circle=self.circle._replace(radius=self.circle.radius - _EDGE_BLUR))

    def inside(self, shape: Shape, margin: float = 0) -> Mask:
        """The retina within its box, drawn at `shape`, less `margin` drawn pixels along its outline."""
        scale_y, scale_x = shape[0] / self.box.shape[0], shape[1] / self.box.shape[1]
        across, down = self.squeeze
        radius = self.circle.radius - margin / scale_x / across
        rows = ((np.arange(shape[0]) + 0.5) / scale_y + self.box.top - self.circle.y) / down
        columns = ((np.arange(shape[1]) + 0.5) / scale_x + self.box.left - self.circle.x) / across
        inside: Mask = (columns**2).astype(np.float32) <= (radius**2 - rows[:, None] ** 2).astype(np.float32)
        if edge := int(margin):
            inside[:edge] = inside[-edge:] = inside[:, :edge] = inside[:, -edge:] = False
        return inside


def find_retina(rgb: Pixels) -> Retina:
    height, width = rgb.shape[:2]
    if min(height, width) < max(MIN_DIAMETER // 2, max(height, width) / _MOST_ELONGATED):
        raise PhotoError(Cause.NO_RETINA, f"the picture is {width} x {height} pixels")
    retina = _find_outline(rgb)
    if min(retina.round_shape) < retina.diameter / _MOST_ELONGATED:
        raise PhotoError(Cause.NO_RETINA, "the picture shows only a sliver of a circle")
    samples = cv2.resize(rgb[retina.box.slices], _SAMPLES, interpolation=cv2.INTER_NEAREST)
    refuse_drawing(samples[retina.inside(_SAMPLES, margin=1)])
    if not retina.has_rim:
        _require_tissue(thumbnail(rgb[retina.box.slices]))
    refuse_stereo_pair(rgb[retina.box.slices])
    return retina


def _find_outline(rgb: Pixels) -> Retina:
    height, width = rgb.shape[:2]
    small = thumbnail(rgb)
    rim = find_rim(rgb, small)
    scale = small.shape[0] / height
    agreement = rim.agreement if rim and is_all_there_is(small, rim, scale) else 0
    retina = rim and _within_rim(rgb, rim)
    if agreement < _SURELY_ROUND:
        if rim:
            refuse_several_retinas(small, Circle(*(value * scale for value in rim.circle)))
        refuse_several_retinas(small)
        if framed := _find_framed(rgb, small):
            return retina if retina and _is_same(retina, framed) else framed
        if oval := _find_oval(rgb, small, to_beat=agreement):
            return oval
    return retina or _borderless(without_borders(rgb, Box(0, 0, height, width), BLACK_AND_WHITE))


def _find_framed(rgb: Pixels, small: Pixels) -> Retina | None:
    """Borders may hide most of a rim, and can pass for one. Within them, its last arcs are clear."""
    window = find_window(rgb, small)
    if window.shape == rgb.shape[:2] or min(window.shape) < MIN_DIAMETER:
        return None
    picture = rgb[window.slices]
    framed, background = _borderless(window), corner_colour(small)
    if (rim := find_rim(picture, small := thumbnail(picture))) and rim.agreement >= _SURELY_ROUND:
        circle = Circle(window.left + rim.circle.x, window.top + rim.circle.y, rim.circle.radius)
        framed, background = _within_rim(rgb, rim._replace(circle=circle), window) or framed, rim.background
    lit = lit_pixels(small, background).view(bool)
    return framed if np.mean(replace(framed, box=window).inside(lit.shape[:2]) == lit) > _FAITHFUL else None


def _is_same(first: Retina, second: Retina) -> bool:
    differences = np.subtract((*first.circle, *first.box), (*second.circle, *second.box))
    return bool(np.abs(differences).max() < _SAME_OUTLINE * first.diameter)


def _borderless(box: Box) -> Retina:
    circle = Circle((box.left + box.right) / 2, (box.top + box.bottom) / 2, math.hypot(*box.shape) / 2)
    return Retina(circle, box, has_rim=False)


def _within_rim(rgb: Pixels, rim: Rim, window: Box | None = None) -> Retina | None:
    # As the table prints it, so that other programs can derive the same box. The diameter's odd last digit avoids ties.
    radius = math.floor(10 * (rim.circle.radius + _EDGE_BLUR)) / 10 + 0.05
    x, y, _ = circle = Circle(round(rim.circle.x, 1), round(rim.circle.y, 1), radius)
    whole = Box(*(round(edge) for edge in (y - radius, x - radius, y + radius, x + radius)))
    box = whole.within(Box(0, 0, *rgb.shape[:2]))
    seen = box.within(window or box)
    if min(seen.shape) < MIN_DIAMETER // 2:
        return None
    trimmed = seen if window else without_borders(rgb, box, np.vstack([BLACK_AND_WHITE, rim.background]))
    is_border = np.abs(np.subtract(trimmed, whole)) > _SAGITTA * radius + 2 * _EDGE_BLUR
    return Retina(circle, Box(*np.where(is_border, trimmed, box).tolist()), has_rim=True)


def _find_oval(rgb: Pixels, small: Pixels, to_beat: float) -> Retina | None:
    """It is one if the picture, squeezed the other way too, has a rim that agrees better with a circle."""
    if not (squeeze := estimate_squeeze(small)):
        return None
    scale_y, scale_x = squeeze
    rounded = cv2.resize(rgb, None, fx=scale_x, fy=scale_y)
    small = thumbnail(rounded)
    if not ((rim := find_rim(rounded, small)) and rim.agreement > to_beat):
        return None
    refuse_several_retinas(small)
    if not (found := _within_rim(rounded, rim)):
        return None
    circle = Circle(found.circle.x / scale_x, found.circle.y / scale_y, found.circle.radius / min(squeeze))
    edges = np.rint(np.divide(found.box, (scale_y, scale_x) * 2)).clip(max=rgb.shape[:2] * 2)
    return Retina(circle, Box(*edges.astype(int).tolist()), has_rim=True, squeeze=squeeze)


def _has_tissue_colour(rgb: Pixels) -> Mask:
    """Red to yellow, or else grey or green as red-free photos are."""
    red, green, blue = np.moveaxis(rgb.astype(np.int16), -1, 0)
    is_warm = red >= np.maximum(green * 0.8, blue - 2)
    return np.asarray(is_warm | ((green >= 2 * blue) & (green >= 2 * red)))


def _require_tissue(small: Pixels) -> None:
    """Without a rim, only shading and colour can show that the frame is filled by a retina."""
    smooth = cv2.blur(small, (3, 3))
    low, high = np.percentile(smooth[..., :2].sum(axis=2), (2, 98))
    if high - low < 8:
        raise PhotoError(Cause.NO_RETINA, "the frame is blank")
    is_flat = np.bincount(small[..., 1].ravel()).max() > 0.4 * small[..., 1].size
    if is_flat or _has_tissue_colour(smooth).mean() < 0.8:
        raise PhotoError(
            Cause.NO_RETINA, "it shows neither most of a fundus camera's circle, nor a retina from edge to edge"
        )
