"""A clear photo as another camera would have taken it. None of this is damage."""

import cv2
import numpy as np
from numpy.random import Generator

from defnet_deploy.arrays import Pixels
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.imaging.canvases.frame import resize
from defnet_deploy.imaging.outline.rim import Circle
from defnet_deploy.training.grade.damage import mixed, places, smooth

_SMALLEST, _LARGEST = 480, 1150  # The retina's diameter. A larger one would only be shrunk again.
_MARGIN = 12


def retaken(canvas: Canvas, random: Generator) -> Pixels:
    """From a canvas in colour: turned, with another field, size and tint, and at times diseased."""
    rgb = _framed(canvas.pixels)
    centre = canvas.retina.from_photo(complex(*canvas.retina.circle[:2]), canvas.shape) + _MARGIN * (1 + 1j)
    circle = Circle(centre.real, centre.imag, canvas.retina.circle.radius * canvas.scale)
    own = min(2 * circle.radius, canvas.retina.diameter)
    if random.random() < 0.1:
        rgb = _barren(rgb, circle, random)
    field = max(random.uniform(0.55, 0.9), _SMALLEST / own) if random.random() < 0.3 else 1
    if field < 1:
        rgb = _narrowed(rgb, circle, field, random)
    diameter = min(own * field, _LARGEST)
    if random.random() < 0.3:
        diameter = min(diameter, random.uniform(_SMALLEST, 800))
    scale = diameter / (2 * circle.radius * field)
    rgb = _tinted(resize(rgb, (round(len(rgb) * scale), round(rgb.shape[1] * scale))), random)
    rgb = np.rot90(rgb, int(random.integers(4))) if random.random() < 0.3 else rgb
    return np.ascontiguousarray(rgb[:: random.choice((-1, 1)), :: random.choice((-1, 1))])


def _barren(rgb: Pixels, circle: Circle, random: Generator) -> Pixels:
    """The side away from the disc has lost its vessels, as after an occlusion. Its scars are in focus."""
    side = 2 * round(0.02 * circle.radius) + 1
    closed = cv2.morphologyEx(rgb, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)))
    # Shallow dips are the retina's own grain, and deep ones are vessels.
    dips = cv2.subtract(closed, rgb).astype(np.float32)
    is_vessel = smooth(dips[..., 1], 0.003 * circle.radius) > 1.3 * np.median(dips[..., 1][rgb[..., 1] > 0])
    bare = closed - dips * (1 - smooth(is_vessel.astype(np.float32), 1) * 2).clip(0, 1)[..., None] * random.random()

    size = circle.radius * 0.003 * 4 ** random.random()
    spots = smooth((random.random(rgb.shape[:2]) < random.uniform(0.005, 0.05) / size**2).astype(np.float32), size)
    spots = (spots * 2 * np.pi * size**2 * random.uniform(1, 3)).clip(max=1) * random.choice((-1, 1, 1))
    bare *= 1 + spots[..., None] * random.uniform((0, 0.08, 0), (0.15, 0.3, 0.25)).astype(np.float32)
    disc = complex(*cv2.minMaxLoc(smooth(rgb[..., 1].astype(np.float32), 0.08 * circle.radius))[3])
    away = np.angle(complex(circle.x, circle.y) - disc) + random.normal(0, 0.5)
    across = places(rgb, circle, float(away), random.uniform(0.1, 0.6)).real
    share = (0.5 + across / random.uniform(0.01, 0.2)).clip(0, 1) * rgb.any(axis=2)
    return cv2.convertScaleAbs(mixed(rgb.astype(np.float32), bare.astype(np.float32), share))


def _narrowed(rgb: Pixels, circle: Circle, field: float, random: Generator) -> Pixels:
    """The aperture lies anywhere within the photo's own, and the picture is cut down to it."""
    turn, slack = random.choice((0, np.pi)) + random.normal(0, 0.4), 0.97 * (1 - field) * random.random() ** 0.5
    aperture = (np.abs(places(rgb, circle, turn, slack)) < field).view(np.uint8)
    left, top, width, height = cv2.boundingRect(aperture)
    return _framed(cv2.copyTo(rgb, aperture)[top : top + height, left : left + width])


def _framed(rgb: Pixels) -> Pixels:
    return cv2.copyMakeBorder(rgb, _MARGIN, _MARGIN, _MARGIN, _MARGIN, cv2.BORDER_CONSTANT)


def _tinted(rgb: Pixels, random: Generator) -> Pixels:
    """From deep red to a bluish grey, and from dim to pale; or without colour."""
    is_lit = cv2.transform(rgb, np.ones((1, 3)))
    if random.random() < 0.7:
        means = np.maximum(cv2.mean(rgb, is_lit)[:3], 4)
        unburnt = 245 * means[1] / np.quantile(rgb[::8, ::8, 1], 0.985)
        green = np.clip(means[1] * 1.8 ** random.uniform(-0.8, 1.3), 35, min(unburnt, 190))
        wanted = green * np.array([1 / random.uniform(0.42, 1.02), 1, random.uniform(0.2, 1.08)])
        # A weak colour is made up from green, or its noise would be raised with it.
        own = np.minimum(wanted / means, 1.5 * green / means[1])
        mixing = np.diag(own) + np.outer((wanted - own * means) / means[1], (0, 1, 0))
        contrast = random.uniform(0.7, 1.2)
        rgb = cv2.transform(rgb, np.c_[contrast * mixing, (1 - contrast) * wanted])
    if random.random() < 0.06:
        rgb = cv2.transform(rgb, np.outer((0, 1, 0) if random.random() < 0.2 else (1, 1, 1), (0, 1, 0)))
    return cv2.copyTo(rgb, is_lit)
