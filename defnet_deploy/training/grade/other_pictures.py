"""Pictures that are no ordinary fundus photos, each made from one that is."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from defnet_deploy.arrays import Floats
from defnet_deploy.grading import reasons
from defnet_deploy.imaging.outline.rim import Circle
from defnet_deploy.training.augmentation import clouds
from defnet_deploy.training.colour_changes import BLOOD
from defnet_deploy.training.grade.damage import Damage, mixed, places, smooth


def wide_field(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    """The photo shrinks into the middle, its edge is drawn outwards, and thin vessels run on towards the rim."""
    scale, at = 1 / (2.2 + 1.2 * strength), places(rgb, circle)
    small, distance = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.abs(at)
    # The photo's own shading would leave a ring.
    is_lit, reach = cv2.erode((small[..., 1] > 5).astype(np.float32), np.ones((7, 7))), 0.08 * circle.radius
    shading = smooth(small * is_lit[..., None], reach) / (smooth(is_lit, reach) + 1e-4)[..., None]
    texture = np.asarray((small / (shading + 1) - 1) * (2 * smooth(is_lit, 4) - 1).clip(0)[..., None], np.float32)
    height = min(1, len(rgb) / 2.1 / circle.radius)  # A camera's gate may clip the top and bottom.
    squeeze = np.hypot(1, np.hypot(at.real, at.imag / height) / scale)
    source = at / squeeze * circle.radius + scale * complex(*circle[:2])
    across, down = source.real.astype(np.float32), source.imag.astype(np.float32)
    whole = np.asarray(cv2.remap(texture, across, down, cv2.INTER_LINEAR), np.float32)
    whole += (whole - smooth(whole, 0.01 * circle.radius)) * random.uniform(0, 1.2)
    whole *= np.exp(-((distance / random.uniform(0.35, 0.6)) ** 4))[..., None]

    lines = np.zeros(rgb.shape[:2], np.uint8)
    for angle in random.uniform(0, 2 * np.pi, random.integers(12, 45)):
        path = np.linspace(random.uniform(0.25, 0.5), random.uniform(0.6, 1), 15) * circle.radius
        bends = random.normal(random.normal(0, 0.01), 0.012, 15).cumsum()
        path = complex(*circle[:2]) + path * np.exp(1j * (angle + bends))
        points = np.c_[path.real, path.imag].astype(np.int32)
        cv2.polylines(lines, [points], False, (random.uniform(80, 255),), int(random.integers(1, 4)), cv2.LINE_AA)
    darkness = smooth(lines / np.float32(255), 0.8) * random.uniform(0.1, 0.3)
    mottling = random.uniform(0.005, 0.025) * clouds(lines.shape, int(random.integers(60, 400)), random)

    light = (1 - random.uniform(0, 0.6) * distance**2) * (1 + 0.08 * clouds(lines.shape, 6, random) + mottling)
    cast, colours = random.uniform(0, 0.2) * distance**2, cv2.mean(small, is_lit.astype(np.uint8))[:3]
    ground = [
        light * colour * (1 + cast * clouds(lines.shape, 3, random) - darkness * float(blood))
        for colour, blood in zip(colours, BLOOD, strict=True)
    ]
    return np.asarray((1 + whole) * cv2.merge(ground))


def subtracted(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    """As many data sets are shared: less the local mean, amplified, and around grey."""
    gain = 2 + 3 * strength
    return cv2.addWeighted(rgb, gain, smooth(rgb, circle.radius * random.uniform(0.015, 0.1)), -gain, 128)


def swapped(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    """Blue is kept clearly the strongest, since a grey photo is the same either way."""
    red, green, blue = cv2.split(rgb)
    return cv2.merge([blue * min(1, 0.7 * cv2.mean(red)[0] / (cv2.mean(blue)[0] + 1e-6)), green, red])


def not_a_fundus(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    """Layers of shapes and textures, often in a retina's colours or in grey."""
    height, width = shape = rgb.shape[:2]
    own = rgb[::16, ::16].mean(axis=(0, 1)) * 1.3
    tint = (own, np.full(3, 140), None)[random.integers(3)]

    def colour() -> Floats:
        shade = (
            random.uniform(20, 240, 3) if tint is None else tint * random.uniform(0.3, 1.7) * random.normal(1, 0.06, 3)
        )
        return np.asarray(shade, np.float32)

    picture = np.full_like(rgb, colour())
    for _ in range(random.integers(1, 5)):
        layer = _LAYERS[random.integers(len(_LAYERS))](height, width, random)
        picture = mixed(picture, colour(), smooth(layer, random.uniform(0.5, 3)).clip(0, 1) * random.uniform(0.3, 1))
    return picture * cv2.merge([1 + random.uniform(0, 0.2) * clouds(shape, 5, random)] * 3)


def _blobs(height: int, width: int, random: Generator) -> Floats:
    cells = np.rint(3 * 80 ** random.random() * 2 ** random.normal(0, 0.7, 2)).astype(int).clip(2, 400)
    heights = cv2.resize(random.standard_normal(cells, np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
    if random.random() < 0.3:  # Their outlines look like cracks or cell walls.
        return np.asarray(1 - np.abs(heights) * random.uniform(3, 12))
    return np.asarray((heights - random.uniform(-0.5, 1.5)) * random.uniform(0.5, 6))


def _shapes(height: int, width: int, random: Generator) -> Floats:
    layer, size = np.zeros((height, width), np.float32), height * 0.03 * 25 ** random.random()
    thickness = cv2.FILLED if random.random() < 0.5 else int(random.integers(1, 9))
    for _ in range(int(random.uniform(1, 2 + 4 * height / size))):
        box = (
            tuple(random.uniform(0, (width, height))),
            tuple(size * random.uniform(0.2, 1.5, 2)),
            random.uniform(0, 180),
        )
        if random.random() < 0.5:
            cv2.ellipse(layer, box, (random.random(),), thickness)
        else:
            cv2.drawContours(layer, [cv2.boxPoints(box).astype(np.int32)], 0, (random.random(),), thickness)
    return layer


def _strokes(height: int, width: int, random: Generator) -> Floats:
    """Like hair, grass or print."""
    layer, length = np.zeros((height, width), np.float32), height * 0.02 * 40 ** random.random()
    spread, thickness = random.choice((0.02, 0.4, 3)), int(random.integers(1, 8))
    for turn in random.normal(random.uniform(0, np.pi), spread, int(random.uniform(5, 60) * height / length)):
        start = random.uniform(0, (width, height))
        first, last = np.rint([start, start + length * np.array([np.cos(turn), np.sin(turn)])]).astype(int).tolist()
        cv2.line(layer, first, last, (1,), thickness)
    return layer


_LAYERS: tuple[Callable[[int, int, Generator], Floats], ...] = _blobs, _blobs, _shapes, _strokes
PICTURES: dict[Damage, str] = {
    wide_field: reasons.WIDE_FIELD,
    not_a_fundus: reasons.NOT_A_FUNDUS,
    subtracted: reasons.SUBTRACTED,
    swapped: reasons.SWAPPED,
}
