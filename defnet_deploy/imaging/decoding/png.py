"""PNG photos, through libspng, which takes three fifths of Pillow's time."""

import io
import zlib
from collections.abc import Iterator

import imagecodecs
from PIL import Image

from defnet_deploy.arrays import Pixels
from defnet_deploy.imaging.decoding.formats import PNG_SIGNATURE
from defnet_deploy.imaging.decoding.photo import to_rgb

_OF_PIXELS = (b"IHDR", b"IDAT", b"IEND")
_OF_TAGS = (b"IHDR", b"eXIf", b"tEXt", b"zTXt", b"iTXt")
_NO_DATA = b"\0\0\0\0IDAT\x35\xaf\x06\x1e"


def is_plain(image: Image.Image) -> bool:
    """Whether its pixels are stored as they are shown, with no palette and no colour that stands for transparent."""
    return image.mode in ("RGB", "RGBA", "L") and "transparency" not in image.info


def decode_png(content: bytes) -> Pixels:
    """For a plain one. The decoder gets only the pixels' chunks, since it is strict about others that do not matter."""
    return to_rgb(imagecodecs.spng_decode(b"".join((PNG_SIGNATURE, *_chunks(content, _OF_PIXELS)))))


def tags_of(content: bytes) -> Image.Image:
    """An image with the file's tags only. Some may follow the pixels, which Pillow would decode to get there."""
    sound = (chunk for chunk in _chunks(content, _OF_TAGS) if zlib.crc32(chunk[4:-4]).to_bytes(4) == chunk[-4:])
    blank = Image.new("1", (0, 0))
    blank.info = Image.open(io.BytesIO(b"".join((PNG_SIGNATURE, *sound, _NO_DATA))), formats=("PNG",)).info
    return blank


def _chunks(content: bytes, kinds: tuple[bytes, ...]) -> Iterator[memoryview]:
    start, kind = len(PNG_SIGNATURE), b"IHDR"
    while kind not in (b"IEND", b""):
        kind, end = content[start + 4 : start + 8], start + int.from_bytes(content[start : start + 4]) + 12
        if kind in kinds:
            yield memoryview(content)[start:end]
        start = end
