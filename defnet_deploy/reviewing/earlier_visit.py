"""The same eye's photo of the visit before, laid on the one that is shown."""

import cv2
import numpy as np

from defnet_deploy.comparing.matching import match
from defnet_deploy.comparing.vessel_map import VesselMap
from defnet_deploy.errors import DefnetError
from defnet_deploy.imaging.writing import colour_jpeg
from defnet_deploy.results.rows import Row
from defnet_deploy.results.state import FolderState
from defnet_deploy.reviewing.pictures import retina_picture
from defnet_deploy.segmentation import Segmentation
from defnet_deploy.text import printable

_STEP = 4  # pixels between the places at which the mapping is worked out


def earlier_row(state: FolderState, row: Row) -> Row | None:
    """That of the eye's best photo at its latest visit before this one. For a doubted photo, any other will do."""
    if not (state.study and row.filing.participant and row.filing.eye):
        return None
    (participant,) = state.study.file(map(state.row, state.study.images_of[row.filing.participant]))
    photos = {photo: own for eye in participant.eyes if eye.side == row.filing.eye for photo, own in eye.rows.items()}
    photos = {photo: own for photo, own in photos.items() if not photo.is_excluded}
    earlier = [photo for photo in photos if photo.visit < row.filing.visit]
    if row.filing.note and not earlier:
        earlier = [photo for photo in photos if photo.image != row.record.image]
    return photos[max(earlier, key=lambda each: (each.visit, each.has_good_calibres, each.score))] if earlier else None


def label_of(earlier: Row) -> str:
    """What the page calls that photo."""
    return printable(f"Visit {label}") if (label := earlier.filing.visit.label) else "Other photo"


def aligned_picture(shown: Segmentation, earlier: Segmentation) -> bytes:
    """It spans what the shown photo's picture does. If the two do not match, it is only scaled to that."""
    picture, (height, width) = retina_picture(earlier.canvas), retina_picture(shown.canvas).shape[:2]
    found = match(*(VesselMap.of(each, is_clear=True, with_widths=False) for each in (shown, earlier)))
    if not found:
        raise DefnetError("the two visits cannot be aligned, since one has no disc")
    if not found.is_convincing:  # A grader must still see it, to tell whether it is another eye.
        return colour_jpeg(cv2.resize(picture, (width, height)))
    down, across = (
        (np.arange(0, own, _STEP) + _STEP / 2) * side / own
        for own, side in zip((height, width), shown.field.shape, strict=True)
    )
    places = found.mapping(across + 1j * down[:, None]) * picture.shape[1] / earlier.field.shape[1] - (0.5 + 0.5j)
    x, y = (cv2.resize(part.astype(np.float32), None, fx=_STEP, fy=_STEP) for part in (places.real, places.imag))
    return colour_jpeg(cv2.remap(picture, x[:height, :width], y[:height, :width], cv2.INTER_LINEAR))
