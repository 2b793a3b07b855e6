"""Small pictures for the report: a retina, and its results drawn from the stored files."""

import base64
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from defnet_deploy.analysis.landmarks import Landmarks
from defnet_deploy.arrays import Pixels
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.files import file_digest
from defnet_deploy.imaging.canvases.frame import resize
from defnet_deploy.imaging.decoding.reading import read_photo
from defnet_deploy.imaging.outline.rim import Circle
from defnet_deploy.imaging.overlay import draw_vessels
from defnet_deploy.imaging.writing import colour_jpeg
from defnet_deploy.results.encoders import draw_anatomy
from defnet_deploy.results.naming import Output
from defnet_deploy.results.records import FileState, Result
from defnet_deploy.results.rows import Row
from defnet_deploy.results.stored_masks import StoredMasks

_SIDE = 480
_LAYERS: tuple[Output, ...] = ("mask", "arteries", "veins")


class Preview(NamedTuple):
    """Data URLs, of the retina alone."""

    photo: str | None
    """None if it has gone or changed; the overlay then shows just its vessels."""
    overlay: str


def preview(row: Row, result: Result, folder: Path, drawn: bytes | None) -> Preview | None:
    """`drawn` is an overlay that stands in for a saved one."""
    record, photo = row.record, Path(row.run.input, row.record.image)
    state, recorded = FileState.of(photo), record.state
    is_same_file = state and recorded and state[:2] == recorded[:2]
    is_unchanged = file_digest(photo) == record.digest if record.digest else is_same_file
    try:
        rgb = read_photo(photo).rgb if is_unchanged else np.zeros((result.height, result.width, 3), np.uint8)
        saved = drawn or (folder / name if is_unchanged and (name := row.path("overlay")) else None)
        overlay = read_photo(saved).rgb if saved else _drawn(rgb, row, result, StoredMasks(folder, record))
    except PhotoError:
        return None
    return Preview(_url(rgb, result) if is_unchanged else None, _url(overlay, result))


def _drawn(rgb: Pixels, row: Row, result: Result, stored: StoredMasks) -> Pixels:
    masks = [stored.output(output) if row.path(output) else None for output in _LAYERS]
    if masks[0] is None or any(mask is not None and mask.shape != rgb.shape[:2] for mask in masks):
        raise PhotoError(Cause.DAMAGED, "a mask has another size than its photo")
    picture, values = draw_vessels(rgb, np.ones_like(masks[0]), masks[0], *masks[1:]), row.measured()
    disc = Circle(values["disc_x"], values["disc_y"], values["disc_diameter"] / 2) if "disc_x" in values else None
    fovea = (values["fovea_x"], values["fovea_y"]) if "fovea_x" in values else None
    draw_anatomy(picture, Landmarks(disc, fovea), result.retina)
    return picture


def _url(picture: Pixels, result: Result) -> str:
    box = result.retina.box
    height, width = (max(1, round(side * _SIDE / max(box.shape))) for side in box.shape)
    inside = result.retina.inside((height, width), margin=1)
    small = cv2.copyTo(resize(picture[box.slices], (height, width)), inside.view(np.uint8))
    return "data:image/jpeg;base64," + base64.b64encode(colour_jpeg(small)).decode()
