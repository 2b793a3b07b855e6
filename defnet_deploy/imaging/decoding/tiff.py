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
from defnet_deploy.imaging.decoding.jpeg import Jpeg
from defnet_deploy.imaging.decoding.limits import admit
from defnet_deploy.imaging.decoding.photo import (
    LARGEST_PREVIEW,
    cut_short,
    from_opencv,
    from_pillow,
    inverted,
    several_pictures,
    to_rgb,
    upright,
)

_MOST_PAGES = 32
_PLAIN = (1, 8, 32946)  # No compression, and Deflate by both its numbers
_INVERTED_GREY, _GREY, _RGB = 0, 1, 2  # PhotometricInterpretation


def read_tiff(file: IO[bytes]) -> Pixels:
    """Pillow and OpenCV both apply a TIFF's orientation themselves."""
    with tifffile.TiffFile(file, name="photo") as tiff:
        pages: list[Any] = list(islice(tiff.pages, _MOST_PAGES))
        if len(pages) < _MOST_PAGES and _next_page_offset(tiff) >= tiff.filehandle.size:
            raise cut_short()  # What is left may be only the preview.
        page = max(pages, key=_side)
        others = [other for other in (*pages, *(page.pages or ())) if other is not page and not other.is_mask]
        if any(_side(other) > (1 if other.is_reduced else LARGEST_PREVIEW) * _side(page) for other in others):
            raise several_pictures()
        admit(page.imagelength, page.imagewidth)
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > tiff.filehandle.size:
            raise cut_short()
        # tifffile would fill a strip without a place or a size with black. A lone one's size follows from the file's.
        is_sized = all(page.databytecounts)
        if not (all(page.dataoffsets) and (is_sized or len(page.dataoffsets) == 1)):
            raise cut_short()
        is_deep, index = page.bitspersample > 8, pages.index(page)
        if page.compression == tifffile.COMPRESSION.JPEG and not is_deep:
            _check_jpeg_strips(tiff, page)
        if is_deep and page.photometric not in (_RGB, _GREY, _INVERTED_GREY):
            raise PhotoError(Cause.UNSUPPORTED, "deep TIFF is read as RGB or grey only; save it as one of those")
        is_plain = is_sized and page.compression in _PLAIN and page.predictor < 3 and page.bitspersample % 8 == 0
        is_rgb = page.photometric == _RGB and page.samplesperpixel == 3
        # tifffile is the quickest on these, and OpenCV scrambles deep colour that is stored plane by plane.
        if (is_plain and (is_deep or is_rgb)) or (is_deep and page.axes == "SYX"):
            return _with_tifffile(page)
    file.seek(0)
    if is_deep:
        content = np.frombuffer(file.read(), np.uint8)
        _, found = cv2.imdecodemulti(content, cv2.IMREAD_UNCHANGED, None, (index, index + 1))
        return from_opencv(inverted(found[0]) if page.photometric == _INVERTED_GREY else found[0])
    try:
        image = Image.open(file, formats=("TIFF",))
    except UnidentifiedImageError:
        raise PhotoError(Cause.UNSUPPORTED, "this kind of TIFF cannot be read; save it as RGB or grey") from None
    image.seek(index)
    return from_pillow(image)


def _with_tifffile(page: Any) -> Pixels:
    pixels = page.asarray(maxworkers=1)  # The photos already run in parallel.
    if "S" in page.axes:
        pixels = np.moveaxis(pixels, page.axes.index("S"), -1)
    if page.extrasamples and page.extrasamples[0] == tifffile.EXTRASAMPLE.UNSPECIFIED:
        pixels = pixels[..., : -len(page.extrasamples)]
    if page.photometric == _INVERTED_GREY:
        pixels = inverted(pixels)
    return upright(to_rgb(pixels), page.tags.valueof("Orientation", 1))


def _check_jpeg_strips(tiff: Any, page: Any) -> None:
    """libtiff passes over a damaged strip in silence."""
    tables = (page.jpegtables or b"\xff\xd8\xff\xd9")[:-2]
    for strip, _ in tiff.filehandle.read_segments(page.dataoffsets, page.databytecounts):
        if strip:
            Jpeg(tables + strip[2:]).decode()


def _next_page_offset(tiff: Any) -> int:
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    return int(struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))[0])


def _side(page: Any) -> int:
    return int(max(page.imagelength, page.imagewidth))
