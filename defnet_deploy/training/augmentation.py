"""Random changes that imitate other cameras and diseased eyes."""

import cv2
import numpy as np
import simplejpeg
from numpy.random import Generator

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.training.recipe import Augmentation


def random_view(centre: Floats, side: int, settings: Augmentation, random: Generator, step: float = 1) -> Floats:
    """Maps a flipped, turned and zoomed square onto the place around `centre` (x, y), `step` pixels to one."""
    angle = int(random.integers(4)) * np.pi / 2
    if random.random() < settings.rotation:
        angle = random.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = turn * [random.choice((-1, 1)), 1] * settings.scale ** random.uniform(-1, 1) * step
    # Whole-pixel offsets spare an unzoomed quarter turn any interpolation.
    return np.asarray(np.c_[linear, centre - linear @ (side // 2, side // 2)])


def cut(planes: Pixels, view: Floats, side: int) -> Pixels:
    return cv2.warpAffine(planes, view, (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def cut_patch(planes: Pixels, centre: Floats, side: int, settings: Augmentation, random: Generator) -> Pixels:
    return cut(planes, random_view(centre, side, settings, random), side)


def grain(shape: tuple[int, ...], random: Generator) -> Floats:
    noise: Floats = cv2.GaussianBlur(random.standard_normal(shape, np.float32), (0, 0), random.uniform(0.3, 1.1))
    return noise * float(random.uniform(1, 7) / noise.std())


def clouds(shape: tuple[int, ...], cells: int, random: Generator) -> Floats:
    """Smooth noise with a deviation near 1, and about that many bumps and hollows along each side."""
    return cv2.resize(random.standard_normal((cells, cells), np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)


def degrade(pixels: Pixels, settings: Augmentation, random: Generator) -> Pixels:
    """Change an enhanced patch's appearance, leaving the black outside the retina as it is."""
    values: Floats = pixels.astype(np.float32)
    if random.random() < settings.blotches:
        values *= 1 + islands(len(values), random) * float(random.choice((-0.45, 0.6))) * random.uniform(0.3, 1)
    if random.random() < settings.blur:
        values = cv2.GaussianBlur(values, (0, 0), random.uniform(0.4, 1.4))
    if random.random() < settings.exposure:
        values = 255 * (values.clip(0, 255) / 255) ** (1.5 ** random.uniform(-1, 1))
        mean = values.mean()
        values = (values - mean) * 1.6 ** random.uniform(-1, 1) + mean + random.uniform(-25, 25)
    if random.random() < settings.noise:
        values += grain(pixels.shape, random)
    changed = np.rint(values.clip(0, 255)).astype(np.uint8)
    if random.random() < settings.compression:
        changed = compressed(changed, random, qualities=(35, 90))
    return np.where(pixels > 0, changed, pixels)


def compressed(pixels: Pixels, random: Generator, qualities: tuple[int, int]) -> Pixels:
    """Grey or RGB pixels, saved as a JPEG of a quality in that range."""
    planes = np.ascontiguousarray(np.atleast_3d(pixels))
    space = "RGB" if pixels.ndim == 3 else "GRAY"
    content = simplejpeg.encode_jpeg(
        planes, int(random.integers(*qualities)), space, "420" if space == "RGB" else "Gray"
    )
    return np.asarray(simplejpeg.decode_jpeg(content, space)).reshape(pixels.shape)


def islands(side: int, random: Generator) -> Floats:
    """From 0 to 1, over spots of irregular outline like haemorrhages and exudates."""
    cells = int(random.integers(3, side // 6 + 4))
    field: Floats = cv2.resize(
        random.standard_normal((cells, cells), np.float32), (side, side), interpolation=cv2.INTER_CUBIC
    )
    field += 0.25 * cv2.resize(random.standard_normal((side // 4, side // 4), np.float32), (side, side))
    return ((field - random.uniform(1.0, 2.0)) * random.uniform(1, 5)).clip(0, 1)
