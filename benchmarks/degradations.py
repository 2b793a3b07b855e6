"""Seeded imitations of a bad shot. Each takes float RGB, a strength up to 1, the retina and a generator."""

from itertools import pairwise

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


def compressed(rgb, strength, circle, random):
    """As when an archive or a messenger saves it again."""
    quality = [cv2.IMWRITE_JPEG_QUALITY, round(60 * 0.15**strength)]
    content = cv2.imencode(".jpg", rgb[..., ::-1].astype(np.uint8), quality)[1]
    return cv2.imdecode(content, cv2.IMREAD_COLOR_RGB).astype(np.float32)


def _patch(rgb, circle, radius, random):
    """A soft round share of the photo, anywhere but at the rim."""
    distance = np.abs(_from(rgb, circle, random.uniform(0, 2 * np.pi), random.uniform(0.2, 0.7)))
    return np.clip(0.5 + (radius - distance) / random.uniform(0.08, 0.3), 0, 1)


def smudge(rgb, strength, circle, random):
    """Blur of one patch, as from a floater or a drop on the lens."""
    share = _patch(rgb, circle, random.uniform(0.35, 0.6), random)
    return rgb + share * (cv2.GaussianBlur(rgb, (0, 0), circle.radius * 0.003 * 5**strength) - rgb)


def dark_patch(rgb, strength, circle, random):
    return _grain(rgb * (1 - random.uniform(0.8, 0.97) * _patch(rgb, circle, 0.2 + 0.4 * strength, random)), 1, random)


def double(rgb, strength, circle, random):
    """As when the eye moves between two flashes, or a lens reflects a ghost."""
    shift = circle.radius * 0.008 * 8**strength * np.exp(1j * random.uniform(0, 2 * np.pi))
    moved = np.float32([[1, 0, shift.real], [0, 1, shift.imag]])
    ghost = cv2.warpAffine(rgb, moved, rgb.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    return rgb + random.uniform(0.25, 0.5) * (ghost - rgb)


def lashes(rgb, strength, circle, random):
    """They taper, and fan out from above or below."""
    inwards = np.exp(1j * (random.choice([-1, 1]) * np.pi / 2 + random.uniform(-0.3, 0.3)))
    cover, thickness = np.zeros(rgb.shape[:2], np.float32), circle.radius * random.uniform(0.012, 0.04)
    for across in random.uniform(-0.7, 0.7, round(5 + 25 * strength)):
        along = np.linspace(0, random.uniform(0.3, 0.5 + 0.4 * strength), 12)
        places = along - 1 + 1j * (across * (1 + 0.3 * along) + random.normal(0, 0.25) * along**2)
        points = complex(circle.x, circle.y) + circle.radius * inwards * places
        ends = np.c_[points.real, points.imag].astype(int).tolist()
        for step, (start, stop) in enumerate(pairwise(ends)):
            cv2.line(cover, start, stop, 1, max(1, round(thickness * (1 - step / 18))))
    cover = cv2.GaussianBlur(cover, (0, 0), circle.radius * random.uniform(0.002, 0.008))
    return rgb * (1 - random.uniform(0.25, 0.7) * cover[..., None])


def eyelid(rgb, strength, circle, random):
    """Lit skin with creases, from above or below."""
    turn = random.choice([-1, 1]) * np.pi / 2 + random.uniform(-0.2, 0.2)
    places = _from(rgb, circle, turn, 0.85 - 0.6 * strength)
    depth = places.real + random.uniform(-0.3, 0.3) * places.imag**2
    creases = cv2.resize(random.standard_normal((70, 9), np.float32), rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    skin = np.float32([220, 150, 120]) * random.uniform(0.5, 1.1) * (1 + random.uniform(0.02, 0.2) * creases[..., None])
    return rgb + np.clip(0.5 + depth / random.uniform(0.04, 0.2), 0, 1) * (skin - rgb)


DEGRADATIONS = {
    each.__name__: each
    for each in (
        *(blur, shake, smear, smudge, double, haze, noise, compressed),
        *(shadow, dark_patch, glare, dark, overexposed, lashes, eyelid),
    )
}


def degraded(rgb, fov, circle, kind, strength, random):
    spoilt = DEGRADATIONS[kind](rgb.astype(np.float32), strength, circle, random)
    return np.where(fov[..., None], np.rint(spoilt.clip(0, 255)).astype(np.uint8), rgb)


def shrunk(rgb, scale):
    return cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def narrowed(rgb, circle, towards, share):
    """The same pixels through an aperture of that share of the diameter, moved as far as it fits towards x + iy."""
    middle, radius = complex(circle.x, circle.y), share * circle.radius
    offset = towards - middle
    centre = middle + offset * min(1, 0.98 * (circle.radius - radius) / abs(offset))
    rows, columns = np.ogrid[: rgb.shape[0], : rgb.shape[1]]
    return rgb * (np.hypot(columns - centre.real, rows - centre.imag) < radius)[..., None]
