"""Turns what a grader draws into corrections.

What would fail the photo's row is refused, and what the model already says is not written.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from defnet_deploy.analysis.drawings import check_disc, checked_fovea, checked_mask, placed_fovea
from defnet_deploy.analysis.landmarks import drawn_disc
from defnet_deploy.analysis.notes import Code
from defnet_deploy.arrays import Mask
from defnet_deploy.errors import Cause, DefnetError, PhotoError
from defnet_deploy.files import content_digest
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.imaging.decoding.photo import Eye
from defnet_deploy.imaging.outline.rim import Circle
from defnet_deploy.imaging.writing import mask_png
from defnet_deploy.results.corrections import Changes, Corrections, Fovea
from defnet_deploy.reviewing.edits import Classify, Correction, Draw, Erase, Overrule, PlaceDisc, PlaceFovea, SetEye
from defnet_deploy.reviewing.marking import as_corrections, with_mark
from defnet_deploy.reviewing.photo_cache import ShownPhoto


class Change(NamedTuple):
    """What an edit adds to the history."""

    changes: Changes
    files: Sequence[bytes] = ()
    """The drawings that the changes name."""


def change_for(edit: Correction, photo: ShownPhoto, made: Corrections, filed_as: str) -> Change:
    match edit:
        case Classify() | Draw() | Erase():
            return Change(*as_corrections(photo.traced, with_mark(edit, photo.traced, photo.markings)))
        case Overrule():
            anatomy = photo.anatomy
            own = anatomy.modelled.quality.grade if edit.column == "quality" else anatomy.calibre_quality
            if edit.column == "calibre_quality" and edit.grade == "good" and not anatomy.landmarks.disc:
                raise DefnetError("there are no calibres without a disc; place the disc first")
            return Change({edit.column: None if edit.grade == own else edit.grade})
        case PlaceDisc(circle=None) if not photo.anatomy.models_disc:
            return Change({"disc": None})
        case PlaceDisc():
            disc = mask_png(_disc_mask(photo.canvas, Circle(*edit.circle) if edit.circle else None, made.fovea_place))
            return Change({"disc": content_digest(disc)}, [disc])
        case PlaceFovea():
            return Change({"fovea": _fovea(edit, photo, made)})
        case SetEye():
            return Change({"eye": _eye(edit, photo, filed_as)})


@contextmanager
def _refused_as(reason: str) -> Iterator[None]:
    """The checks are those that would fail the row, but their own words are meant for a file."""
    try:
        yield
    except PhotoError:
        raise DefnetError(reason) from None


def _fovea(edit: PlaceFovea, photo: ShownPhoto, made: Corrections) -> Fovea:
    if not edit.place:
        return "none" if photo.anatomy.landmarks.fovea or made.fovea else None
    place = round(edit.place[0], 1), round(edit.place[1], 1)
    with _refused_as("the fovea must lie in the retina"):
        checked_fovea(place, photo.canvas)
    with _refused_as("the fovea cannot lie on or beside the disc; if the disc is wrong, move that first"):
        placed_fovea(place, None, photo.anatomy.landmarks.disc)
    return place


def _eye(edit: SetEye, photo: ShownPhoto, filed_as: str) -> Eye | None:
    """Where the picture disagrees with its file, or with the side that it is filed under, either answer is news."""
    landmarks = photo.anatomy.landmarks
    is_disputed = filed_as not in ("", landmarks.eye) or any(
        note.code == Code.EYES_DISAGREE for note in landmarks.notes
    )
    return None if edit.eye == landmarks.eye and not is_disputed else edit.eye


def _disc_mask(canvas: Canvas, circle: Circle | None, fovea: tuple[float, float] | None) -> Mask:
    if not circle:
        return np.zeros(canvas.photo.shape, bool)
    (height, width), (across, down) = canvas.photo.shape, canvas.retina.squeeze
    rows, columns = (np.arange(height) + 0.5 - circle.y) / down, (np.arange(width) + 0.5 - circle.x) / across
    disc = columns**2 <= circle.radius**2 - rows[:, None] ** 2
    if not (fitted := drawn_disc(canvas, disc)):
        raise DefnetError("at least half of the disc's outline must lie in the retina")
    with _refused_as("that is too small or too large for a disc"):
        check_disc(checked_mask(disc, canvas, "the disc", Cause.EDITED), canvas, "the disc", Cause.EDITED)
    with _refused_as("the disc cannot lie on or beside the fovea that you placed; move that first"):
        placed_fovea(fovea, None, fitted)
    return disc
