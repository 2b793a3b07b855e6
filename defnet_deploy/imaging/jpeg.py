"""JPEG, decoded strictly and no larger than needed.

Pillow and OpenCV fill a damaged JPEG's lost rows with grey and report success; libjpeg's warnings reveal it.
"""

import re

import simplejpeg

from defnet_deploy.arrays import Pixels
from defnet_deploy.errors import Cause, PhotoError

# Quirks of camera firmware that leave the picture whole. Longer runs of stray bytes mean lost synchronisation.
_HARMLESS = re.compile(r"Invalid SOS parameters|[Uu]nknown (JFIF|Adobe)|: \d{1,2} extraneous bytes")


def reduction_for(height: int, width: int, min_side: int | None) -> int:
    """The largest factor that keeps the longer side at `min_side` and the pixel grids aligned."""
    if min_side is None:
        return 1
    exact = (factor for factor in (8, 4, 2) if height % factor == 0 and width % factor == 0)
    return next((factor for factor in exact if max(height, width) >= factor * min_side), 1)


def decode_jpeg(data: bytes, height: int, width: int) -> Pixels | None:
    """Decode at this size, or return None for a whole picture that only a lenient decoder will take."""
    try:
        rgb: Pixels = simplejpeg.decode_jpeg(data, min_height=height, min_width=width)
    except ValueError as error:
        if re.search("Corrupt|Premature", str(error)) and not _HARMLESS.search(str(error)):
            raise PhotoError(Cause.DAMAGED, str(error)) from None
        return None
    return rgb if rgb.shape[:2] == (height, width) else None
