"""A decoded photo, and the rules that bring any pixel layout to 8-bit RGB."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from defnet_deploy.arrays import Pixels, Shape
from defnet_deploy.errors import Cause, PhotoError

MAX_PIXELS = 80_000_000


@dataclass(frozen=True)
class Photo:
    rgb: Pixels
    """As displayed, but `reduction` times smaller than the file."""
    reduction: int = 1
    pixel_size_um: float | None = None
    decode_in_full: Callable[[], Pixels] | None = None
    """For a reduced photo."""

    def full_size(self) -> Pixels:
        return self.decode_in_full() if self.decode_in_full else self.rgb

    @property
    def shape(self) -> Shape:
        """The file's own height and width, as displayed."""
        return self.rgb.shape[0] * self.reduction, self.rgb.shape[1] * self.reduction


def check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise too_large()


def too_large() -> PhotoError:
    return PhotoError(Cause.TOO_LARGE, f"the limit is {MAX_PIXELS // 1_000_000} megapixels")


def to_rgb(pixels: NDArray[Any]) -> Pixels:
    """Convert grey or RGB, with or without alpha, of any depth."""
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4 or pixels.size == 0 or pixels.dtype.kind not in "buif":
        raise PhotoError(Cause.UNSUPPORTED, f"expected height x width x RGB, not {pixels.dtype} {pixels.shape}")
    if pixels.shape[2] in (2, 4):
        pixels, opaque = pixels[..., :-1], pixels[..., -1:] > 0
        # Some writers leave an unused alpha channel at zero.
        if opaque.any():
            pixels = pixels * opaque
    pixels = np.ascontiguousarray(pixels if pixels.dtype == np.uint8 else _to_eight_bits(pixels))
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.shape[2] == 1 else pixels


def _to_eight_bits(pixels: NDArray[Any]) -> Pixels:
    """Scale by the depth really used: cameras store 10 to 14 bits in 16-bit files."""
    values = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0).clip(min=0)
    # A burnt-in caption or a hot pixel may use all 16 bits of such a file, so pure white is no evidence.
    peak = float(values.max(initial=0, where=values != 2**16 - 1))
    white = next((2**bits - 1 for bits in (1, 8, 10, 12, 14, 16) if peak < 2**bits), peak)
    return cv2.convertScaleAbs(values, alpha=255 / white).reshape(pixels.shape)


def upright(pixels: Pixels, orientation: int) -> Pixels:
    """Apply an EXIF orientation."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)
