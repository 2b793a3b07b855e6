"""PNG photos, through libpng, which takes three fifths of Pillow's time."""

import io
from collections.abc import Iterator

import imagecodecs
from PIL import Image

from defnet_deploy.arrays import Pixels
from defnet_deploy.imaging.photo import to_rgb

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER, _DATA, _END = b"IHDR", b"IDAT", b"IEND"
_OF_TAGS = (_HEADER, b"eXIf", b"tEXt", b"zTXt", b"iTXt")
_NO_DATA = b"\0\0\0\0IDAT\x35\xaf\x06\x1e"


def is_plain(image: Image.Image) -> bool:
    """Whether its pixels are stored as they are shown, with no palette and no colour that stands for transparent."""
    return image.mode in ("RGB", "RGBA", "L", "LA") and "transparency" not in image.info


def decode_png(content: bytes) -> Pixels:
    """For a plain one. libpng gets only the pixels' chunks, since it would remark on many a camera's others."""
    return to_rgb(imagecodecs.png_decode(b"".join((_SIGNATURE, *_chunks(content, (_HEADER, _DATA, _END))))))


def tags_of(content: bytes) -> Image.Image:
    """An image with the file's tags only. Some may follow the pixels, which Pillow would decode to get there."""
    tags = Image.open(io.BytesIO(b"".join((_SIGNATURE, *_chunks(content, _OF_TAGS), _NO_DATA))), formats=("PNG",))
    blank = Image.new("1", (0, 0))
    blank.info = tags.info
    return blank


def _chunks(content: bytes, kinds: tuple[bytes, ...]) -> Iterator[memoryview]:
    position, kind = len(_SIGNATURE), _HEADER
    while kind not in (_END, b""):
        length, kind = int.from_bytes(content[position : position + 4]), content[position + 4 : position + 8]
        if kind in kinds:
            yield memoryview(content)[position : position + length + 12]
        position += length + 12
