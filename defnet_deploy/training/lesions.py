"""Hard negatives: real haemorrhages, lifted from photos that outline them and laid over labelled patches.

Training on those photos themselves, whose vessels are unlabelled, would teach that their camera shows no vessels.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.training.augmentation import cut_patch
from defnet_deploy.training.recipe import Augmentation

_FRINGE = 0.004  # of the diameter: a lesion fades out beyond its outline


@dataclass(frozen=True)
class Lesions:
    """The lesions of one photo."""

    shade: Pixels
    """How much of the light each pixel of the canvas takes away, out of 255."""
    places: Floats
    """The (x, y) of their pixels."""

    @classmethod
    def of(cls, canvas: Canvas, outlined: Mask) -> "Lesions":
        marked = (canvas.from_photo(outlined * np.uint8(255)) > 127) & (canvas.pixels > 0)
        fringe = _FRINGE * max(canvas.shape)
        distance = cv2.distanceTransform((~marked).view(np.uint8), cv2.DIST_L2, 3)
        cover = (1 - distance / fringe).clip(0, 1) * (canvas.pixels > 0)
        unknown = (cover > 0) | (canvas.pixels == 0)
        beneath = cv2.inpaint(canvas.pixels, unknown.view(np.uint8), fringe, cv2.INPAINT_TELEA)
        shade = (1 - canvas.pixels / np.maximum(beneath, 1)).clip(0, 1) * cover
        return cls(np.rint(255 * shade).astype(np.uint8), np.argwhere(marked)[:, ::-1].astype(np.float32))

    def laid_over(self, pixels: Pixels, settings: Augmentation, random: Generator) -> Pixels:
        """Vessels stay visible beneath, so a patch keeps its label."""
        side = len(pixels)
        centre = random.choice(self.places) + random.uniform(-side / 3, side / 3, 2)
        shade = cut_patch(self.shade, centre, side, settings, random)
        return np.ceil(pixels * (1 - shade / 256)).astype(np.uint8)  # Only the outside of the retina may be black.
