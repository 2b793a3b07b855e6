"""Hard negatives: haemorrhages, laid over labelled patches. Vessels stay visible beneath, so a patch keeps its label.

Real ones are lifted from photos that outline them. Training on those photos themselves, whose vessels are unlabelled,
would teach that their camera shows no vessels.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.training.augmentation import cut_patch
from defnet_deploy.training.colour_changes import BLOOD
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
        is_lit = canvas.inputs.any(axis=0)
        marked = (canvas.from_photo(outlined * np.uint8(255)) > 127) & is_lit
        fringe = _FRINGE * max(canvas.shape)
        distance = cv2.distanceTransform((~marked).view(np.uint8), cv2.DIST_L2, 3)
        cover = (1 - distance / fringe).clip(0, 1) * is_lit
        # Filling in all that lies outside the retina would be slow.
        unknown = (cover > 0) | (~is_lit & (distance < 4 * fringe))
        beneath = cv2.inpaint(canvas.pixels, unknown.view(np.uint8), fringe, cv2.INPAINT_TELEA)
        shade = ((1 - canvas.pixels / np.maximum(beneath, 1)).clip(0, 1).T * cover.T).T
        places = np.argwhere(marked)[:, ::-1].astype(np.float32)
        return cls(np.ascontiguousarray(np.rint(255 * shade), np.uint8), places)

    def laid_over(self, pixels: Pixels, settings: Augmentation, random: Generator) -> Pixels:
        side = len(pixels)
        centre = random.choice(self.places) + random.uniform(-side / 3, side / 3, 2)
        return _shaded(pixels, cut_patch(self.shade, centre, side, settings, random) / np.float32(256))


def with_flames(rgb: Pixels, random: Generator) -> Pixels:
    """Draws flame haemorrhages: spindles of blood that follow the nerve fibres, streaked and near parallel."""
    side, fibres = len(rgb), random.uniform(0, 180)
    blood = np.zeros((side, side), np.float32)
    for _ in range(round(25 ** random.random())):
        length, width = random.uniform(8, 55), 1.5 * 7 ** random.random()
        outline = tuple(random.uniform(0, side, 2)), (2 * length, 2 * width), fibres + random.normal(0, 10)
        cv2.ellipse(blood, outline, (random.uniform(0.5, 1),), cv2.FILLED)
    noise = random.standard_normal((side // 2, side // 10), np.float32)
    turn = cv2.getRotationMatrix2D((side / 2, side / 2), -fibres, 1)
    streaks = cv2.warpAffine(cv2.resize(noise, (side, side)), turn, (side, side), borderMode=cv2.BORDER_REFLECT)
    cover = cv2.GaussianBlur(blood, (0, 0), random.uniform(1, 3)) * (1 + random.uniform(0, 0.35) * streaks)
    darkness = cover.clip(0, 1.2) * random.uniform(0.2, 0.5)
    return _shaded(
        rgb, cv2.merge([darkness * float(each) for each in BLOOD * random.uniform((0.4, 1, 0.7), (1.2, 1, 1.2))])
    )


def _shaded(pixels: Pixels, shade: Floats) -> Pixels:
    return np.asarray(np.ceil(pixels * (1 - shade)), np.uint8)  # Only the outside of the retina may be black.
