"""Reads a photo by its content, whatever its name says."""

import errno
import gzip
import io
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.imaging.decoding import formats, png
from defnet_deploy.imaging.decoding.jpeg import Jpeg
from defnet_deploy.imaging.decoding.limits import admit, too_large
from defnet_deploy.imaging.decoding.photo import (
    LARGEST_PREVIEW,
    Photo,
    cut_short,
    from_opencv,
    from_pillow,
    refuse_zeroed,
    several_pictures,
    to_rgb,
    upright,
)

_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "WEBP", "JPEG2000")
_GZIP_SIGNATURE = b"\x1f\x8b"
_DICOM_FIRST_GROUPS = (b"\x02\0", b"\x08\0")  # in a file without the preamble
_PPM_HEADER_BYTES = 2**16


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
        except Exception as error:  # Decoders raise nearly every type on broken input, and few say anything useful.
            if isinstance(error, OSError) and error.errno in (errno.EIO, errno.ESTALE, errno.ETIMEDOUT):
                raise PhotoError(Cause.UNREADABLE, str(error.strerror)) from None
            raise cut_short() from None


def _open(source: Path | bytes) -> IO[bytes]:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if (suffix := source.suffix.lower()) in formats.UNSUPPORTED_SUFFIXES:
        raise PhotoError(Cause.UNSUPPORTED, f"{suffix} files cannot be read; export the photo as TIFF, PNG or JPEG")
    try:
        return source.open("rb")
    except OSError as error:
        raise PhotoError(Cause.UNREADABLE, error.strerror or str(error)) from None
    except ValueError:
        raise PhotoError(Cause.UNREADABLE, "no file can have this name") from None


def _decode(file: IO[bytes], min_side: int | None) -> Photo:
    if not (head := _read_from_start(file, formats.HEADER_BYTES)):
        raise PhotoError(Cause.NOT_AN_IMAGE, "the file is empty")
    if formats.has_dicom_preamble(head) or head.startswith(_DICOM_FIRST_GROUPS):
        from defnet_deploy.imaging.decoding.dicom import read_dicom

        return read_dicom(file, min_side)
    if head.startswith(formats.TIFF_SIGNATURES):
        from defnet_deploy.imaging.decoding.tiff import read_tiff

        return Photo(read_tiff(file))
    if head.startswith(_GZIP_SIGNATURE):
        return _decode(io.BytesIO(_unzipped_ppm(file)), min_side)

    try:
        image = Image.open(file, formats=_PILLOW_FORMATS)
    except UnidentifiedImageError:
        if head.startswith(b"\xff\xd8\xff"):
            jpeg = Jpeg(_read_from_start(file))  # Pillow does not know deep ones.
            if jpeg.is_lossless:
                admit(jpeg.height, jpeg.width)
                return Photo(to_rgb(jpeg.decode()))
        if formats.PICTURE_SIGNATURE.match(head):
            raise PhotoError(Cause.DAMAGED, "the picture's header is broken") from None
        raise PhotoError(Cause.NOT_AN_IMAGE, "the content is in no known picture format") from None
    admit(image.height, image.width)
    if _has_further_pictures(image):
        raise several_pictures()

    if image.format in ("JPEG", "MPO"):
        return Jpeg(_read_from_start(file)).photo(min_side, orientation_of(image))
    # Pillow keeps only the top 8 of 16 bits, which leaves 12-bit colour nearly black.
    if image.format in ("PPM", "JPEG2000") or (image.format == "PNG" and head[24] == 16):
        content = _read_from_start(file)
        if image.format == "JPEG2000":
            refuse_zeroed(content[content.find(b"\xff\x4f\xff\x51") :])
        rgb = from_opencv(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED))
    elif image.format == "PNG" and png.is_plain(image):
        rgb = png.decode_png(content := _read_from_start(file))
    else:
        return Photo(upright(from_pillow(image), orientation_of(image)))
    return Photo(upright(rgb, orientation_of(png.tags_of(content) if image.format == "PNG" else image)))


def _read_from_start(file: IO[bytes], count: int = -1) -> bytes:
    file.seek(0)
    content = file.read(count)
    file.seek(0)
    return content


def _unzipped_ppm(file: IO[bytes]) -> bytes:
    """No more is unpacked than the header's size can explain."""
    with gzip.GzipFile(fileobj=file) as unzipped:
        header = unzipped.read(_PPM_HEADER_BYTES)
        try:
            width, height = Image.open(io.BytesIO(header), formats=("PPM",)).size
        except UnidentifiedImageError:
            raise PhotoError(Cause.UNSUPPORTED, "of gzipped files, only PPM is read; unpack it") from None
        admit(height, width)
        bytes_per_pixel = 18 if header.startswith((b"P2", b"P3")) else 6  # as text, or 16-bit colour
        content = header + unzipped.read(bytes_per_pixel * height * width)
        if unzipped.read(1):
            raise PhotoError(Cause.DAMAGED, "it unpacks to far more than its picture")
    return content


def _has_further_pictures(image: Any) -> bool:
    """Cameras put a preview into their JPEGs, which is no second photo."""
    if image.format != "MPO":
        return bool(getattr(image, "is_animated", False))
    size = image.size
    for index, entry in enumerate(image.mpinfo[0xB002]):
        if index and "Thumbnail" not in entry["Attribute"]["MPType"]:
            with suppress(OSError, ValueError, SyntaxError):  # Editors drop a preview, and keep its entry.
                image.seek(index)
                if max(image.size) > LARGEST_PREVIEW * max(size):
                    return True
    image.seek(0)
    return False


def orientation_of(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, TypeError, ValueError):  # Viewers, too, show such a photo as it is stored.
        return 1
