"""Random changes to a patch of plain colours, which imitate other cameras and other light."""

import cv2
import numpy as np
from numpy.random import Generator

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.training.augmentation import compressed, grain, islands
from defnet_deploy.training.recipe import Augmentation

BLOOD = np.array([0.4, 1, 0.7], np.float32)
"""How much blood darkens each colour, against green."""
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_LEVELS = np.arange(256, dtype=np.float32)[:, None]


def photographed(rgb: Pixels, settings: Augmentation, random: Generator) -> Pixels:
    """The patch as another camera would show it. The changes come in the order in which the light meets them."""
    if random.random() < settings.exposure:
        rgb = cv2.LUT(rgb, _tone_curves(rgb, random))
    values: Floats = rgb.astype(np.float32)
    if random.random() < settings.exposure / 2:  # Cameras' filters overlap differently.
        values = cv2.transform(values, np.eye(3) + random.normal(0, 0.06, (3, 3)) * (1, 1.5, 1))
    if random.random() < settings.blotches:
        tint = -0.45 * BLOOD if random.random() < 0.5 else random.uniform((0.1, 0.5, 0.2), (0.3, 0.7, 0.8))
        values *= 1 + _tinted(islands(len(values), random), tint * random.uniform(0.3, 1))
    if random.random() < settings.haze:
        veil = np.multiply(cv2.mean(values)[:3], random.uniform(0.8, 1.5)) + random.uniform(0, 50)
        clear = random.uniform(0.3, 0.9)
        values = cv2.transform(values, np.c_[clear * np.eye(3), (1 - clear) * veil])
    if random.random() < settings.blur:
        values = cv2.GaussianBlur(values, (0, 0), random.uniform(0.4, 1.4))
    if random.random() < settings.grey:
        values = cv2.transform(values, _without_colour(random))
    if random.random() < settings.noise:
        values += _sensor_noise(len(values), random)
    if random.random() < settings.sharpening:
        amount = random.uniform(0.3, 1.5)
        values = cv2.addWeighted(
            values, 1 + amount, cv2.GaussianBlur(values, (0, 0), random.uniform(0.7, 2)), -amount, 0
        )
    changed = cv2.convertScaleAbs(np.maximum(values, 0, out=values))
    return compressed(changed, random, qualities=(60, 96)) if random.random() < settings.compression else changed


def _tinted(plane: Floats, tint: Floats) -> Floats:
    return cv2.merge([plane * float(each) for each in tint])


def _tone_curves(rgb: Pixels, random: Generator) -> Pixels:
    """Red may burn out, and green and blue may be dim, as in a dark fundus. Green stays clear of both ends."""
    means = np.maximum(cv2.mean(rgb)[:3], 1)
    wanted = means * 1.7 ** random.uniform(-1, 1) * 1.4 ** random.uniform((-0.6, -1, -2), (1, 0.6, 1.5))
    wanted[1] = np.clip(wanted[1], min(means[1], 22), max(means[1], 170))
    curves = wanted * (_LEVELS / means) ** (1.4 ** random.uniform(-1, 1) * 1.15 ** random.uniform(-1, 1, 3))
    return np.asarray(np.rint(curves.clip(max=255)), np.uint8)[:, None]


def _without_colour(random: Generator) -> Floats:
    """A red-free photo is saved as grey or as green, and a colour photo may have been made grey."""
    source = _LUMA if random.random() < 0.3 else np.eye(3)[1]
    return np.outer((0, 1, 0) if random.random() < 0.2 else (1, 1, 1), source)


def _sensor_noise(side: int, random: Generator) -> Floats:
    """Most of it is the same in all colours."""
    tint = cv2.resize(grain((side // 2, side // 2, 3), random), (side, side)) * random.uniform(0, 0.4)
    noise: Floats = tint + _tinted(grain((side, side), random), np.full(3, 0.4))
    return noise
