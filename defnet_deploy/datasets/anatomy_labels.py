"""Finds and reads labels of arteries and veins, and of the disc and fovea."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from defnet_deploy.arrays import Mask
from defnet_deploy.datasets.catalogue import Centres, Dataset, Sample, find_datasets
from defnet_deploy.datasets.labels import read_label
from defnet_deploy.datasets.landmark_sets import CENTRES_FILE, find_landmark_sets
from defnet_deploy.datasets.layouts import Split
from defnet_deploy.errors import DefnetError
from defnet_deploy.imaging.canvases.frame import Frame
from defnet_deploy.imaging.decoding.reading import read_photo
from defnet_deploy.model.kinds import LANDMARKS, Kind

_LARGEST_DISC = 0.2  # of the retina's box
_NEAREST_FOVEA = 0.1  # of the diameter, from the disc


class Classes(NamedTuple):
    """A crossing is in both classes, and an uncertain vessel in neither."""

    vessels: Mask
    arteries: Mask
    veins: Mask


def find_sets(kind: Kind, folders: Sequence[Path], split: Split | None) -> list[Dataset]:
    """Arteries and veins are laid out like any vessel labels."""
    return (find_landmark_sets if kind == LANDMARKS else find_datasets)(folders, split)


def read_classes(sample: Sample, frame: Frame) -> Classes:
    """Red is artery, blue is vein, green is both; any other colour is an uncertain vessel."""
    vessels = read_label(sample.label, frame.photo.shape)
    if vessels[frame.retina.box.slices].mean() > 0.5:
        raise DefnetError(f"{sample.label} is mostly coloured; its background must be black")
    colours = read_photo(sample.label).rgb[vessels].astype(np.int16)
    red, green, blue = (colours > 1.25 * np.sort(colours, axis=1)[:, 1:2]).T
    classes = Classes(vessels, np.zeros_like(vessels), np.zeros_like(vessels))
    classes.arteries[vessels], classes.veins[vessels] = red | green, blue | green
    if not (red.any() and blue.any()):
        raise DefnetError(f"{sample.label} does not show arteries in red and veins in blue")
    return classes


def has_outline(sample: Sample) -> bool:
    return sample.label.name != CENTRES_FILE


def read_disc(sample: Sample, frame: Frame) -> Mask | None:
    """None where only its centre is known. An empty mask says that the disc is out of view."""
    if not has_outline(sample):
        return None
    disc = read_label(sample.label, frame.photo.shape)
    if disc[frame.retina.box.slices].mean() > _LARGEST_DISC:
        raise DefnetError(f"{sample.label} marks too much for a disc, which must be white on black")
    outlines, _ = cv2.findContours(disc.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if sum(map(cv2.contourArea, outlines)) > 1.5 * np.count_nonzero(disc):
        raise DefnetError(f"{sample.label} shows a ring; the disc must be filled in")
    return disc


def checked_centres(sample: Sample, frame: Frame) -> Centres | None:
    if centres := sample.centres:
        x, y, radius = frame.retina.circle
        if any(point is not None and abs(point - complex(x, y)) > 1.05 * radius for point in centres):
            raise DefnetError(
                f"a centre of {sample.photo} lies outside its retina; leave an unseen fovea's cells empty"
            )
        if centres.fovea is not None and abs(centres.disc - centres.fovea) < _NEAREST_FOVEA * frame.retina.diameter:
            raise DefnetError(f"the disc and fovea of {sample.photo} are too close; give centres in its own pixels")
    return centres
