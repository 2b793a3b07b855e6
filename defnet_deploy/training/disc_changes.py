"""Draws what makes a disc hard to outline: atrophy beside it, and a rim that is no brighter than the retina.

Each change is a gain on the colours, so vessels and texture stay as they were photographed.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from defnet_deploy.arrays import Floats, Mask, Pixels, Points
from defnet_deploy.training.augmentation import clouds
from defnet_deploy.training.recipe import Augmentation

_REACH = 4.5  # disc radii from its centre, beyond which nothing is drawn
_LEAST_AREA = 50  # pixels


def change_disc(colours: Floats, disc: Pixels, settings: Augmentation, random: Generator, *, is_outlined: bool) -> None:
    """Where only the disc's centre is known, atrophy keeps its distance, so as not to cover the true edge."""
    is_dim, has_atrophy = random.random(2) < (settings.dim_disc, settings.atrophy)
    moments = cv2.moments(disc, binaryImage=True)
    if moments["m00"] < _LEAST_AREA or not (is_dim or has_atrophy):
        return
    x, y, radius = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"], math.sqrt(moments["m00"] / math.pi)
    rows, columns = (slice(max(0, round(at - _REACH * radius)), round(at + _REACH * radius)) for at in (y, x))
    near = colours[rows, columns]
    scene = _Scene.of(near, disc[rows, columns] > 127, complex(x - columns.start, y - rows.start), radius)
    if is_dim:
        near *= _dimming(scene, random) if is_outlined else _veiling(scene, random)
    if has_atrophy:
        near *= _atrophy(scene, _beside_disc(scene, random) if is_outlined else _apart(scene, random), random)


@dataclass(frozen=True)
class _Scene:
    """Lengths are in disc radii."""

    places: Points
    """As x + iy, from the disc's centre."""
    beyond: Floats
    """How far each pixel lies outside the disc's edge; negative within it."""
    background: Floats
    """The colours without their detail, and not mixed across the disc's edge."""
    retina: Floats
    """The usual colour around the disc."""

    @classmethod
    def of(cls, colours: Floats, disc: Mask, centre: complex, radius: float) -> "_Scene":
        rows, columns = np.indices(disc.shape, np.float32)
        outwards, inwards = (cv2.distanceTransform(each.view(np.uint8), cv2.DIST_L2, 5) for each in (~disc, disc))
        beyond = (outwards - inwards + np.where(disc, np.float32(0.5), np.float32(-0.5))) / radius
        lit, window = colours[..., 0] > 0, (round(radius / 3) * 2 + 1,) * 2

        def mean_over(part: Mask) -> Floats:
            weights = cv2.merge([(part & lit) + np.float32(1e-4)] * 3)
            return cv2.blur(colours * weights, window) / cv2.blur(weights, window) + 1

        background = _mixed(mean_over(~disc), mean_over(disc), _within(beyond, 0.1))
        around = cv2.mean(colours, ((beyond > 0.4) & (beyond < 1.2) & lit).view(np.uint8))[:3]
        places = np.asarray(columns + 1j * rows - centre) / radius
        return cls(places, beyond, background, np.array(around, np.float32) + 1)

    def ragged(self, random: Generator) -> Floats:
        return clouds(self.beyond.shape, int(random.integers(5, 18)), random)


def _dimming(scene: _Scene, random: Generator) -> Floats:
    """The rim turns dull or red, and the cup may stay bright, which tempts a network to outline the cup."""
    tint = 1 + random.uniform((0, -0.1, -0.12), (0.35, 0.18, 0.15))
    wanted = (scene.retina * tint).astype(np.float32)
    share = _within(scene.beyond, random.uniform(0.08, 0.3)) * random.uniform(0.5, 1)
    gain = _mixed(np.ones(3, np.float32), wanted / scene.background, share)
    if random.random() < 0.5:
        cup = np.abs(scene.places - complex(*random.normal(0, 0.12, 2))) - random.uniform(0.25, 0.65)
        pallor = (1 + random.uniform(0, 0.5) * np.array([0.4, 1, 1.3])).astype(np.float32)
        gain = _mixed(gain, pallor, _within(cup, random.uniform(0.1, 0.5)))
    return gain


def _veiling(scene: _Scene, random: Generator) -> Floats:
    """This dims a disc whose edge is not known, and draws no false one."""
    share = _within(scene.beyond - 0.6, 0.8) * random.uniform(0.3, 0.9)
    usual = cv2.blur(scene.background, (5, 5))
    return _mixed(np.ones(3, np.float32), scene.retina / usual, share)


def _beside_disc(scene: _Scene, random: Generator) -> Floats:
    """The distance outside a crescent, a halo or a lobe: anything from a thin one to several times the disc's area."""
    size = random.uniform(0.8, 1.8)
    offset = max(0.0, 1.1 - size) + random.uniform(0, 1.2) * size ** random.random()
    turned = scene.places * complex(np.exp(2j * np.pi * random.random())) - offset
    outside: Floats = np.hypot(turned.real, turned.imag * 1.25 ** random.uniform(-1, 1)) - size
    return outside


def _apart(scene: _Scene, random: Generator) -> Floats:
    """The distance outside a scar that could pass for a second disc."""
    centre = complex(random.uniform(2.6, 3.2) * np.exp(2j * np.pi * random.random()))
    outside: Floats = np.abs(scene.places - centre) - random.uniform(0.4, 1.1)
    return outside


def _atrophy(scene: _Scene, outside: Floats, random: Generator) -> Floats:
    """Bare sclera is white or yellow, a thinned choroid is grey and mottled, and pigment may line either."""
    outside = outside + random.uniform(0, 0.16) * scene.ragged(random)
    pallor = random.uniform(-0.25, 0.2) if random.random() < 0.2 else random.uniform(0.15, 1)
    tint = np.exp(pallor * random.uniform((0.2, 0.6, 0.4), (0.7, 1.1, 1.4)))
    wanted = np.minimum(scene.retina * tint, 255).astype(np.float32)
    mottling = 1 + random.uniform(0, 0.1) * clouds(outside.shape, int(random.integers(12, 50)), random)
    off_disc = 1 - _within(scene.beyond, random.uniform(0.05, 0.2))
    share = _within(outside, random.uniform(0.05, 0.35)) * off_disc
    gain = _mixed(np.ones(3, np.float32), wanted / scene.background * mottling[..., None], share)
    if random.random() < 0.4:
        lining = _within(np.abs(outside) - random.uniform(0.03, 0.12), 0.12) * scene.ragged(random).clip(0, 1)
        gain *= 1 - (random.uniform(0.2, 0.6) * lining * off_disc)[..., None]
    return gain


def _within(outside: Floats, softness: float) -> Floats:
    return (0.5 - outside / softness).clip(0, 1)


def _mixed(plain: Floats, changed: Floats, share: Floats) -> Floats:
    mixed: Floats = plain + (changed - plain) * share[..., None]
    return mixed
