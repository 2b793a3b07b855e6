"""Reads a sample's photo, label and field of view, and checks that they belong together."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from defnet_deploy.arrays import Mask, Shape
from defnet_deploy.datasets.catalogue import Sample
from defnet_deploy.errors import DefnetError, PhotoError
from defnet_deploy.imaging.canvases.canvas import Canvas, prepare
from defnet_deploy.imaging.markings import read_marking
from defnet_deploy.settings import Preprocessing

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labelled:
    canvas: Canvas
    vessels: Mask
    fov: Mask
    """The set's own mask if it has one, else the retina as found."""


def read_label(path: Path, shape: Shape, *, shades_are_probabilities: bool = False) -> Mask:
    try:
        marked = read_marking(path, shades_are_probabilities=shades_are_probabilities)
    except PhotoError as error:
        raise DefnetError(f"{path}: {error}") from None
    if marked.shape != shape:
        raise DefnetError(f"{path} is {marked.shape[1]} x {marked.shape[0]}, but its photo is {shape[1]} x {shape[0]}")
    return marked


def _read_fov(path: Path, canvas: Canvas) -> Mask:
    fov, retina = read_label(path, canvas.photo.shape), canvas.fov()
    outline = np.count_nonzero(fov[1:] != fov[:-1]) + np.count_nonzero(fov[:, 1:] != fov[:, :-1])
    if fov[retina].mean() < 0.5 or outline > 12 * canvas.retina.diameter:  # A disc's is 4 diameters.
        raise DefnetError(f"{path} is no field-of-view mask: those are solid white over the retina")
    return fov


def prepare_sample(sample: Sample, settings: Preprocessing) -> Canvas:
    try:
        return prepare(sample.photo, settings)
    except PhotoError as error:
        raise DefnetError(f"{sample.photo}: {error}") from None


def _load_marked(sample: Sample, settings: Preprocessing, rule: str) -> tuple[Canvas, Mask]:
    canvas = prepare_sample(sample, settings)
    marked = read_label(sample.label, canvas.photo.shape)
    if marked[canvas.retina.box.slices].mean() > 0.5:
        raise DefnetError(f"{sample.label} is mostly white; {rule}")
    return canvas, marked


def load_outlined(sample: Sample, settings: Preprocessing) -> tuple[Canvas, Mask]:
    """A photo, and its lesions."""
    return _load_marked(sample, settings, "lesions must be white on black")


def load_sample(sample: Sample, settings: Preprocessing) -> Labelled:
    canvas, vessels = _load_marked(sample, settings, "labels must be white vessels on black")
    if not vessels.any():
        logger.warning("%s marks no vessels", sample.label)
    return Labelled(canvas, vessels, _read_fov(sample.mask, canvas) if sample.mask else canvas.fov())
