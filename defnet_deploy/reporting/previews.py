"""Small overlays for the report, drawn from a photo and its stored mask."""

import base64
from pathlib import Path

import cv2
import numpy as np

from defnet_deploy.errors import PhotoError
from defnet_deploy.files import file_digest
from defnet_deploy.imaging.canvas import resize
from defnet_deploy.imaging.reading import read_photo
from defnet_deploy.imaging.writing import colour_picture, overlay
from defnet_deploy.results.corrections import read_mask
from defnet_deploy.results.records import FileState, Record, Result

_SIDE = 560


def preview(photo: Path, record: Record, mask: Path, result: Result) -> str | None:
    """A data URL of the retina alone; of just its vessels if the photo has gone or changed."""
    box = result.retina.box
    height, width = (max(1, round(side * _SIDE / max(box.shape))) for side in box.shape)
    try:
        vessels = resize(read_mask(mask)[box.slices] * np.uint8(255), (height, width), cv2.INTER_LINEAR) > 100
        state, recorded = FileState.of(photo), record.file_state
        is_same_file = state and recorded and state[:2] == recorded[:2]
        is_unchanged = file_digest(photo) == record.digest if record.digest else is_same_file
        rgb = read_photo(photo).rgb[box.slices] if is_unchanged else np.zeros((height, width, 3), np.uint8)
    except PhotoError:
        return None
    picture = overlay(resize(rgb, (height, width)), vessels, result.retina.inside((height, width), margin=1))
    return "data:image/jpeg;base64," + base64.b64encode(colour_picture(picture, ".jpg")).decode()
