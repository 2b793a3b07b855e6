"""One way up for the anatomy networks, so that left and right eyes, and mirrored or turned files, are treated alike."""

from typing import NamedTuple

import cv2
import numpy as np

from defnet_deploy.arrays import Floats, Pixels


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

    def apply(self, planes: Pixels) -> Pixels:
        return np.ascontiguousarray(self._transposed(planes[..., :: self.down, :: self.across]))

    def undo(self, planes: Floats) -> Floats:
        return np.ascontiguousarray(self._transposed(planes)[..., :: self.down, :: self.across])

    def _transposed(self, planes: Pixels) -> Pixels:
        return planes.swapaxes(-1, -2) if self.is_transposed else planes
