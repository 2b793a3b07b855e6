"""Turns what a grader draws into the files and cells that a person would write."""

import numpy as np

from defnet_deploy.analysis.drawings import checked_fovea, checked_mask
from defnet_deploy.analysis.landmarks import drawn_disc
from defnet_deploy.arrays import Mask
from defnet_deploy.errors import Cause, DefnetError
from defnet_deploy.files import content_digest
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.imaging.outline.rim import Circle
from defnet_deploy.imaging.writing import mask_png
from defnet_deploy.results.naming import Output
from defnet_deploy.results.overrides import Override
from defnet_deploy.results.records import Record
from defnet_deploy.reviewing.edits import Classify, Drawing, PlaceDisc, PlaceFovea
from defnet_deploy.reviewing.mirror import Change
from defnet_deploy.reviewing.studio import Scene
from defnet_deploy.reviewing.vessels import reclassified


def change_for(edit: Drawing, scene: Scene, override: Override, journalled: Record) -> Change:
    match edit:
        case Classify():
            return Change(override, _as_files(_class_masks(edit, scene), journalled))
        case PlaceDisc():
            disc = _disc_mask(scene.found.canvas, Circle(*edit.circle) if edit.circle else None)
            return Change(override, _as_files({"disc": disc}, journalled))
        case PlaceFovea():
            x, y = checked_fovea((round(edit.x, 1), round(edit.y, 1)), scene.found.canvas)
            if not scene.found.fov[int(y), int(x)]:
                raise DefnetError("the fovea must lie in the retina")
            return Change(override._replace(fovea=(x, y)), {})


def _class_masks(edit: Classify, scene: Scene) -> dict[Output, Mask]:
    """Both classes are written down as they are, since their network would answer a new mask differently."""
    if edit.vessel >= len(scene.vessels):
        raise DefnetError("this photo has no such vessel")
    after = reclassified(scene.anatomy, scene.vessels[edit.vessel], edit.verdict, with_branches=edit.with_branches)
    classes: dict[Output, Mask] = {"arteries": after.arteries, "veins": after.veins}
    if edit.verdict != "none":
        return classes
    return {"mask": after.mask, **(classes if scene.anatomy.survey.classes else {})}


def _disc_mask(canvas: Canvas, circle: Circle | None) -> Mask:
    if not circle:
        return np.zeros(canvas.photo.shape, bool)
    (height, width), (across, down) = canvas.photo.shape, canvas.retina.squeeze
    rows, columns = (np.arange(height) + 0.5 - circle.y) / down, (np.arange(width) + 0.5 - circle.x) / across
    disc = checked_mask(columns**2 <= circle.radius**2 - rows[:, None] ** 2, canvas, "the disc", Cause.EDITED)
    if not drawn_disc(canvas, disc):
        raise DefnetError("at least half of the disc's outline must lie in the retina")
    return disc


def _as_files(masks: dict[Output, Mask], record: Record) -> dict[Output, bytes | None]:
    """A class with just the pixels of the model's file would count as that, and be made anew: one corner differs."""
    files: dict[Output, bytes | None] = {}
    for output, mask in masks.items():
        content, ours = mask_png(mask), record.files.get(output)
        if output != "mask" and ours and content_digest(content) in (ours.digest, ours.replaces):
            marked = mask.copy()
            marked[0, 0] ^= True
            content = mask_png(marked)
        files[output] = content
    return files
