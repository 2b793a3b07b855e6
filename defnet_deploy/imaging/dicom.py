"""Ophthalmic DICOM. Only the pixels and their size leave this module, never a patient's tags."""

from typing import IO

import pydicom
from pydicom.encaps import get_frame
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut
from pydicom.uid import ImplicitVRLittleEndian, JPEGBaseline8Bit

from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.imaging.jpeg import decode_jpeg
from defnet_deploy.imaging.photo import Photo, check_size, to_rgb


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
    if "Rows" not in header or "Columns" not in header:
        raise PhotoError(Cause.NOT_AN_IMAGE, "the DICOM file holds no picture")
    check_size(header.Rows, header.Columns)
    if int(header.get("NumberOfFrames") or 1) > 1:
        raise PhotoError(Cause.UNSUPPORTED, "the DICOM file holds several frames, not one photo")

    file.seek(0)
    data = pydicom.dcmread(file, force=True)
    if "PixelData" not in data:
        raise PhotoError(Cause.DAMAGED, "the DICOM file ends before its picture")
    syntax = data.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian).value
    if not get_decoder(syntax).is_available:
        raise PhotoError(Cause.UNSUPPORTED, f"{syntax.name} needs another decoder: pip install python-gdcm")

    if syntax == JPEGBaseline8Bit:
        decode_jpeg(get_frame(data.PixelData, 0, number_of_frames=1), 1, 1)  # only to reveal damage
    pixels = data.pixel_array  # already RGB, even where the tag says YBR
    if data.PhotometricInterpretation == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, data)
    elif data.PhotometricInterpretation == "MONOCHROME1":
        pixels = (2**data.BitsStored - 1) - pixels
    return Photo(to_rgb(pixels), pixel_size_um=_pixel_size_um(data))


def _pixel_size_um(data: pydicom.Dataset) -> float | None:
    try:
        rows_mm, columns_mm = map(float, data.PixelSpacing)
    except (AttributeError, TypeError, ValueError):
        return None
    is_square = rows_mm > 0 and abs(rows_mm - columns_mm) <= 0.01 * rows_mm
    return 1000 * rows_mm if is_square else None
