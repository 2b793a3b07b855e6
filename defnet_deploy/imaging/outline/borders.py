"""Straight borders around a picture, as left by a film gate, a slide's frame, letterboxing or a broken transfer."""

from typing import NamedTuple

import cv2
import numpy as np

from defnet_deploy.arrays import Floats, Pixels, Shape
from defnet_deploy.imaging.outline.rim import corner_colour, lit_pixels, median

BLACK_AND_WHITE = np.array([[0.0] * 3, [255.0] * 3])
_CAPTION = 0.2  # of the largest lit area; a smaller one is no part of the picture
_LEAD_IN = 6  # thumbnail pixels of background, from which a border is approached
_SLACK = 3  # thumbnail pixels, over which a border may glow or slant


class Box(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> Shape:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def within(self, other: "Box") -> "Box":
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))


def find_window(rgb: Pixels, small: Pixels) -> Box:
    """The window is what the borders leave of the frame, however little. `small` is the thumbnail of `rgb`."""
    frame, background = Box(0, 0, *rgb.shape[:2]), corner_colour(small)
    pieces = cv2.connectedComponentsWithStats(lit_pixels(small, background))[2][1:]
    if not len(pieces):
        return frame
    left, top, width, height, _ = pieces[pieces[:, -1] >= _CAPTION * pieces[:, -1].max()].T
    scale = len(rgb) / len(small)
    lit = scale * np.array([top.min(), left.min(), (top + height).max(), (left + width).max()])
    around = Box(*(lit + scale * _LEAD_IN * np.array([-1, -1, 1, 1])).astype(int).tolist()).within(frame)
    trimmed = without_borders(rgb, around, np.vstack([BLACK_AND_WHITE, background]))
    # A side that ends in no sharp step lies in shadow, and a step that leaves anything lit outside is the rim's.
    is_border = np.not_equal(trimmed, around) & (np.abs(lit - trimmed) < _SLACK * scale)
    return Box(*np.where(is_border, trimmed, frame).tolist())


def without_borders(rgb: Pixels, box: Box, backgrounds: Floats) -> Box:
    """The box loses the straight bands of background along its sides."""
    crop = rgb[box.slices]
    height, width = box.shape
    across = np.linspace(0.35, 0.65, 9)
    columns, rows = crop[:, (across * width).astype(int)], crop[(across * height).astype(int)]
    down, along = (median(lines.astype(np.float32, order="F")) for lines in (columns.swapaxes(0, 1), rows))
    top, left, bottom, right = (_border(line, backgrounds) for line in (down, along, down[::-1], along[::-1]))
    return Box(box.top + top, box.left + left, box.bottom - bottom, box.right - right)


def _border(line: Floats, backgrounds: Floats) -> int:
    """How many colours at the start of a line are background that ends in a sharp step. Shadows end gradually."""
    reach = max(2, len(line) // 150)
    line = line[: int(len(line) * 0.45)]
    planes = np.ascontiguousarray(line.T)  # NumPy reduces a short last axis slowly.
    steps = np.abs(planes[:, 2 * reach :] - planes[:, : -2 * reach]).max(axis=0)
    strangeness = np.abs(planes - backgrounds[..., None]).max(axis=1).min(axis=0)
    is_border = steps > 8 + 1.5 * np.maximum.accumulate(strangeness)[: len(steps)]
    if not is_border.any():
        return 0
    start = len(steps) - 1 - int(is_border[::-1].argmax())
    first = max(0, start - reach)
    return first + 1 + int(np.abs(np.diff(line[first : start + 2 * reach + 1], axis=0)).sum(axis=1).argmax())
