"""Makes main arteries pale, as in many older and glaucomatous eyes, where they show mostly by their reflex."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from defnet_deploy.arrays import Floats, Mask, Pixels
from defnet_deploy.training.augmentation import clouds, cut
from defnet_deploy.training.colour_changes import BLOOD
from defnet_deploy.training.recipe import Augmentation

_NO_CHANGE = 128
_THIN, _TRUNK = 1.2, 3.0  # Half widths in pixels. A thin vessel would vanish, and teach a network to imagine some.
_BACKGROUND_SIGMA = 5


@dataclass(frozen=True)
class Trunks:
    """The wide vessels of one photo."""

    arteries: Pixels
    """Height x width x (what they take from red, green and blue, over `_NO_CHANGE`; their depth)."""
    veins: Pixels
    """Their depth: from 0 at a vessel's edge to 255 on its centre line."""

    @classmethod
    def of(cls, rgb: Pixels, vessels: Mask, arteries: Mask) -> "Trunks":
        veins = vessels & ~arteries
        is_free = (_smooth(vessels, 1.2) < 0.05) & rgb.any(axis=2)
        behind = _smooth(rgb * is_free[..., None], _BACKGROUND_SIGMA) / (
            _smooth(is_free, _BACKGROUND_SIGMA)[..., None] + 1e-6
        )
        (artery_depth, is_trunk), (vein_depth, _) = _depth(arteries), _depth(veins)
        share = (2 * _smooth(arteries, 1.2)).clip(max=1) * is_trunk * ~veins
        # The finest detail is left in place, or else an artery could be told by its want of noise.
        taken = _smooth((behind - rgb) * share[..., None], 0.6)
        planes = np.dstack([taken + _NO_CHANGE, 255 * artery_depth])
        return cls(np.rint(planes.clip(0, 255)).astype(np.uint8), cv2.convertScaleAbs(vein_depth, alpha=255))

    def changed(self, rgb: Pixels, view: Floats, settings: Augmentation, random: Generator) -> tuple[Pixels, Pixels]:
        """The patch at `view` with the changes that `settings` ask for, and the label of any artery that was drawn."""
        if random.random() < settings.pale_arteries:
            rgb = self._faded(rgb, view, random)
        if random.random() < settings.paired_vessels:
            return self._accompanied(rgb, view, random)
        return rgb, np.zeros(rgb.shape[:2], np.uint8)

    def _faded(self, rgb: Pixels, view: Floats, random: Generator) -> Pixels:
        """The arteries keep from a fifth to nearly all of their contrast."""
        side = len(rgb)
        planes = cv2.warpAffine(self.arteries, view, (side, side), None, _INVERSE, 0, (*[_NO_CHANGE] * 3, 0))
        taken, depth = planes[..., :3] - np.float32(_NO_CHANGE), cv2.extractChannel(planes, 3) / np.float32(255)
        fading = (random.uniform(0.25, 0.8) + 0.1 * clouds((side, side), 4, random)).clip(0.05, 0.82)
        return _with_reflex(rgb + taken * cv2.merge([fading] * 3), depth, random)

    def _accompanied(self, rgb: Pixels, view: Floats, random: Generator) -> tuple[Pixels, Pixels]:
        """A pale artery is drawn beside each wide vein."""
        side, offset = len(rgb), random.uniform(6, 14) * np.exp(2j * np.pi * random.random())
        beside = view + np.c_[random.normal(0, 0.015, (2, 2)), (offset.real, offset.imag)]
        margin = random.uniform(0.25, 0.45)  # which makes it narrower than the vein
        depth = ((cut(self.veins, beside, side) / np.float32(255) - margin) / (1 - margin)).clip(min=0)
        thickness = _smooth(np.sqrt(depth * (2 - depth)), 0.7) * random.uniform(0.07, 0.22)
        tint = BLOOD * (random.uniform(0.2, 1), 1, random.uniform(0.6, 1.2))
        darkened = rgb * cv2.merge([1 - thickness * float(each) for each in tint])
        return _with_reflex(darkened, depth, random), cv2.convertScaleAbs(_smooth(depth > 0, 0.5), alpha=255)


_INVERSE = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def _smooth(values: Pixels | Mask | Floats, sigma: float) -> Floats:
    return cv2.GaussianBlur(values.astype(np.float32), (0, 0), sigma)


def _depth(vessels: Mask) -> tuple[Floats, Floats]:
    """How deep each pixel lies within a trunk, and how far the vessel near it counts as one; both up to 1."""
    distances = _smooth(cv2.distanceTransform(vessels.view(np.uint8), cv2.DIST_L2, 5), 0.6)
    half_widths = _smooth(cv2.dilate(distances, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (11, 11))), 1.5)
    is_trunk = ((half_widths - _THIN) / (_TRUNK - _THIN)).clip(0, 1)
    return (distances / half_widths.clip(min=_TRUNK)).clip(max=1) * is_trunk, is_trunk


def _with_reflex(values: Floats, depth: Floats, random: Generator) -> Pixels:
    """A reflex is the flash's own light, and so about as strong in every colour."""
    strength = random.uniform(0, 0.17) * (1 + 0.3 * clouds(depth.shape, 8, random))
    reflex = cv2.pow(depth, int(random.integers(3, 7))) * strength * cv2.mean(values)[1]
    return cv2.convertScaleAbs((values + cv2.merge([reflex, reflex, 0.7 * reflex])).clip(min=0))
