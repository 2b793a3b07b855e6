"""One photo's results. Whatever has the photo's size is made on use."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from defnet_deploy.analysis.classes import NO_COLOUR, ClassMeasurements, measure_classes
from defnet_deploy.analysis.landmarks import Landmarks
from defnet_deploy.analysis.measurements import Measurements, Tree
from defnet_deploy.analysis.quality import Quality, Signals, assess, read_signals
from defnet_deploy.analysis.visibility import Visibility, read_visibility
from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.backends.options import Options
from defnet_deploy.imaging.canvas import Canvas
from defnet_deploy.imaging.frame import Frame


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Masks have the photo's size, and are None where they cannot be told."""

    landmarks: Landmarks
    tree: Tree = field(repr=False)
    frame: Frame = field(repr=False)
    gradable: Mask = field(repr=False)
    disc_probability: Floats | None = field(repr=False)
    class_scores: tuple[Floats, Floats] | None = field(repr=False)

    @cached_property
    def arteries(self) -> Mask | None:
        """A crossing is in both classes, and an undecided vessel in neither."""
        return self.tree.mask & self.frame.to_mask(self.class_scores[0], 0.5) if self.class_scores else None

    @cached_property
    def veins(self) -> Mask | None:
        return self.tree.mask & self.frame.to_mask(self.class_scores[1], 0.5) if self.class_scores else None

    @cached_property
    def disc(self) -> Mask | None:
        return None if self.disc_probability is None else self.frame.to_mask(self.disc_probability, 0.5)

    @cached_property
    def measurements(self) -> ClassMeasurements:
        if self.arteries is None or self.veins is None:
            return ClassMeasurements(note=NO_COLOUR)
        return measure_classes(self.tree, self.arteries, self.veins, self.landmarks.disc, self.gradable)


@dataclass(frozen=True, eq=False)
class Segmentation:
    """`mask`, `probability` and `fov` have the photo's size as displayed."""

    canvas: Canvas = field(repr=False)
    canvas_probability: Floats = field(repr=False)
    threshold: float
    options: Options
    """As they were in force: they name the backend and precision that ran."""
    anatomy: Anatomy | None = None
    """If it was asked for."""
    corrected_mask: Mask | None = field(default=None, repr=False)

    @cached_property
    def probability(self) -> Floats:
        """From 0 to 1, and 0 outside the retina."""
        return self.canvas.to_photo(self.canvas_probability)

    @cached_property
    def mask(self) -> Mask:
        """True on vessels: where `probability`, to within 2/255, exceeds `threshold`."""
        if self.corrected_mask is not None:
            return self.corrected_mask
        return self.anatomy.tree.mask if self.anatomy else self.canvas.to_mask(self.canvas_probability, self.threshold)

    @cached_property
    def fov(self) -> Mask:
        """True on the retina."""
        return self.canvas.fov()

    @cached_property
    def quality(self) -> Quality:
        return assess(self.signals)

    @cached_property
    def signals(self) -> Signals:
        """What `quality` is judged by."""
        return read_signals(self.canvas, self._canvas_mask, self.visibility)

    @cached_property
    def visibility(self) -> Visibility:
        return read_visibility(self.canvas, self._canvas_mask)

    @cached_property
    def _canvas_mask(self) -> Pixels:
        return (self.canvas_probability > self.threshold).view(np.uint8)

    @cached_property
    def measurements(self) -> Measurements:
        return (self.anatomy.tree if self.anatomy else Tree(self.mask, self.canvas.retina)).measure()

    def with_mask(self, mask: Mask) -> Self:
        """A copy that has, and is measured from, a corrected mask."""
        return replace(
            self,
            corrected_mask=mask,
            anatomy=self.anatomy and replace(self.anatomy, tree=Tree(mask, self.canvas.retina)),
        )
