"""Each output of a segmentation, as a file's bytes."""

from collections.abc import Callable

from defnet_deploy.imaging.writing import colour_picture, mask_png, overlay, probability_png
from defnet_deploy.results.naming import Output
from defnet_deploy.segmenter import Segmentation

ENCODERS: dict[Output, Callable[[Segmentation], bytes]] = {
    "mask": lambda result: mask_png(result.mask),
    "probability": lambda result: probability_png(result.probability),
    "overlay": lambda result: colour_picture(overlay(result.canvas.photo.full_size(), result.mask, result.fov), ".jpg"),
    "fov": lambda result: mask_png(result.fov),
}
