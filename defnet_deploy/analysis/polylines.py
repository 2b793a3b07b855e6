"""Many lines in one array, end to end, so that NumPy can work on all at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import cv2
import numpy as np

from defnet_deploy.arrays import Indices, Points


@dataclass(frozen=True, eq=False)
class Polylines:
    points: Points
    sizes: Indices

    @classmethod
    def of(cls, lines: Sequence[Points]) -> "Polylines":
        return cls(np.concatenate([np.zeros(0, complex), *lines]), np.array([len(line) for line in lines], int))

    @cached_property
    def firsts(self) -> Indices:
        return np.asarray(np.cumsum(self.sizes) - self.sizes)

    @cached_property
    def lasts(self) -> Indices:
        return np.asarray(self.firsts + self.sizes - 1)

    @cached_property
    def owners(self) -> Indices:
        """The line that each point belongs to."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def places(self) -> Indices:
        """For each point, how many come before it in its line."""
        return _counting(self.sizes)

    def split(self) -> list[Points]:
        return [self.points[first:after] for first, after in pairwise([0, *np.cumsum(self.sizes).tolist()])]

    def resampled(self, step: float) -> "Polylines":
        """The same lines, each with evenly spaced points that lie about `step` apart."""
        travelled = np.cumsum(np.abs(np.diff(self.points, prepend=0)))
        starts, lengths = travelled[self.firsts], travelled[self.lasts] - travelled[self.firsts]
        sizes = np.rint(lengths / step).astype(int).clip(min=1) + 1
        wanted = np.repeat(starts, sizes) + _counting(sizes) * np.repeat(lengths / (sizes - 1), sizes)
        return Polylines(np.interp(wanted, travelled, self.points), sizes)

    def smoothed(self, sigma: float, margin: int = 0) -> list[Points]:
        """The points after a Gaussian of `sigma` points, for each shift from -`margin` to `margin` along the lines.

        Beyond each end a line is reflected through it, so the ends stay in place.
        """
        radius = int(3 * sigma) + 1
        kernel, reach = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2), radius + margin
        shifts = reach * (2 * np.arange(len(self.sizes)) + 1)
        own = np.arange(len(self.points)) + np.repeat(shifts, self.sizes)
        extended = np.empty(len(self.points) + 2 * reach * len(self.sizes), complex)
        extended[own] = self.points
        beyond = np.arange(1, reach + 1)
        within = np.minimum(beyond, self.sizes[:, None] - 1)
        for ends, outwards in ((self.firsts[:, None], -1), (self.lasts[:, None], 1)):
            mirrored = 2 * self.points[ends] - self.points[ends - outwards * within]
            extended[ends + shifts[:, None] + outwards * beyond] = mirrored
        pairs = extended.view(float).reshape(1, -1, 2)
        smooth = cv2.sepFilter2D(pairs, -1, kernel / kernel.sum(), np.ones(1)).view(complex).ravel()
        return [smooth.take(own + shift) for shift in range(-margin, margin + 1)]


def _counting(sizes: Indices) -> Indices:
    """0, 1, 2 and so on, afresh for each size."""
    return np.asarray(np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes))
