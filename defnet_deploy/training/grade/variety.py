"""A clear photo as another camera would have taken it. None of this is damage."""

import cv2
import numpy as np
from numpy.random import Generator

from defnet_deploy.arrays import Pixels
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.imaging.canvases.frame import resize
from defnet_deploy.imaging.outline.rim import Circle
from defnet_deploy.training.grade.damage import places

_SMALLEST, _LARGEST = 480, 1150  # The retina's diameter. A larger one would only be shrunk again.
_MARGIN = 12


def retaken(canvas: Canvas, random: Generator, small_share: float) -> Pixels:
    """From a canvas in colour: turned, with another field, size and tint."""
    rgb = _framed(canvas.pixels)
    centre = canvas.retina.from_photo(complex(*canvas.retina.circle[:2]), canvas.shape) + _MARGIN * (1 + 1j)
    circle = Circle(centre.real, centre.imag, canvas.retina.circle.radius * canvas.scale)
    own = min(2 * circle.radius, canvas.retina.diameter)
    field = max(random.uniform(0.55, 0.9), _SMALLEST / own) if random.random() < 0.3 else 1
    if field < 1:
        rgb = _narrowed(rgb, circle, field, random)
    diameter = min(own * field, _LARGEST)
    if random.random() < small_share:
        diameter = min(diameter, random.uniform(_SMALLEST, 800))
    scale = diameter / (2 * circle.radius * field)
    rgb = _tinted(resize(rgb, (round(len(rgb) * scale), round(rgb.shape[1] * scale))), random)
    rgb = np.rot90(rgb, int(random.integers(4))) if random.random() < 0.3 else rgb
    return np.ascontiguousarray(rgb[:: random.choice((-1, 1)), :: random.choice((-1, 1))])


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
