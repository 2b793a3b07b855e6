"""The retina at the one size at which everything is measured, whatever the camera."""

from functools import cached_property

import cv2
import numpy as np

from defnet_deploy.arrays import Floats, Mask, Pixels, Points
from defnet_deploy.imaging.canvases.frame import Frame, shrink
from defnet_deploy.imaging.outline.retina import Place

DIAMETER = 1024
BOX = 4
"""The side of the squares that serve where single pixels would be slow, and add nothing."""
BLACK = 2
"""Added to a level, so that contrast stays finite in the dark."""
_LARGEST_SAMPLED = 2100  # pixels across; beyond that, single pixels add only noise to a profile


class Field:
    """An oval is stretched back to a circle, so lengths in the photo are in pixels along its longer axis."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self.retina = frame, frame.retina
        self.shape = self.retina.shape_at(DIAMETER)
        self.scale = self.retina.scale_at(DIAMETER)
        """The field's pixels per pixel of the photo."""
        self.centre = self.from_photo(complex(*self.retina.circle[:2]))

    @cached_property
    def inside(self) -> Mask:
        return self.retina.inside(self.shape)

    @cached_property
    def boxes(self) -> Mask:
        """Which squares of `BOX` pixels hold some of the retina."""
        return merged(merged(self.inside))

    def coverage(self, mask: Mask) -> Pixels:
        """How much of each pixel a mask of the photo's size covers, from 0 to 255."""
        height, width = self.shape
        boxed: Pixels = mask[self.retina.box.slices].view(np.uint8)
        if len(boxed) > 2 * height:  # Four samples to a pixel will do.
            boxed = cv2.resize(boxed, (2 * width, 2 * height), interpolation=cv2.INTER_NEAREST_EXACT)
        levels = shrink(boxed * np.uint8(255), self.shape)
        return cv2.copyTo(levels, self.inside.view(np.uint8))

    def from_photo(self, point: Place) -> Place:
        return self.retina.from_photo(point, self.shape)

    def to_photo(self, point: Place) -> Place:
        return self.retina.to_photo(point, self.shape)

    def shows(self, points: Points, margin: float = 0) -> Mask:
        """Whether each point lies at least `margin` inside the retina."""
        height, width = self.shape
        in_circle = np.abs(points - self.centre) < self.retina.circle.radius * self.scale - margin
        in_box = (np.abs(points.real - width / 2) < width / 2 - margin) & (
            np.abs(points.imag - height / 2) < height / 2 - margin
        )
        return np.asarray(in_circle & in_box)

    def sample(self, plane: Pixels | Floats, points: Points, interpolation: int = cv2.INTER_LINEAR) -> Floats:
        """The values of a plane that spans the field, at any size, at rows of points."""
        x, y = (
            (place * np.float32(own / side) - np.float32(0.5)).astype(np.float32, copy=False)
            for place, own, side in zip((points.real, points.imag), plane.shape[::-1], self.shape[::-1], strict=True)
        )
        return cv2.remap(plane, x, y, interpolation, borderMode=cv2.BORDER_REPLICATE)

    def sample_across(
        self, plane: Pixels, points: Points, steps: Points, count: int, interpolation: int = cv2.INTER_LINEAR
    ) -> Pixels:
        """Like `sample`, at `count` places to each side of rows of points, with one step for each row.

        The result's axes are the place, the side, the column and the row.
        """
        offsets, maps = np.outer(np.arange(count) + 0.5, (-1, 1)).ravel().astype(np.float32), []
        for part, own, side in zip((np.real, np.imag), plane.shape[::-1], self.shape[::-1], strict=True):
            middles = (part(points) * (own / side) - 0.5).astype(np.float32)
            shifts = (part(steps) * (own / side)).astype(np.float32)[:, None] * offsets
            maps.append((middles[..., None] + shifts[:, None]).reshape(len(points), -1))
        # Sampled along each line first, the pixels are still in the cache.
        found = cv2.remap(plane, maps[0], maps[1], interpolation, borderMode=cv2.BORDER_REPLICATE)
        return np.moveaxis(cv2.transpose(found).reshape(-1, count, 2, len(points)), 0, 2)

    @cached_property
    def levels(self) -> Pixels:
        """The photo's green channel."""
        plane = cv2.extractChannel(self.frame.colours, 1)
        while max(plane.shape) > _LARGEST_SAMPLED:
            plane = shrink(plane, (plane.shape[0] // 2, plane.shape[1] // 2))
        return plane

    @cached_property
    def green(self) -> Floats:
        """The logarithm of `levels`, in which a vessel's contrast does not depend on the light."""
        return cv2.LUT(self.levels, np.log(np.arange(256, dtype=np.float32) + BLACK))

    @property
    def pixel(self) -> float:
        """The size of a pixel of `levels`, in the field's."""
        return float(max(self.shape) / max(self.levels.shape))


def values_at(plane: Pixels | Mask, points: Points) -> Pixels | Mask:
    """The pixels in which the points lie, or the nearest ones."""
    height, width = plane.shape
    return np.asarray(plane[points.imag.astype(int).clip(0, height - 1), points.real.astype(int).clip(0, width - 1)])


def merged(mask: Mask) -> Mask:
    """At half the size: True where any of four pixels is."""
    if mask.shape[0] % 2 or mask.shape[1] % 2:
        mask = cv2.copyMakeBorder(mask.view(np.uint8), 0, mask.shape[0] % 2, 0, mask.shape[1] % 2, cv2.BORDER_CONSTANT)
    return np.asarray((mask[::2] | mask[1::2]).view(np.uint16) > 0)
