"""Reads a sample's photo, label and field of view, and checks that they belong together."""

from dataclasses import dataclass
from pathlib import Path

import cv2

from defnet_deploy.arrays import Mask, Shape
from defnet_deploy.datasets.catalogue import Sample
from defnet_deploy.errors import DefnetError, PhotoError
from defnet_deploy.imaging.canvas import Canvas, prepare
from defnet_deploy.imaging.reading import read_photo
from defnet_deploy.settings import Preprocessing


@dataclass(frozen=True)
class Labelled:
    canvas: Canvas
    vessels: Mask
    fov: Mask
    """The set's own mask if it has one, else the retina as found."""


def read_label(path: Path, shape: Shape) -> Mask:
    """The brighter half of the picture's range, so that 0/1 and 0/255 labels both work."""
    try:
        grey = cv2.cvtColor(read_photo(path).rgb, cv2.COLOR_RGB2GRAY)
    except PhotoError as error:
        raise DefnetError(f"{path}: {error}") from None
    if grey.shape != shape:
        raise DefnetError(f"{path} is {grey.shape[1]} x {grey.shape[0]}, but its photo is {shape[1]} x {shape[0]}")
    return grey > int(grey.max()) // 2


def load_sample(sample: Sample, settings: Preprocessing) -> Labelled:
    try:
        canvas = prepare(sample.photo, settings)
    except PhotoError as error:
        raise DefnetError(f"{sample.photo}: {error}") from None
    shape = canvas.photo.shape
    vessels = read_label(sample.label, shape)
    if vessels.mean() > 0.5:
        raise DefnetError(f"{sample.label} is mostly white; labels must be white vessels on black")
    return Labelled(canvas, vessels, read_label(sample.mask, shape) if sample.mask else canvas.fov())
