"""Seeded imitations of a bad shot. Each takes float RGB, a strength up to 1, the retina's circle and a generator."""

from collections.abc import Callable
from itertools import pairwise

import cv2
import numpy as np
from numpy.random import Generator

from defnet_deploy.arrays import Floats, Mask, Pixels, Points
from defnet_deploy.grading import reasons
from defnet_deploy.imaging.outline.rim import Circle
from defnet_deploy.training.augmentation import clouds, compressed
from defnet_deploy.training.colour_changes import BLOOD

Damage = Callable[[Floats, float, Circle, Generator], Floats]


def damaged(rgb: Pixels, fov: Mask, circle: Circle, damage: Damage, strength: float, random: Generator) -> Pixels:
    spoilt = np.asarray(damage(rgb.astype(np.float32), strength, circle, random), np.float32)
    return cv2.copyTo(cv2.convertScaleAbs(np.maximum(spoilt, 0)), fov.view(np.uint8), rgb.copy())


def places(rgb: Floats | Pixels, circle: Circle, turn: float = 0, offset: float = 0) -> Points:
    """Each pixel's place in retina radii, as x + iy, from a point `offset` radii towards `turn`, which becomes +x."""
    unit = np.exp(-1j * turn) / circle.radius
    across, down = (np.arange(rgb.shape[1]) - circle.x) * unit - offset, (np.arange(len(rgb)) - circle.y) * 1j * unit
    return np.asarray(across.astype(np.complex64) + down.astype(np.complex64)[:, None])


