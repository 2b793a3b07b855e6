"""Seeded imitations of a bad shot. Each takes float RGB, a strength up to 1, the retina and a generator."""

import cv2
import numpy as np


def _from(rgb, circle, turn, offset=0.0):
    """Each pixel's place in retina radii, as x + iy, from a point `offset` radii towards `turn`, which becomes +x."""
    rows, columns = np.ogrid[: rgb.shape[0], : rgb.shape[1]]
    places = ((columns - circle.x) + 1j * (rows - circle.y)).astype(np.complex64) / circle.radius
    return (places * np.complex64(np.exp(-1j * turn)) - offset)[..., None]


def _grain(rgb, sigma, random):
    return rgb + random.standard_normal(rgb.shape, np.float32) * sigma


def blur(rgb, strength, circle, random):
    """Half of them as a lens blurs, before the sensor adds its noise."""
    blurred = cv2.GaussianBlur(rgb, (0, 0), circle.radius * 0.001 * 12**strength)
    return _grain(blurred, 1, random) if random.random() < 0.5 else blurred


def shake(rgb, strength, circle, random):
    length, turn = circle.radius * 0.006 * 8**strength, random.uniform(0, np.pi)
    offsets = np.linspace(-0.5, 0.5, 200) * length * np.exp(1j * turn)
    edges = np.arange(-(reach := int(length / 2) + 1), reach + 2) - 0.5
    return cv2.filter2D(rgb, -1, np.histogram2d(offsets.imag, offsets.real, (edges, edges))[0] / 200)


def smear(rgb, strength, circle, random):
    """Blur on one side, as from a tilted camera or a cataract."""
    share = np.clip(0.5 + 3 * _from(rgb, circle, random.uniform(0, 2 * np.pi), random.uniform(0, 0.3)).real, 0, 1)
    return rgb + share * (cv2.GaussianBlur(rgb, (0, 0), circle.radius * 0.002 * 6**strength) - rgb)


def haze(rgb, strength, circle, random):
    veil, light = 0.9 * strength, np.float32([(190, 140, 110), (200, 200, 200)][random.integers(2)])
    return rgb * (1 - veil) + veil * light


def shadow(rgb, strength, circle, random):
    """As from an eyelid or a small pupil."""
    across = _from(rgb, circle, random.uniform(0, 2 * np.pi), 1 - 1.3 * strength).real
    return rgb * np.clip(0.5 - across / random.uniform(0.1, 0.8), random.uniform(0, 0.1), 1)


def glare(rgb, strength, circle, random):
    distance = np.abs(_from(rgb, circle, random.uniform(0, 2 * np.pi), random.uniform(0, 1)))
    light = np.exp(-0.5 * (distance / (0.1 + 0.5 * strength)) ** 2) * (0.3 + strength)
    return rgb + 255 * light if random.random() < 0.5 else rgb + (255 - rgb) * light.clip(max=1)


def dark(rgb, strength, circle, random):
    return _grain(rgb * 0.04**strength, 1, random)


def overexposed(rgb, strength, circle, random):
    return rgb * 6**strength


def noise(rgb, strength, circle, random):
    return _grain(rgb, 32 * strength, random)


DEGRADATIONS = {each.__name__: each for each in (blur, shake, smear, haze, shadow, glare, dark, overexposed, noise)}


def degraded(rgb, fov, circle, kind, strength, random):
    spoilt = DEGRADATIONS[kind](rgb.astype(np.float32), strength, circle, random)
    return np.where(fov[..., None], np.rint(spoilt.clip(0, 255)).astype(np.uint8), rgb)
