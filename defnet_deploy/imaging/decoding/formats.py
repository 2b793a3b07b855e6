"""Tells photos from other files, by name or first bytes."""

import re
from pathlib import Path

HEADER_BYTES = 132
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
PICTURE_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|\0\0\0\x0cjP|\xff\x4f\xff\x51|GIF8[79]a|RIFF.{4}WEBP|BM.{4}\0{4}|P[56]\s+[\d#]", re.DOTALL
)

# Listed so that they get a failed row. Most raw files would otherwise pass as TIFF, and yield their thumbnail.
UNSUPPORTED_SUFFIXES = (".heic", ".heif", ".avif", ".jxl", ".cr2", ".cr3", ".nef", ".arw", ".dng", ".raf", ".orf")
_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".dcm", ".dicom"),
    *(".ppm", ".pgm", ".pnm", ".ppm.gz", ".pgm.gz", ".jp2", ".j2k", ".j2c", ".jpx", ".jpf"),
    *UNSUPPORTED_SUFFIXES,
)


def has_photo_suffix(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) and not name.startswith("._")


def has_dicom_preamble(head: bytes) -> bool:
    return head[128:132] == b"DICM"


def is_photo(path: Path) -> bool:
    """Whether a file is meant as a picture."""
    if has_photo_suffix(path.name):
        return True
    if path.name.startswith("._") or path.name.upper() == "DICOMDIR":
        return False
    try:
        with path.open("rb") as file:
            head = file.read(HEADER_BYTES)
    except OSError:
        return True  # It may be one; its failed row will say why it could not be read.
    return has_dicom_preamble(head) or head.startswith(TIFF_SIGNATURES) or bool(PICTURE_SIGNATURE.match(head))