def smooth(values: Floats, sigma: float) -> Floats:
    """A wide blur is done at a smaller size."""
    if sigma < 6:
        return cv2.GaussianBlur(values, (0, 0), sigma)
    small = cv2.resize(values, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    return cv2.resize(smooth(small, sigma / 4), values.shape[1::-1])


def mixed(rgb: Floats, other: Floats, share: Floats) -> Floats:
    """`other` is a picture or a colour."""
    other = other if other.ndim == 3 else cv2.merge([np.full(share.shape, each, np.float32) for each in other])
    share = share.astype(np.float32, copy=False)
    return cv2.blendLinear(other, rgb, share, 1 - share)


def _any_turn(random: Generator) -> float:
    return random.uniform(0, 2 * np.pi)


def _dimmed(rgb: Floats, light: Floats) -> Floats:
    return rgb * cv2.merge([light.astype(np.float32, copy=False)] * 3)


def _with_grain(rgb: Floats, sigma: float, random: Generator) -> Floats:
    """Cameras smooth their noise more or less, and mix that of the colours."""
    grain = np.empty_like(rgb)
    cv2.setRNGSeed(int(random.integers(2**31)))
    cv2.randn(grain.reshape(len(rgb), -1), np.zeros(1), np.full(1, sigma))
    if random.random() < 0.5:
        softness, shared = random.uniform(0.4, 1.3), random.random()
        grain = cv2.transform(smooth(grain, softness), (np.eye(3) * (1 - shared) + shared / 2) * (1 + softness))
    return rgb + grain


def _veil(rgb: Floats, random: Generator) -> Floats:
    """The colour of stray light: the retina's own, or the flash's."""
    own, white = (
        rgb[::16, ::16].mean(axis=(0, 1)) * random.uniform(1, 2),
        random.uniform((150, 130, 90), (230, 220, 210)),
    )
    return np.asarray(own + random.random() * (white - own), np.float32)


def _patch(rgb: Floats, circle: Circle, radius: float, random: Generator) -> Floats:
    """A soft round share of the photo."""
    distance = np.abs(places(rgb, circle, _any_turn(random), random.uniform(0.1, 0.75)))
    return np.asarray(np.clip(0.5 + (radius - distance) / random.uniform(0.08, 0.3), 0, 1))


def blur(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    """Most of them as a lens blurs, before the sensor adds its noise."""
    blurred = smooth(rgb, circle.radius * 0.001 * 12**strength)
    return _with_grain(blurred, random.uniform(0.5, 2), random) if random.random() < 0.6 else blurred


def shake(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    length = circle.radius * 0.006 * 8**strength
    offsets = np.linspace(-0.5, 0.5, 200) * length * np.exp(1j * _any_turn(random))
    edges = np.arange(-(reach := int(length / 2) + 1), reach + 2) - 0.5
    return cv2.filter2D(rgb, -1, np.histogram2d(offsets.imag, offsets.real, (edges, edges))[0] / 200)


def smear(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    """Blur on one side, as from a tilted camera or a cataract."""
    share = np.clip(0.5 + 3 * places(rgb, circle, _any_turn(random), random.uniform(0, 0.3)).real, 0, 1)
    return mixed(rgb, blur(rgb, 0.28 + 0.72 * strength, circle, random), share)


def smudge(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    """Blur of one patch, as from a floater or a drop on the lens."""
    share = _patch(rgb, circle, random.uniform(0.3, 0.6), random)
    return mixed(rgb, blur(rgb, 0.44 + 0.65 * strength, circle, random), share)


def haze(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    veil = 0.9 * strength
    return cv2.transform(rgb, np.c_[np.eye(3) * (1 - veil), veil * _veil(rgb, random)])


def cataract(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    """A cloudy lens scatters light, unevenly, and the sensor's noise is left."""
    share = (0.9 * strength * (1 + 0.25 * clouds(rgb.shape[:2], 4, random))).clip(0, 0.95)
    scattered = mixed(smooth(rgb, 0.05 * circle.radius), _veil(rgb, random), share * random.uniform(0, 0.5))
    softened = smooth(rgb, circle.radius * 0.001 * 5 ** (strength * random.random()))
    return _with_grain(mixed(softened, scattered, share), random.uniform(0.5, 2.5), random)


def veiled_patch(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    """Vessels fade in one place, as under a swollen disc or a bleed into the vitreous."""
    share = _patch(rgb, circle, random.uniform(0.25, 0.6), random) * (0.3 + 0.65 * strength)
    return mixed(rgb, smooth(rgb, 0.08 * circle.radius) * np.float32(random.uniform(0.8, 1.25)), share)


def noise(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    return _with_grain(rgb, 32 * strength**1.5, random)


def speckle(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    """Noise that is the same in all colours, as from film or after a camera's own processing."""
    grain = random.standard_normal(rgb.shape[:2], np.float32) * (1 + 12 * strength)
    return rgb + cv2.merge([grain] * 3)


def sharpened(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    amount = 0.3 * 10**strength
    return cv2.addWeighted(rgb, 1 + amount, smooth(rgb, circle.radius * random.uniform(0.0015, 0.006)), -amount, 0)


def jpeg(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    """As when an archive or a messenger saves it again."""
    quality = round(85 * 0.1**strength)
    return compressed(cv2.convertScaleAbs(rgb), random, (quality, quality + 1)).astype(np.float32)


def double(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    """As when the eye moves between two flashes, or a lens reflects a ghost."""
    shift = circle.radius * 0.008 * 10**strength * np.exp(1j * _any_turn(random))
    moved = np.array([[1, 0, shift.real], [0, 1, shift.imag]])
    ghost, share = cv2.warpAffine(rgb, moved, rgb.shape[1::-1]), random.uniform(0.25, 0.5)
    return mixed(rgb, ghost, np.float32(share) * (ghost[..., 0] > 0))


def shadow(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    """As from an eyelid or a small pupil."""
    across = places(rgb, circle, _any_turn(random), 1 - 1.3 * strength).real
    light = np.clip(0.5 - across / random.uniform(0.1, 0.8), random.uniform(0, 0.15), 1)
    return _with_grain(_dimmed(rgb, light), random.uniform(0, 1.5), random)


def dark_patch(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    light = 1 - random.uniform(0.7, 0.97) * _patch(rgb, circle, 0.2 + 0.4 * strength, random)
    return _with_grain(_dimmed(rgb, light), random.uniform(0, 1.5), random)


def glare(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    distance = np.abs(places(rgb, circle, _any_turn(random), random.uniform(0, 1)))
    light = np.exp(-0.5 * (distance / (0.1 + 0.5 * strength)) ** 2) * (0.3 + strength)
    if random.random() < 0.5:
        return rgb + cv2.merge([255 * light] * 3)
    return mixed(rgb, np.full(3, 255), light.clip(max=1))


def crescent(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    """The flash meets the iris, and lights the rim on one side or all round."""
    distance = np.abs(places(rgb, circle, _any_turn(random), random.uniform(0, 0.3)))
    share = ((distance - 1.05 + 0.5 * strength) / random.uniform(0.1, 0.4)).clip(0, 1) ** 2 * random.uniform(0.5, 1)
    return mixed(rgb, _veil(rgb, random) * 1.4, share)


def dark(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    return _with_grain(rgb * 0.04**strength, random.uniform(0.3, 1.5), random)


def overexposed(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    return np.asarray(rgb * 6**strength)


def lashes(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    """They taper, and fan out from above or below."""
    inwards = np.exp(1j * (random.choice([-1, 1]) * np.pi / 2 + random.uniform(-0.3, 0.3)))
    cover, thickness = np.zeros(rgb.shape[:2], np.float32), circle.radius * random.uniform(0.006, 0.04)
    for across in random.uniform(-0.7, 0.7, round(5 + 25 * strength)):
        along = np.linspace(0, random.uniform(0.3, 0.5 + 0.4 * strength), 12)
        path = along - 1 + 1j * (across * (1 + 0.3 * along) + random.normal(0, 0.25) * along**2)
        points = complex(circle.x, circle.y) + circle.radius * inwards * path
        for step, (start, stop) in enumerate(pairwise(np.c_[points.real, points.imag].astype(int).tolist())):
            cv2.line(cover, start, stop, (1,), max(1, round(thickness * (1 - step / 18))))
    return _dimmed(rgb, 1 - random.uniform(0.25, 0.7) * smooth(cover, circle.radius * random.uniform(0.002, 0.008)))


def eyelid(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    """Lit skin with creases, from above or below."""
    turn = random.choice([-1, 1]) * np.pi / 2 + random.uniform(-0.2, 0.2)
    at = places(rgb, circle, turn, 0.85 - 0.6 * strength)
    depth = at.real + random.uniform(-0.3, 0.3) * at.imag**2
    folds = random.standard_normal((random.integers(30, 110), random.integers(4, 14)), np.float32)
    creases = 1 + random.uniform(0.02, 0.2) * cv2.resize(folds, rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    skin = random.uniform((200, 120, 80), (250, 180, 150)) * random.uniform(0.5, 1.1)
    share = np.clip(0.5 + depth / random.uniform(0.02, 0.2), 0, 1)
    return mixed(rgb, cv2.merge([creases * float(each) for each in skin]), share)


def bleeding(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    """Flame haemorrhages, which fan out from one place over a sector."""
    blood, heading = np.zeros(rgb.shape[:2], np.float32), _any_turn(random)
    origin = complex(circle.x, circle.y) - circle.radius * random.uniform(0, 0.7) * np.exp(1j * heading)
    for turn in heading + random.normal(0, random.uniform(0.5, 2), round(8 * 25**strength)):
        middle = origin + circle.radius * random.uniform(0.15, 1.1) * np.exp(1j * turn)
        axes = circle.radius * random.uniform(0.06, 0.3), circle.radius * random.uniform(0.008, 0.035)
        cv2.ellipse(blood, ((middle.real, middle.imag), axes, np.degrees(turn)), (1,), cv2.FILLED)
    darkness = smooth(blood, circle.radius * random.uniform(0.002, 0.007)) * random.uniform(0.25, 0.5)
    return rgb * cv2.merge([1 - darkness * float(each) for each in BLOOD])


def marks(rgb: Floats, strength: float, circle: Circle, random: Generator) -> Floats:
    """Rings, lines and text, as a viewer draws them."""
    ink, thickness = np.zeros(rgb.shape[:2], np.uint8), max(1, round(circle.radius * random.uniform(0.002, 0.008)))

    def anywhere() -> list[int]:
        return [round(each + circle.radius * random.uniform(-0.7, 0.7)) for each in circle[:2]]

    centre = anywhere()
    for shape in random.integers(3, size=round(2 + 10 * strength)):
        if shape == 0:
            cv2.circle(ink, centre, round(circle.radius * random.uniform(0.05, 0.6)), (255,), thickness, cv2.LINE_AA)
        elif shape == 1:
            cv2.line(ink, anywhere(), anywhere(), (255,), thickness, cv2.LINE_AA)
        else:
            cv2.putText(ink, str(random.integers(10**7)), anywhere(), 0, circle.radius / 500, (255,), thickness)
    return mixed(rgb, random.choice([0, 255], 3 if random.random() < 0.4 else 1) * np.ones(3), ink / np.float32(255))


REASONS: dict[Damage, str] = {
    **dict.fromkeys((blur, shake, smear, smudge), reasons.BLURRED),
    **dict.fromkeys((haze, cataract, veiled_patch), reasons.HAZY),
    **dict.fromkeys((noise, speckle, sharpened), reasons.NOISY),
    **dict.fromkeys((shadow, dark_patch, glare, crescent), reasons.OBSCURED),
    **dict.fromkeys((lashes, eyelid), reasons.LASHES),
    **dict.fromkeys((bleeding, marks), reasons.MARKED),
    jpeg: reasons.COMPRESSED,
    double: reasons.DOUBLE_IMAGE,
    dark: reasons.TOO_DARK,
    overexposed: reasons.OVEREXPOSED,
}
