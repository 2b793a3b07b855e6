"""A photo as an anatomy network learns from it: its inputs, the wanted outputs, and how far each is known."""

from dataclasses import dataclass

import cv2
import numpy as np

from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.datasets.anatomy_labels import checked_centres, has_outline, read_classes, read_disc
from defnet_deploy.datasets.catalogue import Sample
from defnet_deploy.datasets.labels import prepare_sample
from defnet_deploy.imaging.canvases.colour_canvas import ColourCanvas, diameter_for_arteries
from defnet_deploy.imaging.canvases.frame import Frame, shrink
from defnet_deploy.model.kinds import ARTERIES, Kind
from defnet_deploy.segmenter import Segmenter
from defnet_deploy.training.pale_arteries import Trunks

_BACKGROUND_WEIGHT = 12  # out of 255: enough to settle the outputs between the vessels
_DOUBTFUL_RADII = (0.65, 1.4)  # Around a listed centre, the disc's edge lies between these.
_DOUBTFUL_RADII_WITHOUT_FOVEA = (0.5, 2.5)  # Nothing then tells how wide the field is.


@dataclass(frozen=True)
class AnatomyPhoto:
    dataset: str
    inputs: Pixels
    """Height x width x (vessels, red, green, blue)."""
    targets: Pixels
    """Height x width x (both outputs, then the weight of each)."""
    colours: Pixels | None = None
    """As photographed, for landmarks."""
    is_outlined: bool = False
    """Whether the disc's edge is known."""
    trunks: Trunks | None = None
    """For arteries."""

    @classmethod
    def load(cls, sample: Sample, kind: Kind, diameter: int, segmenter: Segmenter) -> "AnatomyPhoto":
        found = segmenter.predict(prepare_sample(sample, segmenter.model.description.preprocessing))
        if kind == ARTERIES:
            diameter = diameter_for_arteries(diameter, segmenter.pipeline.detect(found).disc, found.canvas.retina)
        canvas = ColourCanvas.of(found.canvas, found.coverage, kind, diameter)
        planes = _vessel_classes(sample, canvas) if kind == ARTERIES else _landmarks(sample, canvas)
        targets = cv2.merge([plane * canvas.inside for plane in planes])
        if kind == ARTERIES:
            is_vessel = canvas.planes[..., 0] > 127
            trunks = Trunks.of(canvas.planes[..., 1:], is_vessel, is_vessel & (targets[..., 0] > targets[..., 1]))
            return cls(sample.dataset, canvas.planes, targets, trunks=trunks)
        return cls(sample.dataset, canvas.planes, targets, shrink(canvas.colours, canvas.shape), has_outline(sample))


def _vessel_classes(sample: Sample, frame: Frame) -> list[Pixels]:
    """A vessel's edge is left unknown: drawing it is the vessel model's job."""
    vessels, arteries, veins = (frame.from_photo(mask * np.uint8(255)) for mask in read_classes(sample, frame))
    classified = np.maximum(arteries, veins)
    is_background = cv2.dilate(vessels, np.ones((5, 5), np.uint8)) == 0
    known = np.where(is_background, np.uint8(_BACKGROUND_WEIGHT), classified)
    nearby = [cv2.dilate(each, np.ones((3, 3), np.uint8)) for each in (arteries, veins)]
    wanted = [
        _levels(np.where(classified > 0, own > classified // 2, near > 0))
        for own, near in zip((arteries, veins), nearby, strict=True)
    ]
    return [*wanted, known, known]


def _landmarks(sample: Sample, frame: Frame) -> list[Pixels]:
    """The fovea is drawn as a spot of the disc's usual size."""
    disc, disc_known, fovea, fovea_known = np.zeros((4, *frame.shape), np.uint8)
    if centres := checked_centres(sample, frame):
        radius = centres.disc_radius(frame.retina.diameter) * frame.scale
        from_disc = _distances(frame, centres.disc) / radius
        surely, surely_not = _DOUBTFUL_RADII_WITHOUT_FOVEA if centres.fovea is None else _DOUBTFUL_RADII
        disc, disc_known = _levels(from_disc < 1), _levels((from_disc < surely) | (from_disc > surely_not))
        if centres.fovea is not None:
            fovea, fovea_known[:] = _levels(_distances(frame, centres.fovea) < radius), 255
    if (outline := read_disc(sample, frame)) is not None:
        disc, disc_known[:] = frame.from_photo(_levels(outline)), 255
    return [disc, fovea, disc_known, fovea_known]


def _distances(frame: Frame, point: complex) -> Floats:
    """The point is in the photo's pixels, and the distances from it are in the frame's."""
    rows, columns = np.indices(frame.shape) + 0.5
    distances: Floats = np.abs(columns + 1j * rows - frame.retina.from_photo(point, frame.shape))
    return distances


def _levels(mask: Mask) -> Pixels:
    return mask * np.uint8(255)
