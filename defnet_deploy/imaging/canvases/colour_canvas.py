"""What the anatomy networks see: the vessel mask, and colours with the camera's exposure taken out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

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
    channels: Pixels
    """(vessels, red, green, blue) x height x width."""

    @property
    def inputs(self) -> Pixels:
        return self.channels

    @cached_property
    def planes(self) -> Pixels:
        """The same as height x width x channels."""
        planes: Pixels = cv2.merge(list(self.channels))
        return planes

    @classmethod
    def of(cls, canvas: Frame, vessels: Pixels, kind: Kind, diameter: int) -> "ColourCanvas":
        """`vessels` spans the retina's box at any size, and is 255 where a pixel is all vessel."""
        retina = canvas.retina
        shape = retina.shape_at(diameter)
        inside = retina.without_blur().inside(shape, margin=max(1.5, diameter / 200))
        colours, levels = cv2.split(shrink(canvas.colours, shape)), shrink(vessels, shape)
        if kind == ARTERIES:
            colours = _contrasts(colours, levels, inside, diameter)
        else:
            colours = [_shade(colour, inside) for colour in colours]
        channels = np.stack([levels, *colours])
        np.maximum(channels[1:], np.ones(shape[1], np.uint8), out=channels[1:])  # NumPy is slow with a scalar.
        channels *= inside.view(np.uint8)
        return cls(inside, retina, canvas.photo, channels)


def diameter_for_arteries(usual: int, disc: Circle | None, retina: Retina) -> int:
    """A narrow field magnifies the vessels past what the network knows, so its photo is drawn smaller."""
    wanted = usual * _LARGEST_DISC * retina.circle.radius / disc.radius if disc else usual
    return usual - max(0, round((usual - wanted) / SIDE_STEP)) * SIDE_STEP


def _contrasts(colours: Sequence[Pixels], vessels: Pixels, inside: Mask, diameter: int) -> list[Pixels]:
    """Each colour's logarithm less that of the background between the vessels, in units of a typical vessel's."""
    small = max(1, len(inside) // 4), max(1, inside.shape[1] // 4)
    weights = (shrink(vessels | ~inside * np.uint8(255), small) < 25) + np.float32(1e-4)
    blurred = partial(cv2.GaussianBlur, ksize=(0, 0), sigmaX=_BACKGROUND_SIGMA * diameter / 4)
    total, is_vessel = blurred(weights), ((vessels > 127) & inside).view(np.uint8)

    def contrast_of(colour: Pixels) -> Pixels:
        background: Floats = blurred(cv2.LUT(shrink(colour, small), _LOGARITHM) * weights) / total
        contrast: Floats = cv2.LUT(colour, _LOGARITHM)
        contrast -= cv2.resize(background, inside.shape[::-1])
        typical = cv2.norm(contrast, cv2.NORM_L2, is_vessel) / math.sqrt(max(1, cv2.countNonZero(is_vessel)))
        return _levels(contrast, 0, _LEVELS_PER_CONTRAST / max(typical, _LEAST_CONTRAST))

    return list(map(contrast_of, colours))


def shades(rgb: Pixels, inside: Mask) -> Pixels:
    """Each colour in standard deviations from its mean."""
    return cv2.merge([_shade(colour, inside) for colour in cv2.split(rgb)])


def _shade(colour: Pixels, inside: Mask) -> Pixels:
    mean, deviation = (each.item() for each in cv2.meanStdDev(colour, mask=inside.view(np.uint8)))
    return _levels(colour, mean, _LEVELS_PER_DEVIATION / max(deviation, _LEAST_DEVIATION))


def _levels(values: Floats | Pixels, centre: float, gain: float) -> Pixels:
    """`addWeighted` scales, rounds and clips in one pass."""
    return cv2.addWeighted(values, gain, values, 0, NEUTRAL - gain * centre, dtype=cv2.CV_8U)
