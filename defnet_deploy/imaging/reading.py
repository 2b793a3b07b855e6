"""Reads a photo by its content, whatever its name says."""

import gzip
import io
import re
from pathlib import Path
from typing import IO, cast

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from defnet_deploy.arrays import Pixels
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.imaging.jpeg import decode_jpeg, reduction_for
from defnet_deploy.imaging.photo import Photo, check_size, to_rgb, too_large, upright

_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "WEBP", "JPEG2000")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|\0\0\0\x0cjP|\xff\x4f\xff\x51|GIF8[79]a|RIFF.{4}WEBP|BM.{4}\0{4}|P[56]\s+[\d#]", re.DOTALL
)
_GZIP_SIGNATURE = b"\x1f\x8b"
_DICOM_FIRST_GROUPS = (b"\x02\0", b"\x08\0")  # in a file without the preamble
_HEADER_BYTES = 132

# Listed so that they get a failed row. Most raw files would otherwise pass as TIFF, and yield their thumbnail.
_UNSUPPORTED_SUFFIXES = (".heic", ".heif", ".avif", ".jxl", ".cr2", ".cr3", ".nef", ".arw", ".dng", ".raf", ".orf")
_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp"),
    *(".ppm", ".pgm", ".pnm", ".ppm.gz", ".pgm.gz", ".jp2", ".j2k", ".j2c", ".jpx", ".jpf"),
    *(".dcm", ".dicom"),
    *_UNSUPPORTED_SUFFIXES,
)


def has_photo_suffix(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) and not name.startswith("._")


def is_photo(path: Path) -> bool:
    """Whether a file is meant as a picture, by its name or else its first bytes."""
    if has_photo_suffix(path.name):
        return True
    if path.name.startswith("._") or path.name.upper() == "DICOMDIR":
        return False
    try:
        with path.open("rb") as file:
            head = file.read(_HEADER_BYTES)
    except OSError:
        return True  # It may be one; its failed row will say why it could not be read.
    return _is_dicom(head) or head.startswith(_TIFF_SIGNATURES) or bool(_SIGNATURE.match(head))


def read_photo(source: Path | bytes, min_side: int | None = None) -> Photo:
    """Decode a file. With `min_side`, a JPEG may come back reduced, down to that many pixels on its longer side."""
    with _open(source) as file:
        try:
            return _decode(file, min_side)
        except PhotoError:
            raise
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            raise too_large() from None
        except MemoryError:
            raise PhotoError(Cause.TOO_LARGE, "not enough memory to decode it") from None
        except Exception as error:  # Decoders raise nearly every exception type on broken input.
            raise PhotoError(Cause.DAMAGED, " ".join(str(error).split()) or type(error).__name__) from None


def _open(source: Path | bytes) -> IO[bytes]:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if (suffix := source.suffix.lower()) in _UNSUPPORTED_SUFFIXES:
        raise PhotoError(Cause.UNSUPPORTED, f"{suffix} files cannot be read; export the photo as TIFF, PNG or JPEG")
    try:
        return source.open("rb")
    except OSError as error:
        raise PhotoError(Cause.UNREADABLE, error.strerror or str(error)) from None


def _is_dicom(head: bytes) -> bool:
    return head[128:132] == b"DICM"


def _head(file: IO[bytes]) -> bytes:
    head = file.read(_HEADER_BYTES)
    file.seek(0)
    return head


def _decode(file: IO[bytes], min_side: int | None) -> Photo:
    if (head := _head(file)).startswith(_GZIP_SIGNATURE):
        head = _head(file := cast(IO[bytes], gzip.GzipFile(fileobj=file)))
    if not head:
        raise PhotoError(Cause.NOT_AN_IMAGE, "the file is empty")
    if _is_dicom(head) or head.startswith(_DICOM_FIRST_GROUPS):
        from defnet_deploy.imaging.dicom import read_dicom

        return read_dicom(file)
    if head.startswith(_TIFF_SIGNATURES):
        return Photo(_tiff(file))

    try:
        image = Image.open(file, formats=_PILLOW_FORMATS)
    except UnidentifiedImageError:
        if _SIGNATURE.match(head):
            raise PhotoError(Cause.DAMAGED, "the picture's header is broken") from None
        raise PhotoError(Cause.NOT_AN_IMAGE, "the content is in no known picture format") from None
    check_size(image.height, image.width)

    rgb = None
    if image.format in ("JPEG", "MPO"):
        factor, content = reduction_for(image.height, image.width, min_side), _content(file)
        rgb = decode_jpeg(content, image.height // factor, image.width // factor)
        if image.mode == "CMYK":
            rgb = None  # The strict decoder has ruled out damage; Pillow converts the inks.
        if rgb is not None and factor > 1:
            return Photo(upright(rgb, _orientation(image)), factor, decode_in_full=lambda: read_photo(content).rgb)
    elif image.format in ("PPM", "JPEG2000") or (image.format == "PNG" and head[24] == 16):
        rgb = _full_depth(file)
    if rgb is None:
        rgb = _with_pillow(image)
    return Photo(upright(rgb, _orientation(image)))


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, TypeError, ValueError):  # Viewers, too, show such a photo as it is stored.
        return 1


def _tiff(file: IO[bytes]) -> Pixels:
    """Pillow and OpenCV both apply a TIFF's orientation themselves."""
    import tifffile  # Pillow cannot even open every layout that cameras write.

    with tifffile.TiffFile(file, name="photo") as tiff:
        page = tiff.pages.first
        check_size(page.imagelength, page.imagewidth)
        if len(tiff.pages) > 1 and tiff.pages[1].shape == page.shape:
            raise PhotoError(Cause.UNSUPPORTED, "the TIFF file holds several pictures; save one per file")
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > tiff.filehandle.size:
            raise PhotoError(Cause.DAMAGED, "the file is cut short")
        if page.bitspersample > 8 and page.axes == "SYX":  # OpenCV scrambles deep colour stored plane by plane.
            return upright(to_rgb(np.moveaxis(page.asarray(), 0, -1)), page.tags.valueof("Orientation", 1))
    if page.bitspersample > 8:
        return _full_depth(file)
    file.seek(0)
    return _with_pillow(Image.open(file, formats=("TIFF",)))


def _with_pillow(image: Image.Image) -> Pixels:
    return to_rgb(np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB")))


def _full_depth(file: IO[bytes]) -> Pixels:
    """Pillow keeps only the top 8 of 16 bits, which leaves 12-bit colour nearly black."""
    pixels = cv2.imdecode(np.frombuffer(_content(file), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise PhotoError(Cause.DAMAGED, "the picture is cut short or corrupt")
    return cv2.cvtColor(to_rgb(pixels), cv2.COLOR_BGR2RGB)


def _content(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()
