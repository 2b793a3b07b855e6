"""Encodes results as pictures. They are made from pixels alone, so none of a photo's tags can reach them."""

import struct

import cv2
import numpy as np
from isal import isal_zlib

from defnet_deploy.arrays import Floats, Mask, Pixels


def mask_png(mask: Mask) -> bytes:
    """A 1-bit PNG. Pillow and OpenCV pack the bits one by one, and take several times as long."""
    height, width = mask.shape
    rows = np.pad(np.packbits(mask, axis=1), ((0, 0), (1, 0)))  # each row starts with filter type 0
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0),
        b"IDAT" + isal_zlib.compress(rows.data, 1),
        b"IEND",
    )
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", isal_zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def probability_png(probability: Floats) -> bytes:
    return cv2.imencode(".png", cv2.convertScaleAbs(probability, alpha=255))[1].tobytes()


def colour_picture(rgb: Pixels, suffix: str) -> bytes:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(suffix, bgr, [cv2.IMWRITE_JPEG_QUALITY, 88] if suffix == ".jpg" else [])[1].tobytes()
