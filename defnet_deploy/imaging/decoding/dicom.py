"""Ophthalmic DICOM. No message quotes a tag, since any may name the patient."""

import io
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

import cv2
import imagecodecs
import numpy as np
import pydicom
from PIL import Image
from pydicom import uid
from pydicom.encaps import generate_fragments
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut, convert_color_space
from pydicom.pixels.utils import pixel_array

from defnet_deploy.arrays import Pixels
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.imaging.decoding.jpeg import Jpeg
from defnet_deploy.imaging.decoding.limits import admit
from defnet_deploy.imaging.decoding.photo import (
    Eye,
    Photo,
    cut_short,
    inverted,
    refuse_zeroed,
    several_pictures,
    to_rgb,
)

_JPEG_LS_FRAME = b"\xff\xf7"
_PIXEL_TAGS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")


def read_dicom(file: IO[bytes], min_side: int | None) -> Photo:
    try:
        return _read(file, min_side)
    except (PhotoError, MemoryError):
        raise
    except Exception as error:
        # In a damaged file one tag can swallow others, and pydicom's messages quote tags.
        raise PhotoError(Cause.DAMAGED, f"the DICOM file is cut short or corrupt ({type(error).__name__})") from None


def _read(file: IO[bytes], min_side: int | None) -> Photo:
    header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    syntax = uid.UID(header.file_meta.get("TransferSyntaxUID") or uid.ImplicitVRLittleEndian)
    header.file_meta.TransferSyntaxUID = syntax
    _require_one_readable_picture(header, syntax)
    admit(header.Rows, header.Columns)

    file.seek(0)
    data = pydicom.dcmread(file, force=True)
    data.file_meta.TransferSyntaxUID = syntax
    if not any(tag in data for tag in _PIXEL_TAGS):
        raise PhotoError(Cause.DAMAGED, "the DICOM file ends before its picture")
    is_stream = syntax.is_compressed and syntax != uid.RLELossless
    stored = _from_stream(data) if is_stream else _from_array(data)
    photo = stored.photo(min_side) if isinstance(stored, Jpeg) else Photo(_as_displayed(stored, data))
    pixel_size_um = _pixel_size_um(data) if photo.shape == (data.Rows, data.Columns) else None
    return replace(photo, pixel_size_um=pixel_size_um, eye=_eye(data), dicom_header=header)


def _as_displayed(pixels: Pixels, data: pydicom.Dataset) -> Pixels:
    if pixels.dtype.kind == "i":
        pixels = pixels.astype(np.int32) - min(0, int(np.percentile(pixels, 1)))
    if data.PhotometricInterpretation == "PALETTE COLOR":
        pixels = apply_color_lut(pixels[..., 0] if pixels.ndim == 3 else pixels, data)
    elif data.PhotometricInterpretation == "MONOCHROME1":
        pixels = inverted(pixels)
    return to_rgb(pixels)


def _require_one_readable_picture(header: pydicom.Dataset, syntax: uid.UID) -> None:
    if "Rows" not in header or "Columns" not in header:
        raise PhotoError(Cause.NOT_AN_IMAGE, "the DICOM file holds no picture")
    if syntax in uid.MPEGTransferSyntaxes:
        raise PhotoError(Cause.UNSUPPORTED, f"the DICOM file holds a video ({syntax.name}), not a photo")
    if int(header.get("NumberOfFrames") or 1) > 1:
        raise several_pictures()
    try:
        get_decoder(syntax)
    except NotImplementedError:
        name = syntax.name if syntax.name != syntax else "a private compression"
        raise PhotoError(Cause.UNSUPPORTED, f"{name} cannot be read; export the photo uncompressed") from None
    colours = str(header.get("PhotometricInterpretation"))
    if header.get("SamplesPerPixel") == 1 and colours.startswith(("RGB", "YBR")):
        raise PhotoError(Cause.UNSUPPORTED, "the DICOM file claims colour, but one sample per pixel")
    is_plain = colours in ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT", "PALETTE COLOR")
    if not (is_plain or colours.startswith("MONOCHROME") or syntax in uid.JPEGTransferSyntaxes):
        raise PhotoError(Cause.UNSUPPORTED, "the DICOM file's colour space cannot be read; export the photo as RGB")


def _from_array(data: pydicom.Dataset) -> Pixels:
    pixels = pixel_array(data, raw=True, view_only=True)
    if pixels.ndim > 2 + (data.SamplesPerPixel > 1):
        raise several_pictures()
    stored = 0 if data.file_meta.TransferSyntaxUID.is_compressed else len(data.get("PixelData", b""))
    if stored > 1.05 * pixels.nbytes + 2:
        raise PhotoError(Cause.DAMAGED, "the DICOM file holds more pixels than its size tags say")
    return _to_true_colours(pixels, data)


