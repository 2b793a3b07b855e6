"""What a vessel network sees: the retina cut out, scaled to the working diameter and enhanced."""

from dataclasses import dataclass
from pathlib import Path

from defnet_deploy.arrays import Pixels
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.imaging.canvases.enhancement import enhance, single_channel
from defnet_deploy.imaging.canvases.frame import Frame, resize
from defnet_deploy.imaging.decoding.photo import Photo
from defnet_deploy.imaging.decoding.reading import read_photo
from defnet_deploy.imaging.decoding.sources import Held, Source, take
from defnet_deploy.imaging.outline.retina import MIN_DIAMETER, Retina, find_retina
from defnet_deploy.settings import Preprocessing

# The network never sees the rim itself, which would look like a vessel.
_RIM_SHARE = 0.005
# Enlarging a JPEG's reduced picture this little costs less accuracy than decoding it twice as large costs time.
_MIN_DECODED_SHARE = 0.9


@dataclass(frozen=True)
class Canvas(Frame):
    pixels: Pixels
    """Enhanced."""
    plane: Pixels
    """The same before enhancement."""

    @property
    def inputs(self) -> Pixels:
        return self.pixels[None]


def prepare(source: Source | Held, settings: Preprocessing) -> Canvas:
    """Raises `PhotoError` if the source cannot be read or shows no retina."""
    diameter = None if settings.diameter == "native" else settings.diameter
    held = take(source)
    photo, found = (held, find_retina(held.rgb)) if isinstance(held, Photo) else _read_sharp_enough(held, diameter)
    retina = found.enlarged(photo.reduction)
    if retina.diameter < MIN_DIAMETER:
        raise PhotoError(Cause.NO_RETINA, f"the only circle found is {retina.diameter:.0f} pixels across")

    shape, scale = found.shape_at(diameter), found.scale_at(diameter)
    plane = resize(single_channel(photo.rgb[found.box.slices], settings), shape)
    seen = found.without_blur().inside(shape, margin=_RIM_SHARE * found.diameter * scale)
    # This margin, a pixel's diagonal, keeps interpolated values inside the retina at the photo's size too.
    return Canvas(found.inside(shape, margin=1.5), retina, photo, enhance(plane, seen, settings), plane)


def _read_sharp_enough(file: Path | bytes, diameter: int | None) -> tuple[Photo, Retina]:
    """Decode small, hoping that the retina fills the frame, and again if it does not."""
    photo = read_photo(file, min_side=diameter)
    retina = find_retina(photo.rgb)
    if diameter and photo.reduction > 1 and retina.diameter < _MIN_DECODED_SHARE * diameter:
        photo = read_photo(file, min_side=round(max(photo.rgb.shape) * diameter / retina.diameter) + 1)
        retina = find_retina(photo.rgb)
    return photo, retina
