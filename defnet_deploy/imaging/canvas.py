"""The retina cut out, scaled to the working diameter and enhanced; and the way back to the photo."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np

from defnet_deploy.arrays import Floats, Mask, Pixels, Shape
from defnet_deploy.errors import Cause, DefnetError, PhotoError
from defnet_deploy.imaging.enhancement import enhance, single_channel
from defnet_deploy.imaging.limits import admit
from defnet_deploy.imaging.photo import Photo, to_rgb
from defnet_deploy.imaging.reading import read_photo
from defnet_deploy.imaging.retina import MIN_DIAMETER, Box, Retina, find_retina
from defnet_deploy.model.description import ENHANCED
from defnet_deploy.settings import Preprocessing

Source: TypeAlias = str | PathLike[str] | bytes | Pixels

# The network never sees the rim itself, which would look like a vessel.
_RIM_SHARE = 0.005
# Enlarging a JPEG's reduced picture this little costs less accuracy than decoding it twice as large costs time.
_MIN_DECODED_SHARE = 0.9


@dataclass(frozen=True)
class Canvas:
    pixels: Pixels
    """The network's input: the retina's box, enhanced."""
    plane: Pixels
    """The same before enhancement."""
    inside: Mask
    """Where vessels may be drawn."""
    retina: Retina
    """In the photo's own coordinates."""
    photo: Photo

    @property
    def shape(self) -> Shape:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def scale(self) -> float:
        """Canvas pixels per photo pixel."""
        return max(self.shape) / max(self.retina.round_shape)

    @property
    def colours(self) -> Pixels:
        """The retina's box as it was decoded."""
        return self.photo.rgb[Box(*(edge // self.photo.reduction for edge in self.retina.box)).slices]

    def channels(self, names: Sequence[str]) -> Pixels:
        """A network's input: (channels, H, W)."""
        require_channels(names)
        return np.stack([_CHANNELS[name](self) for name in names])

    def from_photo(self, values: Pixels) -> Pixels:
        """Bring a label of the photo's size onto the canvas; edges become fractions."""
        return resize(values[self.retina.box.slices], self.shape, cv2.INTER_LINEAR)

    def to_photo(self, values: Floats) -> Floats:
        """Bring canvas values to the photo's size, with zeros around the retina's box."""
        frame, box = np.empty(self.photo.shape, values.dtype), self.retina.box
        frame[: box.top] = frame[box.bottom :] = frame[:, : box.left] = frame[:, box.right :] = 0
        cv2.resize(values, box.shape[::-1], dst=frame[box.slices])
        return frame

    def to_mask(self, probability: Floats, threshold: float) -> Mask:
        """At the photo's size. Enlarging 8-bit levels takes half the time of floats, and is exact to 2/255."""
        levels = self.to_photo(cv2.convertScaleAbs(probability, alpha=255))
        cv2.threshold(levels, int(255 * threshold), 1, cv2.THRESH_BINARY, dst=levels)
        return levels.view(bool)

    def fov(self) -> Mask:
        """The retina at the photo's size."""
        frame, box = np.zeros(self.photo.shape, bool), self.retina.box
        frame[box.slices] = self.retina.inside(box.shape)
        return frame


_CHANNELS: dict[str, Callable[[Canvas], Pixels]] = {ENHANCED: lambda canvas: canvas.pixels}


def require_channels(names: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in _CHANNELS]:
        raise DefnetError(f"the model takes an input that this release cannot make, {unknown[0]}; upgrade defnet")


def resize(pixels: Pixels, shape: Shape, enlarging: int = cv2.INTER_CUBIC) -> Pixels:
    scale = shape[1] / pixels.shape[1]
    # Just below 1, averaging areas gives nearly the bilinear result and takes five times as long.
    interpolation = enlarging if scale >= 1 else cv2.INTER_LINEAR if scale > 0.9 else cv2.INTER_AREA
    return cv2.resize(pixels, shape[::-1], interpolation=interpolation)


def prepare(source: Source, settings: Preprocessing) -> Canvas:
    """Raises `PhotoError` if the source cannot be read or shows no retina."""
    diameter = None if settings.diameter == "native" else settings.diameter
    if isinstance(source, np.ndarray):
        photo = Photo(to_rgb(source))
        admit(*photo.shape)
        if np.may_share_memory(photo.rgb, source):  # Results are made on use, when the caller may have reused it.
            photo = Photo(photo.rgb.copy())
        found = find_retina(photo.rgb)
    else:
        photo, found = _read_sharp_enough(
            bytes(source) if isinstance(source, bytes | bytearray | memoryview) else Path(source), diameter
        )
    retina = found.enlarged(photo.reduction)
    if retina.diameter < MIN_DIAMETER:
        raise PhotoError(Cause.NO_RETINA, f"the only circle found is {retina.diameter:.0f} pixels across")

    scale = diameter / max(found.diameter, *found.round_shape) if diameter else 1
    height, width = (max(1, round(side * scale)) for side in found.round_shape)
    plane = resize(single_channel(photo.rgb[found.box.slices], settings), (height, width))
    seen = found.without_blur().inside((height, width), margin=_RIM_SHARE * found.diameter * scale)
    # This margin, a pixel's diagonal, keeps interpolated values inside the retina at the photo's size too.
    return Canvas(enhance(plane, seen, settings), plane, found.inside((height, width), margin=1.5), retina, photo)


def _read_sharp_enough(file: Path | bytes, diameter: int | None) -> tuple[Photo, Retina]:
    """Decode small, hoping that the retina fills the frame, and again if it does not."""
    photo = read_photo(file, min_side=diameter)
    retina = find_retina(photo.rgb)
    if diameter and photo.reduction > 1 and retina.diameter < _MIN_DECODED_SHARE * diameter:
        photo = read_photo(file, min_side=round(max(photo.rgb.shape) * diameter / retina.diameter) + 1)
        retina = find_retina(photo.rgb)
    return photo, retina
