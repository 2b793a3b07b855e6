"""A decoded photo, and the rules that bring any pixel layout to 8-bit RGB."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import cv2
import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray
from PIL import Image

from defnet_deploy.arrays import Pixels, Shape
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.files import content_digest

if TYPE_CHECKING:
    from pydicom import Dataset

Eye: TypeAlias = Literal["left", "right"]

LARGEST_PREVIEW = 0.9
"""Of the photo's side; a larger picture in the same file is another photo."""
DIGEST_SIDE = 864
"""The `min_side` at which a photo's pixels are digested. Stored digests rest on it, so it may never change."""
_DEPTHS = (1, 8, 10, 12, 14, 16)


@dataclass(frozen=True)
class Photo:
    rgb: Pixels
    """As displayed, but `reduction` times smaller than the file."""
    reduction: int = 1
    pixel_size_um: float | None = None
    decode_in_full: Callable[[], Pixels] | None = None
    """Only a reduced photo has this."""
    eye: Eye | None = None
    """If the file says which."""
    dicom_header: "Dataset | None" = field(default=None, repr=False)
    """It names the patient, and serves only for a DICOM result."""
    decode_for_digest: Callable[[], Pixels] | None = None
    """Only a photo that was reduced otherwise than for `DIGEST_SIDE` has this."""

    def digest(self) -> str:
        """A digest of the pixels, which is the same whatever the file's tags, and whichever model reads it."""
        rgb = np.ascontiguousarray(self.decode_for_digest() if self.decode_for_digest else self.rgb)
        # A strong hash of some rows and a checksum of all take a tenth of the time of a strong hash of all.
        return content_digest(f"{self.shape} {isal_zlib.crc32(rgb.data)}".encode() + rgb[::16].tobytes())

    def full_size(self) -> Pixels:
        return self.decode_in_full() if self.decode_in_full else self.rgb

    @property
    def shape(self) -> Shape:
        """The file's own height and width, as displayed."""
        return self.rgb.shape[0] * self.reduction, self.rgb.shape[1] * self.reduction


def cut_short() -> PhotoError:
    return PhotoError(Cause.DAMAGED, "the file is cut short or corrupt")


def refuse_zeroed(stream: bytes) -> None:
    """For JPEG 2000, whose decoder notices nothing. Arithmetic coding never yields such a run."""
    if bytes(2048) in stream.rstrip(b"\0").removesuffix(b"\xff\xd9"):
        raise cut_short()


def several_pictures() -> PhotoError:
    return PhotoError(Cause.UNSUPPORTED, "the file holds several pictures; save one per file")


def from_pillow(image: Image.Image) -> Pixels:
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return to_rgb(np.asarray(image if image.mode == mode else image.convert(mode)))


def from_opencv(decoded: NDArray[Any] | None) -> Pixels:
    if decoded is None:
        raise cut_short()
    return cv2.cvtColor(to_rgb(decoded), cv2.COLOR_BGR2RGB)


def to_rgb(pixels: NDArray[Any]) -> Pixels:
    """Convert grey or RGB, with or without alpha, of any depth."""
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4 or pixels.size == 0 or pixels.dtype.kind not in "buif":
        raise PhotoError(Cause.UNSUPPORTED, f"expected height x width x RGB, not {pixels.dtype} {pixels.shape}")
    if pixels.shape[2] in (2, 4):
        pixels, opaque = pixels[..., :-1], pixels[..., -1:] > pixels[..., -1].max() / 2
        # Some writers leave an unused alpha channel at zero.
        if opaque.any():
            pixels = pixels * opaque
    pixels = np.ascontiguousarray(pixels if pixels.dtype == np.uint8 else _to_eight_bits(pixels))
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.shape[2] == 1 else pixels


def white_level(pixels: NDArray[Any]) -> float:
    """The top of the depth really used: cameras store 10 to 14 bits in 16-bit files.

    Hot pixels and burnt-in captions lie beyond it, but unlike a photo's own highlights, nothing leads up to them.
    """
    step = max(1, max(pixels.shape) // 512)
    sample = pixels[::step, ::step].astype(np.float32)
    values = sample[(sample > 0) & np.isfinite(sample)]
    values = values[values < values.max(initial=0)]  # A white background or banner is one flat value.
    for bits in _DEPTHS:
        beyond = values[values >= 2**bits]
        if len(beyond) <= 0.02 * len(values) and np.count_nonzero(beyond < 2 ** (bits + 1)) <= 1e-4 * len(values):
            return 2.0**bits - 1
    return float(values.max())


def inverted(pixels: NDArray[Any]) -> NDArray[Any]:
    """About the depth in use, since the stated depth is often just the size of the container."""
    top = max(white_level(pixels), float(np.percentile(pixels[::4, ::4], 99)))
    return np.asarray((top - pixels.astype(np.float32)).clip(min=0))


def _to_eight_bits(pixels: NDArray[Any]) -> Pixels:
    """Band by band, since floats of a whole large photo would take gigabytes."""
    result, gain = np.empty(pixels.shape, np.uint8), 255 / white_level(pixels)
    for top in range(0, len(pixels), 256):
        band = np.nan_to_num(pixels[top : top + 256].astype(np.float32), copy=False, posinf=0, neginf=0).clip(min=0)
        result[top : top + 256] = cv2.convertScaleAbs(band, alpha=gain).reshape(band.shape)
    return result


def upright(pixels: Pixels, orientation: int) -> Pixels:
    """Apply an EXIF orientation."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)
