"""Turns what a grader draws into the files and cells that a person would write.

What would fail the photo's row is refused, and what the model already says is not written.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from defnet_deploy.analysis.classes import CLASSES
from defnet_deploy.analysis.drawings import check_disc, checked_fovea, checked_mask, placed_fovea
from defnet_deploy.analysis.landmarks import EYES_DISAGREE, drawn_disc
from defnet_deploy.arrays import Mask
from defnet_deploy.errors import Cause, DefnetError, PhotoError
from defnet_deploy.files import content_digest
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.imaging.decoding.photo import Eye
from defnet_deploy.imaging.outline.rim import Circle
from defnet_deploy.imaging.writing import mask_png
from defnet_deploy.results.naming import Output
from defnet_deploy.results.overrides import Override
from defnet_deploy.results.records import Record
from defnet_deploy.results.stages import Fovea
from defnet_deploy.reviewing.edits import Classify, Correction, PlaceDisc, PlaceFovea, SetEye
from defnet_deploy.reviewing.mirror import Change
from defnet_deploy.reviewing.studio import Scene
from defnet_deploy.reviewing.vessels import reclassified


def change_for(edit: Correction, scene: Scene, override: Override, journalled: Record) -> Change:
    match edit:
        case Classify():
            return Change(override, _as_files(_class_masks(edit, scene), journalled))
        case PlaceDisc(circle=None) if not scene.anatomy.models_disc:
            return Change(override, {} if scene.anatomy.drawings.disc is None else {"disc": None})
        case PlaceDisc():
            disc = _disc_mask(scene.found.canvas, Circle(*edit.circle) if edit.circle else None, override.fovea)
            return Change(override, _as_files({"disc": disc}, journalled))
        case PlaceFovea():
            return Change(override._replace(fovea=_fovea(edit, scene)), {})
        case SetEye():
            return Change(override._replace(eye=_eye(edit, scene)), {})


@contextmanager
def _refused_as(reason: str) -> Iterator[None]:
    """The checks are those that would fail the row, but their own words are meant for a file."""
    try:
        yield
    except PhotoError:
        raise DefnetError(reason) from None


def _fovea(edit: PlaceFovea, scene: Scene) -> Fovea:
    place = round(edit.x, 1) or 0.1, round(edit.y, 1) or 0.1  # overrides.csv takes no 0.
    with _refused_as("the fovea must lie in the retina"):
        checked_fovea(place, scene.found.canvas)
    with _refused_as("the fovea cannot lie on or beside the disc; if the disc is wrong, move that first"):
        placed_fovea(place, None, scene.anatomy.landmarks.disc)
    return place


def _eye(edit: SetEye, scene: Scene) -> Eye | None:
    """Where the file and its picture disagree, either answer is news."""
    landmarks = scene.anatomy.landmarks
    return None if edit.eye == landmarks.eye and EYES_DISAGREE not in landmarks.note else edit.eye


def _class_masks(edit: Classify, scene: Scene) -> dict[Output, Mask]:
    """Both classes are written down as they are, since their network would answer a new mask differently."""
    if edit.vessel >= len(scene.vessels):
        raise DefnetError("this photo has no such vessel")
    after = reclassified(scene.anatomy, scene.vessels[edit.vessel], edit.verdict, with_branches=edit.with_branches)
    classes: dict[Output, Mask] = {"arteries": after.arteries, "veins": after.veins}
    if edit.verdict != "none":
        is_as_before = all(np.array_equal(mask, getattr(scene.anatomy, name)) for name, mask in classes.items())
        return {} if is_as_before else classes
    return {"mask": after.mask, **(classes if scene.anatomy.survey.classes else {})}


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


def _as_files(masks: dict[Output, Mask], record: Record) -> dict[Output, bytes | None]:
    """A class with just the pixels of the model's file would count as that, and be made anew: one corner differs."""
    files: dict[Output, bytes | None] = {}
    for output, mask in masks.items():
        content, ours = mask_png(mask), record.files.get(output)
        if output in CLASSES.values() and ours and content_digest(content) in (ours.digest, ours.replaces):
            marked = mask.copy()
            marked[0, 0] ^= True
            content = mask_png(marked)
        files[output] = content
    return files
