"""Encodes results as pictures. They are made from pixels alone, so none of a photo's tags can reach them."""

import struct
from contextlib import suppress

import cv2
import numpy as np
import simplejpeg
from isal import isal_zlib

from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.imaging.decoding.formats import PNG_SIGNATURE
from defnet_deploy.imaging.decoding.limits import MAX_PIXELS

_FIRST_PIXEL_BYTE = 41  # after the signature, IHDR, and the head of IDAT
_UNFILTERED, _LESS_THE_ROW_ABOVE = 0, 2


def mask_png(mask: Mask) -> bytes:
    """A 1-bit PNG."""
    return _grey_png(np.packbits(mask, axis=1), mask.shape[1], 1, _UNFILTERED)


def mask_from_png(content: bytes) -> Mask | None:
    """Undoes `mask_png`, and gives None for any file that it would not have written."""
    with suppress(struct.error, isal_zlib.error, ValueError):  # type: ignore[arg-type]  # Its stub is wrong.
        width, height, bits = struct.unpack_from(">IIB", content, 16)
        if bits == 1 and 0 < width * height <= MAX_PIXELS:
            rows = isal_zlib.decompressobj().decompress(content[_FIRST_PIXEL_BYTE:], height * (1 + (width + 7) // 8))
            mask = np.unpackbits(np.frombuffer(rows, np.uint8).reshape(height, -1)[:, 1:], axis=1, count=width)
            return mask.view(bool) if mask_png(mask.view(bool)) == content else None
    return None


def probability_png(probability: Floats) -> bytes:
    """An 8-bit PNG."""
    levels: Pixels = cv2.convertScaleAbs(probability, alpha=255)
    levels[1:] -= levels[:-1]
    return _grey_png(levels, levels.shape[1], 8, _LESS_THE_ROW_ABOVE)


def _grey_png(rows: Pixels, width: int, bits: int, row_filter: int) -> bytes:
    """Pillow and OpenCV pack bits one by one, compress with zlib, and take several times as long."""
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, len(rows), bits, 0, 0, 0, 0),
        b"IDAT"
        + isal_zlib.compress(cv2.copyMakeBorder(rows, 0, 0, 1, 0, cv2.BORDER_CONSTANT, value=(row_filter,)).data, 1),
        b"IEND",
    )
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", isal_zlib.crc32(chunk)) for chunk in chunks)
    return PNG_SIGNATURE + b"".join(framed)


def colour_jpeg(rgb: Pixels) -> bytes:
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), 88, colorsubsampling="420", fastdct=True))


def colour_png(rgb: Pixels) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()
