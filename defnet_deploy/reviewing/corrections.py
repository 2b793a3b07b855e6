"""Turns what a grader draws into the files and cells that a person would write."""

import math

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
from defnet_deploy.results.rows import Row
from defnet_deploy.reviewing.edits import Classify, Drawing, PlaceDisc, PlaceFovea
from defnet_deploy.reviewing.mirror import Change
from defnet_deploy.reviewing.studio import Scene, Studio
from defnet_deploy.reviewing.vessels import reclassified

# As shares of the retina's diameter: about a pixel on a laptop's screen, and three.
_DISC_DRIFT, _FOVEA_DRIFT = 0.0015, 0.0045


def change_for(edit: Drawing, row: Row, studio: Studio) -> Change:
    scene = studio.scene(row)
    match edit:
        case Classify():
            return _classified(edit, row, scene, studio)
        case PlaceDisc():
            disc = _disc_mask(scene.found.canvas, Circle(*edit.circle) if edit.circle else None)
            return Change(row.override, _as_files({"disc": disc}, row.record))
        case PlaceFovea():
            return Change(_with_fovea(row.override, (edit.x, edit.y), scene), {})


def _classified(edit: Classify, row: Row, scene: Scene, studio: Studio) -> Change:
    """The networks see the mask, so all that they would answer differently to a new one is written down as it is."""
    if edit.vessel >= len(scene.vessels):
        raise DefnetError("this photo has no such vessel")
    anatomy, canvas, override = scene.anatomy, scene.found.canvas, row.override
    after = reclassified(anatomy, scene.vessels[edit.vessel], edit.verdict, with_branches=edit.with_branches)
    masks: dict[Output, Mask] = {}
    if anatomy.survey.classes or edit.verdict != "none":
        masks |= {"arteries": after.arteries, "veins": after.veins}
    if edit.verdict == "none":
        seen, coming = anatomy.landmarks, studio.landmarks(canvas, after.mask, anatomy.drawings)
        if _has_drifted(seen.disc, coming.disc, _DISC_DRIFT * canvas.retina.diameter):
            masks["disc"] = _disc_mask(canvas, seen.disc)
        if seen.fovea and _has_drifted(seen.fovea, coming.fovea, _FOVEA_DRIFT * canvas.retina.diameter):
            override = _with_fovea(override, seen.fovea, scene)
        masks["mask"] = after.mask
    return Change(override, _as_files(masks, row.record))


def _has_drifted(before: tuple[float, ...] | None, after: tuple[float, ...] | None, limit: float) -> bool:
    return math.dist(before, after) > limit if before and after else before != after


def _with_fovea(override: Override, place: tuple[float, float], scene: Scene) -> Override:
    x, y = checked_fovea([round(each, 1) for each in place], scene.found.canvas)
    if not scene.found.fov[int(y), int(x)]:
        raise DefnetError("the fovea must lie in the retina")
    return override._replace(fovea=(x, y))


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
