"""What a user gives in place of a model's answer."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from defnet_deploy.arrays import Mask
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.imaging.canvases.frame import Frame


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
        raise PhotoError(cause, f"{name} is {levels.shape[1]} x {levels.shape[0]}, but its photo is {width} x {height}")
    mask = np.array(levels if levels.dtype == bool else levels > levels.max() / 2, order="C")
    if 2 * np.count_nonzero(box := mask[frame.retina.box.slices]) > box.size:
        raise PhotoError(cause, f"{name} is mostly white, but must be white on black")
    return mask


def checked_fovea(place: Any, frame: Frame) -> tuple[float, float]:
    try:
        x, y = map(float, place)
    except (TypeError, ValueError):
        raise PhotoError(Cause.OVERRIDE, f"the fovea must be x and y, not {place!r}") from None
    height, width = frame.photo.shape
    if not (0 < x < width and 0 < y < height):
        raise PhotoError(Cause.OVERRIDE, f"the fovea at {x:g}, {y:g} lies outside its photo of {width} x {height}")
    return x, y
