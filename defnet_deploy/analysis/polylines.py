"""Many lines in one array, end to end, so that NumPy can work on all at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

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
        return [self.points[first : last + 1] for first, last in zip(self.firsts, self.lasts, strict=True)]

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
        longer = self.sizes + 2 * reach
        starts, lasts, places = np.repeat(self.firsts, longer), np.repeat(self.sizes - 1, longer), _counting(longer)
        nearest = (places - reach).clip(0, lasts)
        mirrored = (2 * nearest - places + reach).clip(0, lasts)
        extended = 2 * self.points[starts + nearest] - self.points[starts + mirrored]
        x, y = (np.convolve(each, kernel / kernel.sum(), "same") for each in (extended.real, extended.imag))
        own, smooth = np.flatnonzero(places - reach == nearest), x + 1j * y
        return [smooth[own + shift] for shift in range(-margin, margin + 1)]


def _counting(sizes: Indices) -> Indices:
    """0, 1, 2 and so on, afresh for each size."""
    return np.asarray(np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes))
