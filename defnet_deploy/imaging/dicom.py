"""Ophthalmic DICOM. Only the pixels and their size leave this module, never a patient's tags."""

import io
from importlib.util import find_spec
from typing import IO

import cv2
import numpy as np
import pydicom
from PIL import Image
from pydicom import uid
from pydicom.encaps import get_frame
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut, convert_color_space

from defnet_deploy.arrays import Pixels
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.extras import install_hint
from defnet_deploy.imaging.jpeg import Jpeg
from defnet_deploy.imaging.limits import admit
from defnet_deploy.imaging.photo import Photo, cut_short, several_pictures, to_rgb, white_level

_PIXEL_TAGS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")


def read_dicom(file: IO[bytes]) -> Photo:
    try:
        return _read(file)
    except (PhotoError, MemoryError):
        raise
    except Exception as error:
        # In a damaged file one tag can swallow others, and pydicom's messages quote tags.
        raise PhotoError(Cause.DAMAGED, f"the DICOM file is cut short or corrupt ({type(error).__name__})") from None


def _read(file: IO[bytes]) -> Photo:
    header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    syntax = uid.UID(header.file_meta.get("TransferSyntaxUID") or uid.ImplicitVRLittleEndian)
    _require_one_readable_picture(header, syntax)
    admit(header.Rows, header.Columns)

    file.seek(0)
    data = pydicom.dcmread(file, force=True)
    data.file_meta.TransferSyntaxUID = syntax
    if not any(tag in data for tag in _PIXEL_TAGS):
        raise PhotoError(Cause.DAMAGED, "the DICOM file ends before its picture")
    if syntax in uid.JPEGTransferSyntaxes:
        pixels = _from_jpeg(data)
    elif syntax in uid.JPEGLSTransferSyntaxes:
        pixels = _from_jpeg_ls(data)
    elif syntax in uid.JPEG2000TransferSyntaxes and not data.PixelRepresentation:
        pixels = _from_jpeg_2000(data)
    else:
        pixels = data.pixel_array  # already RGB, even where the tag says YBR
        if pixels.ndim > 2 + (data.SamplesPerPixel > 1):
            raise several_pictures()
    if data.PhotometricInterpretation == "PALETTE COLOR":
        pixels = apply_color_lut(pixels[..., 0] if pixels.ndim == 3 else pixels, data)
    elif data.PhotometricInterpretation == "MONOCHROME1":
        pixels = _inverted(pixels)
    has_its_size = pixels.shape[:2] == (data.Rows, data.Columns)
    return Photo(to_rgb(pixels), pixel_size_um=_pixel_size_um(data) if has_its_size else None)


def _require_one_readable_picture(header: pydicom.Dataset, syntax: uid.UID) -> None:
    if "Rows" not in header or "Columns" not in header:
        raise PhotoError(Cause.NOT_AN_IMAGE, "the DICOM file holds no picture")
    if syntax in uid.MPEGTransferSyntaxes:
        raise PhotoError(Cause.UNSUPPORTED, f"the DICOM file holds a video ({syntax.name}), not a photo")
    if int(header.get("NumberOfFrames") or 1) > 1:
        raise several_pictures()
    if syntax in uid.JPEGLSTransferSyntaxes and not find_spec("imagecodecs"):
        raise PhotoError(Cause.UNSUPPORTED, f"{syntax.name} needs another decoder; {install_hint('dicom')}")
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


def _from_jpeg(data: pydicom.Dataset) -> Pixels:
    """The stream knows its size, layout and colours better than the tags do."""
    jpeg = Jpeg(get_frame(data.PixelData, 0, number_of_frames=1))
    admit(jpeg.height, jpeg.width)
    if jpeg.is_lossless:
        return _as_tagged(jpeg.decode(), data)
    if data.PhotometricInterpretation == "RGB" and not (jpeg.states_its_colours or jpeg.is_subsampled):
        stored = jpeg.decode(as_rgb=True)
        # Only the picture can tell: where it is darkest, RGB is black, and YCbCr is 128 in two channels.
        sample = stored[::8, ::8].reshape(-1, 3)
        darkest = np.median(sample[sample[:, 0] <= np.percentile(sample[:, 0], 5)], axis=0)
        if darkest[1:].min() < darkest[0] + 40:
            return stored
    return jpeg.decode()


def _whole_stream(data: pydicom.Dataset) -> bytes:
    stream = get_frame(data.PixelData, 0, number_of_frames=1)
    if b"\xff\xd9" not in stream[-64:]:  # the end marker
        raise cut_short()
    return stream


def _from_jpeg_2000(data: pydicom.Dataset) -> Pixels:
    """Unlike pydicom's default decoder, OpenCV's takes HTJ2K and deep colour."""
    stream = _whole_stream(data)
    admit(*Image.open(io.BytesIO(stream), formats=("JPEG2000",)).size)
    if (pixels := cv2.imdecode(np.frombuffer(stream, np.uint8), cv2.IMREAD_UNCHANGED)) is None:
        raise cut_short()
    return _as_tagged(pixels[..., 2::-1], data) if pixels.ndim == 3 else pixels


def _from_jpeg_ls(data: pydicom.Dataset) -> Pixels:
    from imagecodecs import jpegls_decode

    pixels = jpegls_decode(_whole_stream(data))
    is_planar = pixels.shape == (data.SamplesPerPixel, data.Rows, data.Columns)
    return _as_tagged(np.moveaxis(pixels, 0, -1) if is_planar else pixels, data)


def _as_tagged(pixels: Pixels, data: pydicom.Dataset) -> Pixels:
    """For streams that store their channels as they were given."""
    is_ycbcr = data.PhotometricInterpretation.startswith("YBR_FULL")
    return convert_color_space(pixels, "YBR_FULL", "RGB") if is_ycbcr else pixels


def _inverted(pixels: Pixels) -> Pixels:
    """About the depth in use, since BitsStored is often just the size of the container."""
    top = max(white_level(pixels), np.percentile(pixels, 99))
    inverted: Pixels = np.rint((top - pixels.astype(np.float32)).clip(min=0)).astype(np.uint16)
    return inverted


def _pixel_size_um(data: pydicom.Dataset) -> float | None:
    try:
        rows_mm, columns_mm = map(float, data.PixelSpacing)
    except (AttributeError, TypeError, ValueError):
        return None
    is_square = rows_mm > 0 and abs(rows_mm - columns_mm) <= 0.01 * rows_mm
    return 1000 * rows_mm if is_square else None
