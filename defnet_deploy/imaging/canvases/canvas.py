"""What a vessel network sees: the retina cut out, and scaled to the working diameter."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from defnet_deploy.arrays import Mask, Pixels
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.imaging.canvases.enhancement import network_pixels
from defnet_deploy.imaging.canvases.frame import Frame
from defnet_deploy.imaging.decoding.photo import Photo
from defnet_deploy.imaging.decoding.reading import read_photo
from defnet_deploy.imaging.decoding.sources import Held, Source, take
from defnet_deploy.imaging.outline.retina import MIN_DIAMETER, Retina, find_retina
from defnet_deploy.settings import Preprocessing

# The network never sees the rim itself, which would look like a vessel.
_RIM_SHARE = 0.005
# Enlarging a JPEG's reduced picture this little costs less accuracy than decoding it twice as large costs time.
_MIN_DECODED_SHARE = 0.9
_FLAT_STEP, _FLAT_SQUARE = 4, np.ones((7, 7), np.uint8)


@dataclass(frozen=True)
class Canvas(Frame):
    pixels: Pixels
    """One enhanced channel, or height x width x RGB. It is black outside the retina."""

    @property
    def inputs(self) -> Pixels:
        return np.moveaxis(np.atleast_3d(self.pixels), 2, 0)

    @cached_property
    def answered(self) -> Mask:
        """A network that makes its own contrasts finds none in an area of one flat colour, and may draw blots there."""
        if self.pixels.ndim == 2:
            return self.inside
        samples = np.ascontiguousarray(self.pixels[::_FLAT_STEP, ::_FLAT_STEP, 1])
        is_flat = cv2.morphologyEx(samples, cv2.MORPH_GRADIENT, _FLAT_SQUARE) == 0
        is_flat &= self.inside[::_FLAT_STEP, ::_FLAT_STEP]
        if not is_flat.any():
            return self.inside
        areas: Pixels = cv2.dilate(is_flat.view(np.uint8), _FLAT_SQUARE)
        # No square fits into what is left beside the black rim.
        areas |= cv2.min(*(cv2.dilate(each, _FLAT_SQUARE) for each in (areas, (samples == 0).view(np.uint8))))
        is_cleared: Mask = cv2.resize(areas, self.shape[::-1], interpolation=cv2.INTER_NEAREST).view(bool)
        return np.asarray(self.inside & ~is_cleared)


def prepare(source: Source | Held, settings: Preprocessing) -> Canvas:
    """Raises `PhotoError` if the source cannot be read or shows no retina."""
    held, diameter = take(source), settings.scaled_to
    photo, found = (held, find_retina(held.rgb)) if isinstance(held, Photo) else _read_sharp_enough(held, diameter)
    return canvas_of(photo, found, settings)


def canvas_of(photo: Photo, found: Retina, settings: Preprocessing) -> Canvas:
    """`found` is the retina in the photo as it was decoded."""
    retina = found.enlarged(photo.reduction)
    if retina.diameter < MIN_DIAMETER:
        raise PhotoError(Cause.NO_RETINA, f"the only circle found is {retina.diameter:.0f} pixels across")

    shape, scale = found.shape_at(settings.scaled_to), found.scale_at(settings.scaled_to)
    seen = found.without_blur().inside(shape, margin=_RIM_SHARE * found.diameter * scale)
    pixels = network_pixels(photo.rgb[found.box.slices], seen, settings)
    # This margin, a pixel's diagonal, keeps interpolated values inside the retina at the photo's size too.
    return Canvas(found.inside(shape, margin=1.5), retina, photo, pixels)


def _read_sharp_enough(file: Path | bytes, diameter: int | None) -> tuple[Photo, Retina]:
    """Decode small, hoping that the retina fills the frame, and again if it does not."""
    photo = read_photo(file, min_side=diameter)
    retina = find_retina(photo.rgb)
    if diameter and photo.reduction > 1 and retina.diameter < _MIN_DECODED_SHARE * diameter:
        first, photo = photo, read_photo(file, min_side=round(max(photo.rgb.shape) * diameter / retina.diameter) + 1)
        photo = replace(photo, decode_for_digest=first.decode_for_digest or (lambda: first.rgb))
        retina = find_retina(photo.rgb)
    return photo, retina
