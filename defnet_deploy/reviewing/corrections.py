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
from defnet_deploy.results.corrections import Changes, Corrections, Fovea, Part
from defnet_deploy.reviewing.edits import Classify, Correction, PlaceDisc, PlaceFovea, SetEye
from defnet_deploy.reviewing.photo_cache import ShownPhoto
from defnet_deploy.reviewing.vessels import reclassified


class Change(NamedTuple):
    """What an edit adds to the history."""

    changes: Changes
    files: Sequence[bytes] = ()
    """The drawings that the changes name."""


def change_for(edit: Correction, photo: ShownPhoto, made: Corrections, filed_as: str) -> Change:
    match edit:
        case Classify():
            return _drawn(_class_masks(edit, photo))
        case PlaceDisc(circle=None) if not photo.anatomy.models_disc:
            return Change({"disc": None})
        case PlaceDisc():
            return _drawn({"disc": _disc_mask(photo.canvas, Circle(*edit.circle) if edit.circle else None, made.fovea)})
        case PlaceFovea():
            return Change({"fovea": _fovea(edit, photo)})
        case SetEye():
            return Change({"eye": _eye(edit, photo, filed_as)})


def _drawn(masks: dict[Part, Mask]) -> Change:
    files = {part: mask_png(mask) for part, mask in masks.items()}
    return Change({part: content_digest(content) for part, content in files.items()}, list(files.values()))


@contextmanager
def _refused_as(reason: str) -> Iterator[None]:
    """The checks are those that would fail the row, but their own words are meant for a file."""
    try:
        yield
    except PhotoError:
        raise DefnetError(reason) from None


def _fovea(edit: PlaceFovea, photo: ShownPhoto) -> Fovea:
    place = round(edit.x, 1), round(edit.y, 1)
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


def _class_masks(edit: Classify, photo: ShownPhoto) -> dict[Part, Mask]:
    """Both classes are written down as they are, since their network would answer a new mask differently."""
    if edit.vessel >= len(photo.vessels):
        raise DefnetError("this photo has no such vessel")
    after = reclassified(photo.anatomy, photo.vessels[edit.vessel], edit.verdict, with_branches=edit.with_branches)
    classes: dict[Part, Mask] = {"arteries": after.arteries, "veins": after.veins}
    if edit.verdict != "none":
        is_as_before = all(np.array_equal(mask, getattr(photo.anatomy, name)) for name, mask in classes.items())
        return {} if is_as_before else classes
    return {"mask": after.mask, **(classes if photo.anatomy.survey.classes else {})}


def _disc_mask(canvas: Canvas, circle: Circle | None, fovea: Fovea) -> Mask:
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
