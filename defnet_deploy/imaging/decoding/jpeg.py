"""JPEG, decoded strictly and no larger than needed.

Pillow and OpenCV fill a damaged JPEG's lost rows with grey and report success; libjpeg's warnings reveal it. But strict
decoding stops at the first warning, so the harmless quirks of camera firmware are mended first: they would hide damage.
"""

import io
import re
import struct
from functools import partial

import imagecodecs
import simplejpeg
from PIL import Image

from defnet_deploy.arrays import Pixels
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.imaging.decoding.photo import DIGEST_SIDE, Photo, cut_short, from_pillow, to_rgb, upright

_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")
_ANY_MARKER = re.compile(rb"\xff[\xc0-\xfe]")
_START, _END = b"\xff\xd8", b"\xff\xd9"
_WITHOUT_LENGTH = range(0xD0, 0xDA)
_SCAN, _JFIF, _ADOBE = 0xDA, 0xE0, 0xEE
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SEQUENTIAL, _LOSSLESS = (0xC0, 0xC1), 0xC3
_ADOBE_RGB = b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0\0"
_DAMAGE = re.compile("Corrupt|Premature|Inconsistent")
_BYTES_BEFORE_END = re.compile(r"(\d+) extraneous bytes before marker 0xd9")
_MOST_STRAY_BYTES = 99  # More mean that the decoder lost its way, and finished early.


class Jpeg:
    def __init__(self, content: bytes) -> None:
        segments: list[bytearray] = []
        position, frame = len(_START), None
        self.states_its_colours = False
        while not segments or segments[-1][1] != _SCAN:
            if not (found := _MARKER.search(content, position)):  # This passes over stray bytes.
                raise cut_short()
            position = found.end() + int.from_bytes(content[found.end() : found.end() + 2])
            segments.append(segment := bytearray(content[found.start() : position]))
            if segment[1] in _FRAMES:
                frame = segment
            elif segment[1] == _JFIF and segment[4:9] == b"JFIF\0":
                self.states_its_colours, segment[9] = True, 1  # the only major version
            elif segment[1] == _ADOBE and segment[4:9] == b"Adobe" and len(segment) > 15:
                self.states_its_colours, segment[15] = True, segment[15] if segment[15] <= 2 else 1
        if frame is None:
            raise cut_short()
        self._bits, self.height, self.width, self._channels = struct.unpack_from(">BHHB", frame, 4)
        self.is_lossless = frame[1] == _LOSSLESS
        if self.is_lossless:  # Its channels are never converted, and libjpeg refuses to if a marker asks.
            segments = [segment for segment in segments if segment[1] not in (_JFIF, _ADOBE)]
        elif self._bits != 8:
            raise PhotoError(Cause.UNSUPPORTED, f"{self._bits}-bit JPEG cannot be read; export it as TIFF or PNG")
        if frame[1] in _SEQUENTIAL:
            segments[-1][-3:] = (0, 63, 0)  # Such a scan has no other parameters, whatever it says.
        self.is_subsampled = len(set(frame[11::3])) > 1
        self._can_shrink = not self.is_lossless and self._channels != 4
        self._content = b"".join((_START, *segments, memoryview(content)[position:]))

    def photo(self, min_side: int | None, orientation: int = 1) -> Photo:
        """The picture as it is displayed, reduced as far as `min_side` allows."""
        reduction = self._reduction_for(min_side)

        def displayed(factor: int) -> Pixels:
            return upright(self.decode(factor), orientation)

        in_full, for_digest = (
            None if factor == reduction else partial(displayed, factor)
            for factor in (1, self._reduction_for(DIGEST_SIDE))
        )
        return Photo(displayed(reduction), reduction, decode_in_full=in_full, decode_for_digest=for_digest)

    def _reduction_for(self, min_side: int | None) -> int:
        """The largest factor that keeps the longer side at `min_side` and the pixel grids aligned."""
        if min_side is None or not self._can_shrink:
            return 1
        exact = (factor for factor in (8, 4, 2) if self.height % factor == 0 and self.width % factor == 0)
        return next((factor for factor in exact if max(self.height, self.width) >= factor * min_side), 1)

    def decode(self, reduction: int = 1, *, as_rgb: bool = False) -> Pixels:
        """`as_rgb` takes the stored channels for red, green and blue, where the stream does not say."""
        content = _START + _ADOBE_RGB + self._content[len(_START) :] if as_rgb or self.is_lossless else self._content
        if self._bits != 8:
            return _deep_lossless(content, self._bits)
        height, width = self.height // reduction, self.width // reduction
        rgb = _despite_padding(content, height, width, "GRAY" if self._channels == 1 else "RGB")
        if rgb is not None and self._channels != 4:
            return to_rgb(rgb)
        # Pillow converts inks, and takes rare layouts that the strict decoder does not.
        image = Image.open(io.BytesIO(content), formats=("JPEG",))
        image.draft(None, (width, height))
        return from_pillow(image)


def _deep_lossless(content: bytes, bits: int) -> Pixels:
    """Gives uint16 pixels."""
    pixels: Pixels = imagecodecs.jpeg8_decode(content)
    if (pixels[-1] == 2 ** (bits - 1)).all():  # This decoder is lenient, and fills lost rows with grey.
        raise cut_short()
    return pixels


def _despite_padding(content: bytes, height: int, width: int, colours: str) -> Pixels | None:
    """None for a picture without known damage that only a lenient decoder will take."""
    complaints = []
    # If zeros stand for lost data, what is left without them ends early. But a few may belong to the picture.
    for zeros_kept in (None, 0, 8):
        try:
            trimmed = content if zeros_kept is None else _without_padding(content, zeros_kept)
            rgb: Pixels = simplejpeg.decode_jpeg(trimmed, colours, min_height=height, min_width=width)
            return rgb if rgb.shape[:2] == (height, width) else None
        except ValueError as error:
            complaints.append(str(error))
        stray = _BYTES_BEFORE_END.search(complaints[-1])
        if not _DAMAGE.search(complaints[0]) or (stray and int(stray[1]) <= _MOST_STRAY_BYTES):
            return None
        if "extraneous" not in complaints[0]:
            break
    raise PhotoError(Cause.DAMAGED, complaints[0])


def _without_padding(content: bytes, zeros_kept: int) -> bytes:
    parts, position = [], 0
    while marker := _ANY_MARKER.search(content, position):
        data = content[position : marker.start()]
        stripped = data.rstrip(b"\0")
        parts.append(data[: len(stripped) + stripped.endswith(b"\xff") + zeros_kept])  # In data, 0 follows 0xFF.
        position = marker.end()
        if marker[0][1] not in _WITHOUT_LENGTH:
            position += int.from_bytes(content[position : position + 2])
        parts.append(content[marker.start() : position])
        if marker[0] == _END:
            break
    return b"".join(parts)
