"""What the anatomy networks see: the vessel mask, and colours with the camera's exposure taken out."""

from dataclasses import dataclass

import cv2
import numpy as np

from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.imaging.canvases.frame import Frame, shrink
from defnet_deploy.imaging.outline.retina import Retina
from defnet_deploy.imaging.outline.rim import Circle
from defnet_deploy.model.kinds import ARTERIES, Kind
from defnet_deploy.settings import SIDE_STEP

NEUTRAL = 128
"""In a colour channel. Only the outside of the retina is 0."""
_LOGARITHM = np.log(np.arange(256, dtype=np.float32) + 4)  # The offset damps the noise of a dark channel.
_BACKGROUND_SIGMA = 0.014  # of the diameter
_LARGEST_DISC = 0.18  # of the retina; cut 30° photos then keep their calibres within 10% in 19 of 20, not 13
_LEVELS_PER_CONTRAST, _LEVELS_PER_DEVIATION = 36, 28
_LEAST_CONTRAST, _LEAST_DEVIATION = 0.01, 2


@dataclass(frozen=True)
class ColourCanvas(Frame):
    planes: Pixels
    """Height x width x (vessels, red, green, blue)."""

    @property
    def inputs(self) -> Pixels:
        return np.stack(cv2.split(self.planes))

    @classmethod
    def of(cls, canvas: Frame, vessels: Pixels, kind: Kind, diameter: int) -> "ColourCanvas":
        """`vessels` spans the retina's box at any size, and is 255 where a pixel is all vessel."""
        retina = canvas.retina
        shape = retina.shape_at(diameter)
        inside = retina.without_blur().inside(shape, margin=max(1.5, diameter / 200))
        rgb, levels = shrink(canvas.colours, shape), shrink(vessels, shape)
        colours = _contrasts(rgb, levels, inside, diameter) if kind == ARTERIES else shades(rgb, inside)
        planes = cv2.merge([levels, *cv2.split(np.maximum(colours, 1))])
        return cls(inside, retina, canvas.photo, cv2.copyTo(planes, inside.view(np.uint8)))


def diameter_for_arteries(usual: int, disc: Circle | None, retina: Retina) -> int:
    """A narrow field magnifies the vessels past what the network knows, so its photo is drawn smaller."""
    wanted = usual * _LARGEST_DISC * retina.circle.radius / disc.radius if disc else usual
    return usual - max(0, round((usual - wanted) / SIDE_STEP)) * SIDE_STEP


def _contrasts(rgb: Pixels, vessels: Pixels, inside: Mask, diameter: int) -> Pixels:
    """Each colour's logarithm less that of the background between the vessels, in units of a typical vessel's."""
    small = max(1, len(rgb) // 4), max(1, rgb.shape[1] // 4)
    is_background = shrink(vessels | ~inside * np.uint8(255), small) < 25
    weights = cv2.merge([is_background + np.float32(1e-4)] * 3)
    weighted, total = (
        cv2.GaussianBlur(each, (0, 0), _BACKGROUND_SIGMA * diameter / 4)
        for each in (cv2.LUT(shrink(rgb, small), _LOGARITHM) * weights, weights)
    )
    contrasts = cv2.resize(cv2.divide(weighted, total), rgb.shape[1::-1])
    np.subtract(cv2.LUT(rgb.reshape(len(rgb), -1), _LOGARITHM).reshape(rgb.shape), contrasts, out=contrasts)
    typical = np.hypot(*cv2.meanStdDev(contrasts, mask=((vessels > 127) & inside).view(np.uint8))).ravel()
    return _levels(contrasts, np.zeros(3), _LEVELS_PER_CONTRAST / np.maximum(typical, _LEAST_CONTRAST))


def shades(rgb: Pixels, inside: Mask) -> Pixels:
    """Each colour in standard deviations from its mean."""
    means, deviations = (each.ravel() for each in cv2.meanStdDev(rgb, mask=inside.view(np.uint8)))
    return _levels(rgb.astype(np.float32), means, _LEVELS_PER_DEVIATION / np.maximum(deviations, _LEAST_DEVIATION))


def _levels(values: Floats, centres: Floats, gains: Floats) -> Pixels:
    levels = cv2.transform(values, np.c_[np.diag(gains), NEUTRAL - gains * centres])
    return cv2.convertScaleAbs(np.maximum(levels, 0, out=levels))
