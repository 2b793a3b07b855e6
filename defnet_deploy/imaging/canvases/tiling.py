"""Cuts a canvas into overlapping tiles and blends the predictions. It knows nothing of the network."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, product

import numpy as np

from defnet_deploy.arrays import Floats, Pixels, Shape
from defnet_deploy.errors import DefnetError
from defnet_deploy.settings import MAX_TILE, MIN_TILE, SIDE_STEP

MARGIN = 16
"""Black around every canvas. Squeezed against a tile's edge, the thin black rim would look like a vessel."""
DEFAULT_TILE = 1024
_MAX_OVERLAP = 192
_PIXELS_PER_CALL = 2**22


@dataclass(frozen=True)
class Axis:
    """The tiles along one side of a canvas."""

    side: int
    starts: tuple[int, ...]
    weights: Floats
    """One row per tile. At each position, the weights of the tiles that cover it sum to 1."""


@dataclass(frozen=True)
class Grid:
    rows: Axis
    columns: Axis

    def __len__(self) -> int:
        return len(self.rows.starts) * len(self.columns.starts)

    @property
    def tile_shape(self) -> Shape:
        return self.rows.side, self.columns.side


@dataclass(frozen=True)
class Tiling:
    tile: int
    stride: int

    @classmethod
    def of(cls, tile: int | None = None, stride: int | None = None) -> "Tiling":
        tile = DEFAULT_TILE if tile is None else tile
        if tile % SIDE_STEP or not MIN_TILE <= tile <= MAX_TILE:
            raise DefnetError(
                f"the tile side must be a multiple of {SIDE_STEP} from {MIN_TILE} to {MAX_TILE}, not {tile}"
            )
        stride = tile - min(tile // 2, _MAX_OVERLAP) if stride is None else stride
        if not 0 < stride <= tile:
            raise DefnetError(f"the stride must be from 1 to the tile side, {tile}, not {stride}")
        return cls(tile, stride)

    def grid(self, whole: Pixels) -> Grid:
        """The tiles that cover a padded canvas (channels, H, W)."""
        return Grid(*(_axis(length, self.tile, self.stride) for length in whole.shape[1:]))


def padded(length: int) -> int:
    return -(-(length + 2 * MARGIN) // SIDE_STEP) * SIDE_STEP


def pad(pixels: Pixels) -> Pixels:
    """Puts `pixels` (channels, H, W) within the margin, on a canvas whose sides the network can take."""
    whole = np.zeros((len(pixels), *map(padded, pixels.shape[1:])), pixels.dtype)
    whole[unpadded(pixels)] = pixels
    return whole


def unpadded(pixels: Pixels) -> tuple[slice, ...]:
    """Where `pixels` (channels, H, W) lie after padding."""
    return slice(None), *(slice(MARGIN, MARGIN + side) for side in pixels.shape[1:])


@lru_cache(maxsize=64)
def _axis(length: int, tile: int, stride: int) -> Axis:
    side = min(tile, length)
    starts = (*range(0, length - side, stride), length - side)
    # A Gaussian trusts a tile's centre, where the network saw most context.
    bell = np.exp(-0.5 * np.linspace(-4, 4, side) ** 2)
    total = np.zeros(length)
    for start in starts:
        total[start : start + side] += bell
    weights = np.array([bell / total[start : start + side] for start in starts], np.float32)
    return Axis(side, starts, weights)


def stitch(whole: Pixels, grid: Grid, predict: Callable[[Pixels], Floats]) -> Floats:
    """Run `predict`, which maps tiles (N, inputs, h, w) to (N, outputs, h, w), over `whole` (inputs, H, W)."""
    height, width = grid.tile_shape
    if len(grid) == 1:
        return predict(whole[None]).squeeze(axis=0)

    result = np.zeros(0, np.float32)
    rows, columns = (zip(axis.starts, axis.weights, strict=True) for axis in (grid.rows, grid.columns))
    places = (
        (np.s_[:, top : top + height, left : left + width], down, across)
        for (top, down), (left, across) in product(rows, columns)
    )
    while chunk := list(islice(places, max(1, _PIXELS_PER_CALL // (height * width)))):
        predictions = predict(np.stack([whole[window] for window, _, _ in chunk]))
        if not result.size:
            result = np.zeros((predictions.shape[1], *whole.shape[1:]), np.float32)
        for (window, down, across), prediction in zip(chunk, predictions, strict=True):
            result[window] += prediction * down[:, None] * across
    return result
