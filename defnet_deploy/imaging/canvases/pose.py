"""One way up for the anatomy networks, so that left and right eyes, and mirrored or turned files, are treated alike."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from defnet_deploy.arrays import Pixels


class Pose(NamedTuple):
    """The mirrorings that bring the vessels' centre of mass to the right of the middle, and a little below it."""

    down: int
    across: int
    is_transposed: bool

    @classmethod
    def of(cls, vessels: Pixels) -> "Pose":
        moments, (height, width) = cv2.moments(vessels), vessels.shape
        x, y = (moments[name] - moments["m00"] * (side - 1) / 2 for name, side in (("m10", width), ("m01", height)))
        return cls(-1 if y < 0 else 1, -1 if x < 0 else 1, abs(y) > abs(x))

    @property
    def upside_down(self) -> "Pose":
        return self._replace(down=-self.down, across=-self.across)

    def apply(self, planes: Iterable[Pixels]) -> Pixels:
        return np.stack([self._transposed(self._mirrored(plane)) for plane in planes])

    def undo(self, planes: Pixels) -> Pixels:
        return np.stack([self._mirrored(self._transposed(plane)) for plane in planes])

    def _mirrored(self, plane: Pixels) -> Pixels:
        return (cv2.flip(plane, 1) if self.across < 0 else plane)[:: self.down]

    def _transposed(self, plane: Pixels) -> Pixels:
        return cv2.transpose(plane) if self.is_transposed else plane
