"""Small pictures for the report: a retina, and its results drawn from the stored files."""

import base64
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from defnet_deploy.arrays import Pixels
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.files import file_digest
from defnet_deploy.imaging.frame import resize
from defnet_deploy.imaging.overlay import draw_vessels
from defnet_deploy.imaging.reading import read_photo
from defnet_deploy.imaging.writing import colour_picture
from defnet_deploy.results.corrections import read_mask
from defnet_deploy.results.custody import Custody
from defnet_deploy.results.encoders import draw_anatomy
from defnet_deploy.results.naming import Output, output_path
from defnet_deploy.results.records import FileState, Record, Result

_SIDE = 480


class Preview(NamedTuple):
    """Data URLs, of the retina alone."""

    photo: str | None
    """None if it has gone or changed; the overlay then shows just its vessels."""
    overlay: str


def preview(photo: Path, record: Record, result: Result, custody: Custody) -> Preview | None:
    state, recorded = FileState.of(photo), record.file_state
    is_same_file = state and recorded and state[:2] == recorded[:2]
    is_unchanged = file_digest(photo) == record.digest if record.digest else is_same_file
    try:
        rgb = read_photo(photo).rgb if is_unchanged else np.zeros((result.height, result.width, 3), np.uint8)
        saved = _saved("overlay", result, custody) if is_unchanged else None
        overlay = read_photo(saved).rgb if saved else _drawn(rgb, result, custody)
    except PhotoError:
        return None
    return Preview(_url(rgb, result) if is_unchanged else None, _url(overlay, result))


def _saved(output: Output, result: Result, custody: Custody) -> Path | None:
    """If it is as we wrote it, and shows the present mask."""
    name, written = output_path(output, result.stem), result.files.get(output)
    is_current = written and custody.is_unchanged(name, written) and (not result.edit or result.edit.is_drawn)
    return custody.folder / name if is_current else None


def _drawn(rgb: Pixels, result: Result, custody: Custody) -> Pixels:
    mask = read_mask(custody.folder / output_path("mask", result.stem))
    if mask.shape != rgb.shape[:2]:
        raise PhotoError(Cause.DAMAGED, "the mask has another size than its photo")
    classes = (_saved(output, result, custody) for output in ("arteries", "veins"))
    picture = draw_vessels(rgb, np.ones_like(mask), mask, *(read_mask(path) if path else None for path in classes))
    if result.landmarks:
        draw_anatomy(picture, result.landmarks, result.retina)
    return picture


def _url(picture: Pixels, result: Result) -> str:
    box = result.retina.box
    height, width = (max(1, round(side * _SIDE / max(box.shape))) for side in box.shape)
    inside = result.retina.inside((height, width), margin=1)
    small = cv2.copyTo(resize(picture[box.slices], (height, width)), inside.view(np.uint8))
    return "data:image/jpeg;base64," + base64.b64encode(colour_picture(small, ".jpg")).decode()
