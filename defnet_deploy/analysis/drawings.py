"""What a user gives in place of a model's answer."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from defnet_deploy.analysis.field import Field
from defnet_deploy.analysis.landmarks import drawn_disc
from defnet_deploy.arrays import Mask, Pixels
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.imaging.canvases.frame import Frame
from defnet_deploy.imaging.outline.rim import Circle

_DISC_DIAMETERS = (0.02, 0.5)  # of the retina's
_WHOLE_TREE, _LEAST_SHARED = 0.025, 0.3  # of the field; and of the smaller mask
_CROPPED = (
    "If your tool crops photos to a square, give its cropped photos in place of the originals, and masks of their"
    " size: AutoMorph's are in Results/M1/Good_quality, and its masks in raw or raw_binary"
)


@dataclass(frozen=True, eq=False)
class Drawings:
    """Masks have the photo's size, and the fovea is x and y in its pixels. None leaves that part to the models."""

    mask: Mask | None = None
    arteries: Mask | None = None
    veins: Mask | None = None
    disc: Mask | None = None
    """An empty one says that there is no disc in view."""
    fovea: tuple[float, float] | None = None


def checked_mask(drawing: Any, frame: Frame, name: str, cause: Cause) -> Mask:
    """A boolean copy. Raises `PhotoError` unless it fits the photo."""
    levels, (height, width) = np.asarray(drawing), frame.photo.shape
    if levels.ndim != 2 or levels.dtype.kind not in "buif":
        raise PhotoError(cause, f"{name} must be height x width numbers, not {levels.dtype} {levels.shape}")
    if levels.shape != (height, width):
        sizes = f"{name} is {levels.shape[1]} x {levels.shape[0]}, but its photo is {width} x {height}"
        is_cropped = cause == Cause.GIVEN and levels.shape[0] == levels.shape[1]
        raise PhotoError(cause, f"{sizes}. {_CROPPED}" if is_cropped else sizes)
    levels = levels.view(np.uint8) if levels.dtype == bool else levels  # Pillow stores True as 255.
    mask = np.ascontiguousarray(levels > levels.max() / 2)
    if 2 * np.count_nonzero(box := mask[frame.retina.box.slices]) > box.size:
        raise PhotoError(cause, f"{name} is mostly white, but must be white on black")
    return mask


def check_fit(coverage: Pixels, modelled: Pixels, cause: Cause) -> None:
    """Refuses a whole tree of vessels that lies on the model's no more than another photo's would."""
    theirs, ours = coverage > 127, modelled > 127
    sizes = np.count_nonzero(theirs), np.count_nonzero(ours)
    if min(sizes) > _WHOLE_TREE * ours.size and np.count_nonzero(theirs & ours) < _LEAST_SHARED * min(sizes):
        remedy = "give this photo's own" if cause == Cause.GIVEN else "delete it from masks/ to start again"
        raise PhotoError(cause, f"the mask does not lie on this photo's vessels, so it seems to be another's; {remedy}")


def check_disc(mask: Mask, frame: Frame, name: str, cause: Cause) -> None:
    disc = drawn_disc(frame, mask)
    if mask.any() and not (disc and _DISC_DIAMETERS[0] < 2 * disc.radius / frame.retina.diameter < _DISC_DIAMETERS[1]):
        raise PhotoError(cause, f"{name} shows no disc of a possible size, with half its outline in the retina")


def checked_fovea(place: Any, frame: Frame) -> tuple[float, float]:
    try:
        x, y = map(float, place)
    except (TypeError, ValueError):
        raise PhotoError(Cause.OVERRIDE, f"the fovea must be x and y, not {place!r}") from None
    field = Field(frame)
    if not field.shows(field.from_photo(np.array([complex(x, y)])))[0]:
        raise PhotoError(Cause.OVERRIDE, f"the fovea at {x:g}, {y:g} is outside the retina; give the photo's pixels")
    return x, y


def placed_fovea(drawn: tuple[float, float] | None, found: complex | None, disc: Circle | None) -> complex | None:
    """The user's, or else the model's. Neither can lie within a diameter of the disc's centre."""
    fovea = complex(*drawn) if drawn else found
    if not (disc and fovea and abs(fovea - complex(disc.x, disc.y)) < 2 * disc.radius):
        return fovea
    if drawn:
        raise PhotoError(Cause.OVERRIDE, f"the fovea at {drawn[0]:g}, {drawn[1]:g} lies on or beside the disc")
    return None