def _from_stream(data: pydicom.Dataset) -> Pixels | Jpeg:
    """The stream knows its codec, size, layout and colours better than the tags do.

    An ordinary JPEG is left undecoded, so that it can be read at a reduced size like any other.
    """
    _, *fragments = generate_fragments(data.PixelData)
    if any(fragment.startswith(fragments[0][:4]) for fragment in fragments[1:]):
        raise several_pictures()
    stream = b"".join(fragments)
    if b"\xff\xd9" not in stream.rstrip(b"\0")[-1024:]:  # Each of these codecs has that end marker.
        raise cut_short()
    if not stream.startswith(b"\xff\xd8"):
        return _to_true_colours(_from_jpeg_2000(stream, data), data)
    if data.file_meta.TransferSyntaxUID in uid.JPEGLSTransferSyntaxes and _JPEG_LS_FRAME in stream[:4096]:
        return _to_true_colours(_from_jpeg_ls(stream, data), data)
    jpeg = Jpeg(stream)
    admit(jpeg.height, jpeg.width)
    may_be_rgb = data.PhotometricInterpretation == "RGB" and not (jpeg.states_its_colours or jpeg.is_subsampled)
    if jpeg.is_lossless or may_be_rgb:
        return _to_true_colours(jpeg.decode(as_rgb=True), data)
    return jpeg.decode() if data.PhotometricInterpretation in ("PALETTE COLOR", "MONOCHROME1") else jpeg


def _from_jpeg_2000(stream: bytes, data: pydicom.Dataset) -> Pixels:
    """Unlike pydicom's default decoder, OpenCV's takes HTJ2K and deep colour; but no signed pixels."""
    refuse_zeroed(stream)
    admit(*Image.open(io.BytesIO(stream), formats=("JPEG2000",)).size)
    if data.PixelRepresentation:
        return pixel_array(data, raw=True)
    if (pixels := cv2.imdecode(np.frombuffer(stream, np.uint8), cv2.IMREAD_UNCHANGED)) is None:
        raise cut_short()
    return pixels[..., 2::-1] if pixels.ndim == 3 else pixels


def _from_jpeg_ls(stream: bytes, data: pydicom.Dataset) -> Pixels:
    admit(*struct.unpack_from(">HH", stream, stream.index(_JPEG_LS_FRAME) + 5))
    pixels: Pixels = imagecodecs.jpegls_decode(stream)
    is_planar = pixels.shape == (data.SamplesPerPixel, data.Rows, data.Columns)
    return np.moveaxis(pixels, 0, -1) if is_planar else pixels


def _to_true_colours(stored: Pixels, data: pydicom.Dataset) -> Pixels:
    """Where a picture is black, RGB is 0 and YCbCr is 128 in two channels. The tag decides only if nothing is black."""
    if stored.ndim == 2 or stored.dtype != np.uint8 or data.SamplesPerPixel == 1:
        return stored
    sample = stored[::8, ::8].reshape(-1, 3)
    first, *others = np.median(sample[sample[:, 0] <= np.percentile(sample[:, 0], 5)], axis=0)
    is_ycbcr = str(data.PhotometricInterpretation).startswith("YBR_FULL")
    if first < 32 and (max(others) < 32 or 112 < min(others) <= max(others) < 144):
        is_ycbcr = min(others) > 112
    return convert_color_space(stored, "YBR_FULL", "RGB") if is_ycbcr else stored


def _eye(data: pydicom.Dataset) -> Eye | None:
    """The picture's own tag comes before that of its series."""
    sides = data.get("ImageLaterality"), *_in_groups(data, "FrameAnatomySequence", "FrameLaterality")
    side = str(next(filter(None, sides), data.get("Laterality"))).strip().upper()
    return "left" if side in ("L", "OS") else "right" if side in ("R", "OD") else None


def _in_groups(data: pydicom.Dataset, sequence: str, tag: str) -> Iterator[Any]:
    """The one frame's functional group comes before the shared one."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        for group in data.get(groups) or ():
            yield from (item.get(tag) for item in group.get(sequence) or ())


def _pixel_size_um(data: pydicom.Dataset) -> float | None:
    try:
        spacings = data.get("PixelSpacing"), *_in_groups(data, "PixelMeasuresSequence", "PixelSpacing")
        rows_mm, columns_mm = map(float, next(filter(None, spacings)))
    except (StopIteration, AttributeError, TypeError, ValueError):
        return None
    is_square = rows_mm > 0 and abs(rows_mm - columns_mm) <= 0.01 * rows_mm
    return 1000 * rows_mm if is_square else None
