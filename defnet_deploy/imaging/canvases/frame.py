"""The retina's box at a network's working size, and the ways between it and the photo."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from defnet_deploy.arrays import Floats, Mask, Pixels, Shape
from defnet_deploy.imaging.decoding.photo import Photo
from defnet_deploy.imaging.levels import TOP_LEVEL, to_levels
from defnet_deploy.imaging.outline.borders import Box
from defnet_deploy.imaging.outline.retina import Retina


@dataclass(frozen=True)
class Frame(ABC):
    inside: Mask
    """Where anything may be drawn."""
    retina: Retina
    """The retina, in the photo's own coordinates."""
    photo: Photo

    @property
    @abstractmethod
    def inputs(self) -> Pixels:
        """What the network takes: (channels, H, W)."""

    @property
    def answered(self) -> Mask:
        """Where the network's answer counts."""
        return self.inside

    @property
    def shape(self) -> Shape:
        return self.inside.shape[0], self.inside.shape[1]

    @property
    def scale(self) -> float:
        """Working pixels per photo pixel."""
        return max(self.shape) / max(self.retina.round_shape)

    @property
    def colours(self) -> Pixels:
        """The retina's box as it was decoded."""
        return self.photo.rgb[Box(*(edge // self.photo.reduction for edge in self.retina.box)).slices]

    @cached_property
    def depths(self) -> Floats:
        """How far each pixel lies inside the retina."""
        return cv2.distanceTransform(np.pad(self.inside, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]

    def from_photo(self, values: Pixels) -> Pixels:
        """Bring a label of the photo's size to the working size; edges become fractions."""
        return resize(values[self.retina.box.slices], self.shape, cv2.INTER_LINEAR)

    def to_photo(self, values: Floats, interpolation: int = cv2.INTER_LINEAR) -> Floats:
        """Bring values that span the retina's box to the photo's size, with zeros around."""
        frame, box = np.empty(self.photo.shape, values.dtype), self.retina.box
        frame[: box.top] = frame[box.bottom :] = frame[:, : box.left] = frame[:, box.right :] = 0
        cv2.resize(values, box.shape[::-1], dst=frame[box.slices], interpolation=interpolation)
        return frame

    def to_mask(self, answer: Pixels | Floats, threshold: float) -> Mask:
        """Where levels, or probabilities, exceed the threshold at the photo's size. It is exact to 2/255."""
        levels = self.to_photo(answer if answer.dtype == np.uint8 else to_levels(answer))
        cv2.threshold(levels, int(TOP_LEVEL * threshold), 1, cv2.THRESH_BINARY, dst=levels)
        return levels.view(bool)

    def fov(self) -> Mask:
        """The retina at the photo's size."""
        frame, box = np.zeros(self.photo.shape, bool), self.retina.box
        frame[box.slices] = self.retina.inside(box.shape)
        return frame


def resize(pixels: Pixels, shape: Shape, enlarging: int = cv2.INTER_CUBIC) -> Pixels:
    scale = shape[1] / pixels.shape[1]
    # Just below 1, averaging areas gives nearly the bilinear result and takes five times as long.
    interpolation = enlarging if scale >= 1 else cv2.INTER_LINEAR if scale > 0.9 else cv2.INTER_AREA
    return cv2.resize(pixels, shape[::-1], interpolation=interpolation)


def shrink(pixels: Pixels, shape: Shape) -> Pixels:
    """Rougher than `resize`, and several times as fast: OpenCV averages areas quickly only when it halves."""
    if pixels.shape[1] > 1.6 * shape[1]:
        return cv2.resize(shrink(pixels, (2 * shape[0], 2 * shape[1])), shape[::-1], interpolation=cv2.INTER_AREA)
    return cv2.resize(pixels, shape[::-1])
