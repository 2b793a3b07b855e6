"""TIFF: the largest page, where the others are its previews."""

import struct
from itertools import islice
from typing import IO, Any

import cv2
import numpy as np
import tifffile  # Pillow cannot even open every layout that cameras write.
from PIL import Image, UnidentifiedImageError

from defnet_deploy.arrays import Pixels
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.imaging.limits import admit
from defnet_deploy.imaging.photo import cut_short, from_opencv, from_pillow, several_pictures, to_rgb, upright

_MOST_PAGES = 32
_LARGEST_PREVIEW = 0.6  # of the photo's side


def read_tiff(file: IO[bytes]) -> Pixels:
    """Pillow and OpenCV both apply a TIFF's orientation themselves."""
    with tifffile.TiffFile(file, name="photo") as tiff:
        pages: list[Any] = list(islice(tiff.pages, _MOST_PAGES))
        if len(pages) < _MOST_PAGES and _next_page_offset(tiff) >= tiff.filehandle.size:
            raise cut_short()  # What is left may be only the preview.
        page = max(pages, key=_side)
        others = [other for other in (*pages, *(page.pages or ())) if other is not page]
        if any(_side(other) > (1 if other.is_reduced else _LARGEST_PREVIEW) * _side(page) for other in others):
            raise several_pictures()
        admit(page.imagelength, page.imagewidth)
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > tiff.filehandle.size:
            raise cut_short()
        is_deep, index = page.bitspersample > 8, pages.index(page)
        # OpenCV scrambles deep colour stored plane by plane, and needs the whole file in memory beside the picture.
        if is_deep and page.photometric == tifffile.PHOTOMETRIC.RGB and (page.axes == "SYX" or page.is_contiguous):
            pixels = np.moveaxis(page.asarray(), page.axes.index("S"), -1)
            return upright(to_rgb(pixels), page.tags.valueof("Orientation", 1))
    file.seek(0)
    if is_deep:
        _, found = cv2.imdecodemulti(
            np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED, None, (index, index + 1)
        )
        return from_opencv(found[0] if found else None)
    try:
        image = Image.open(file, formats=("TIFF",))
    except UnidentifiedImageError:
        raise PhotoError(Cause.UNSUPPORTED, "this kind of TIFF cannot be read; save it as RGB or grey") from None
    image.seek(index)
    return from_pillow(image)


def _next_page_offset(tiff: Any) -> int:
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    return int(struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))[0])


def _side(page: Any) -> int:
    return int(max(page.imagelength, page.imagewidth))
