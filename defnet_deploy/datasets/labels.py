"""Reads a sample's photo, label and field of view, and checks that they belong together."""

from dataclasses import dataclass
from pathlib import Path

from defnet_deploy.arrays import Mask, Shape
from defnet_deploy.datasets.catalogue import Sample
from defnet_deploy.errors import DefnetError, PhotoError
from defnet_deploy.imaging.canvas import Canvas, prepare
from defnet_deploy.imaging.markings import read_marking
from defnet_deploy.settings import Preprocessing


@dataclass(frozen=True)
class Labelled:
    canvas: Canvas
    vessels: Mask
    fov: Mask
    """The set's own mask if it has one, else the retina as found."""


def read_label(path: Path, shape: Shape) -> Mask:
    try:
        marked = read_marking(path)
    except PhotoError as error:
        raise DefnetError(f"{path}: {error}") from None
    if marked.shape != shape:
        raise DefnetError(f"{path} is {marked.shape[1]} x {marked.shape[0]}, but its photo is {shape[1]} x {shape[0]}")
    return marked


def _read_fov(path: Path, canvas: Canvas) -> Mask:
    fov, retina = read_label(path, canvas.photo.shape), canvas.fov()
    if (share := fov[retina].mean()) < 0.5:
        raise DefnetError(
            f"{path} covers {share:.0%} of the retina, so it is no field-of-view mask: those are white discs"
        )
    return fov


def load_sample(sample: Sample, settings: Preprocessing) -> Labelled:
    try:
        canvas = prepare(sample.photo, settings)
    except PhotoError as error:
        raise DefnetError(f"{sample.photo}: {error}") from None
    shape = canvas.photo.shape
    vessels = read_label(sample.label, shape)
    if vessels[canvas.retina.box.slices].mean() > 0.5:
        raise DefnetError(f"{sample.label} is mostly white; labels must be white vessels on black")
    return Labelled(canvas, vessels, _read_fov(sample.mask, canvas) if sample.mask else canvas.fov())
