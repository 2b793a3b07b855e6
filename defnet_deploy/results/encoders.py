"""Each output of a segmentation, as a file's bytes."""

from collections.abc import Callable

import numpy as np

from defnet_deploy.errors import PhotoError
from defnet_deploy.imaging.reading import read_photo
from defnet_deploy.imaging.writing import colour_picture, mask_png, overlay, probability_png
from defnet_deploy.results.naming import Output
from defnet_deploy.segmenter import Segmentation

ENCODERS: dict[Output, Callable[[Segmentation], bytes]] = {
    "mask": lambda result: mask_png(result.mask),
    "probability": lambda result: probability_png(result.probability),
    "overlay": lambda result: colour_picture(overlay(result.canvas.photo.full_size(), result.mask, result.fov), ".jpg"),
    "fov": lambda result: mask_png(result.fov),
}


def is_our_encoding(output: Output, content: bytes) -> bool:
    """For a file without a record. A paint program never writes the very bytes, or the JPEG header, that we would."""
    try:
        rgb = read_photo(content).rgb
    except PhotoError:
        return False
    if output == "overlay":
        header, start_of_scan, _ = colour_picture(rgb, ".jpg").partition(b"\xff\xda")
        return content.startswith(header + start_of_scan)
    levels = rgb[..., 0]
    return content == (probability_png(levels / np.float32(255)) if output == "probability" else mask_png(levels > 0))
