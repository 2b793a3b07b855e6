"""Arteries and veins: which a vessel is, and what each class measures."""

import msgspec
import numpy as np

from defnet_deploy.analysis.calibres import ARTERY_FACTOR, FEWEST, VEIN_FACTOR, Zone, zone_calibre
from defnet_deploy.analysis.measurements import Measurements, Tree
from defnet_deploy.arrays import Floats, Mask
from defnet_deploy.imaging.frame import Frame, shrink
from defnet_deploy.imaging.rim import Circle

NO_COLOUR = "arteries cannot be told from veins without colour"
_MARGIN = 0.3
_CROSSING = 0.6
_NEGLIGIBLE = 0.08  # of the vessels in zone B
_LARGEST_DOUBT = 1.1
_SAMPLES = (64, 64)
_LEAST_COLOUR = 2  # levels: JPEG leaves about 1, and a colour photo has 4 or more


class ClassMeasurements(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    arteries: Measurements | None = None
    veins: Measurements | None = None
    crae_px: float | None = None
    crve_px: float | None = None
    note: str = ""
    """Why any is None, unless that is for want of a disc."""

    @property
    def avr(self) -> float | None:
        return self.crae_px / self.crve_px if self.crae_px and self.crve_px else None


def has_colour(frame: Frame) -> bool:
    """In a red-free photo, however it was tinted, pixels of one brightness have one colour."""
    colours = shrink(frame.colours, _SAMPLES)[frame.retina.inside(_SAMPLES, margin=2)].astype(np.float32)
    steps = np.diff(colours[np.argsort(colours.sum(axis=1))], axis=0)
    return bool(np.sqrt((steps**2).sum(axis=1).mean() / 2) > _LEAST_COLOUR)


def decide(probabilities: Floats) -> tuple[Floats, Floats]:
    """For arteries and for veins, a score that exceeds 0.5 where a vessel is one. A crossing is both."""
    artery, vein = probabilities
    lead = (artery - vein) / (artery + vein + 0.05)
    both = np.minimum(artery, vein) + (0.5 - _CROSSING)
    return np.maximum(0.5 + (lead - _MARGIN) / 2, both).clip(0), np.maximum(0.5 - (lead + _MARGIN) / 2, both).clip(0)


def measure_classes(
    tree: Tree, arteries: Mask, veins: Mask, disc: Circle | None, gradable: Mask | None = None
) -> ClassMeasurements:
    """The classes have the photo's size. `gradable` spans the retina's box, at any size."""
    shapes = tree.measure_part(arteries), tree.measure_part(veins)
    notes = [f"too few {name}" for name, each in zip(("arteries", "veins"), shapes, strict=True) if not each.tortuosity]
    calibres: list[float | None] = [None, None]
    if disc and not (zone := Zone(disc, tree.retina, gradable)).is_in_view:
        notes.append("too little of zone B is in view")
    elif disc:
        every, *classes = map(zone.unroll, (tree.mask, arteries, veins))
        undecided = every & ~np.any(classes, axis=0)
        is_doubtful = np.count_nonzero(undecided) > _NEGLIGIBLE * np.count_nonzero(every)
        for index, (name, factor) in enumerate((("arteries", ARTERY_FACTOR), ("veins", VEIN_FACTOR))):
            if not (calibre := zone_calibre(zone, classes[index], factor)):
                notes.append(f"fewer than {FEWEST} {name} in zone B")
            elif (
                is_doubtful and (zone_calibre(zone, classes[index] | undecided, factor) or 0) > _LARGEST_DOUBT * calibre
            ):
                notes.append(f"undecided vessels in zone B may be wide {name}")
            else:
                calibres[index] = calibre
    return ClassMeasurements(*shapes, calibres[0], calibres[1], "; ".join(notes))
