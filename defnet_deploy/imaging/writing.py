"""Encodes results as pictures. They are made from pixels alone, so none of a photo's tags can reach them."""

import struct

import cv2
import numpy as np
from isal import isal_zlib

from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.imaging.decoding.formats import PNG_SIGNATURE

_UNFILTERED, _LESS_THE_ROW_ABOVE = 0, 2


def mask_png(mask: Mask) -> bytes:
    """A 1-bit PNG."""
    return _grey_png(np.packbits(mask, axis=1), mask.shape[1], 1, _UNFILTERED)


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


def colour_picture(rgb: Pixels, suffix: str) -> bytes:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(suffix, bgr, [cv2.IMWRITE_JPEG_QUALITY, 88] if suffix == ".jpg" else [])[1].tobytes()
