"""The forms in which a program can hand over a photo."""

import io
import os
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np
from PIL import Image

from defnet_deploy.arrays import Pixels
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.imaging.decoding.limits import admit
from defnet_deploy.imaging.decoding.photo import Photo, cut_short, from_pillow, to_rgb, upright
from defnet_deploy.imaging.decoding.reading import orientation_of

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | Pixels
Held: TypeAlias = Path | bytes | Photo


def take(source: Source | Photo) -> Held:
    """What no longer depends on the caller, who may close the file or reuse the array. Raises `PhotoError`."""
    match source:
        case Photo():
            return source
        case str() | os.PathLike():
            return Path(os.fsdecode(source))
        case bytes() | bytearray() | memoryview():
            return bytes(source)
        case np.ndarray():
            rgb = to_rgb(source)
            admit(rgb.shape[0], rgb.shape[1])
            return Photo(rgb.copy() if np.may_share_memory(rgb, source) else rgb)
        case Image.Image():
            return _from_image(source)
        case io.TextIOBase():
            raise PhotoError(Cause.UNSUPPORTED, 'the file is open as text; open it with "rb"')
    try:
        if isinstance(content := getattr(source, "read", lambda: None)(), bytes):
            return content
    except (OSError, ValueError, TypeError) as error:
        raise PhotoError(Cause.UNREADABLE, str(error)) from None
    expected = "a path, bytes, a binary file, a Pillow image or a NumPy array"
    raise PhotoError(Cause.UNSUPPORTED, f"expected {expected}, not {type(source).__name__}")


def _from_image(image: Image.Image) -> Photo:
    admit(image.height, image.width)
    try:
        image.load()
    except (ValueError, AttributeError, AssertionError):
        raise PhotoError(Cause.UNREADABLE, "the Pillow image, or its file, is closed") from None
    except (OSError, SyntaxError):
        raise cut_short() from None
    is_deep = image.mode.startswith(("I", "F"))  # Pillow would clip these at 255.
    return Photo(upright(to_rgb(np.array(image)) if is_deep else from_pillow(image), orientation_of(image)))
