"""The retina at the one size at which everything is measured, whatever the camera."""

from functools import cached_property

import cv2
import numpy as np

from defnet_deploy.arrays import Floats, Mask, Pixels, Points
from defnet_deploy.imaging.canvases.frame import Frame, shrink
from defnet_deploy.imaging.outline.retina import Place

DIAMETER = 1024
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

    @cached_property
    def green(self) -> Floats:
        """The logarithm of the photo's green channel, in which a vessel's contrast does not depend on the light."""
        plane = cv2.extractChannel(self.frame.colours, 1)
        while max(plane.shape) > _LARGEST_SAMPLED:
            plane = shrink(plane, (plane.shape[0] // 2, plane.shape[1] // 2))
        return cv2.LUT(plane, np.log(np.arange(256, dtype=np.float32) + 2))

    @property
    def pixel(self) -> float:
        """The size of a pixel of `green`, in the field's."""
        return float(max(self.shape) / max(self.green.shape))


def values_at(plane: Pixels | Mask, points: Points) -> Pixels | Mask:
    """The pixels in which the points lie, or the nearest ones."""
    height, width = plane.shape
    return np.asarray(plane[points.imag.astype(int).clip(0, height - 1), points.real.astype(int).clip(0, width - 1)])
