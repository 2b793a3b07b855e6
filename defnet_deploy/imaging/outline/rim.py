"""Finds the circle of the camera's aperture from its edge, whatever lies around it.

Thresholding would need to know the background. An edge does not: the rim is the longest arc with a strong step
across it, on black, white or grey, and captions, bars and notches are merely points that fit no such circle.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from defnet_deploy.arrays import Floats, Pixels

_THUMBNAIL_SIDE = 256
# On a log scale the rim of a dark photo is as strong as that of a bright one.
_LOG_SCALE = np.rint(255 * np.log1p(np.arange(256) / 4) / np.log1p(255 / 4)).astype(np.uint8)
# Red and brightness: no background matches a retina in both, and blue alone is mostly noise.
_PLANES = np.array([[1, 0, 0], [0.3, 0.45, 0.25]])
_CHAINS, _GUESSES, _VOTERS, _FINALISTS = 12, 128, 300, 3
_ANGLES = np.linspace(0, 2 * np.pi, 120, endpoint=False)
_RAYS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)
_RIDGE = np.diag([1e-6, 1e-6, 1e-12])  # Points on a straight line must not make a fit singular.
_MIN_ARC_SHARE = 0.5
"""Of the part of a circle that lies in the frame, how much must show an edge."""


class Circle(NamedTuple):
    """In pixels from the frame's top left corner; the first pixel's centre is at (0.5, 0.5)."""

    x: float
    y: float
    radius: float


class Rim(NamedTuple):
    circle: Circle
    background: Floats
    """The colour just outside."""
    agreement: float
    """The share of the circle, within the frame, that shows an edge."""


def thumbnail(rgb: Pixels) -> Pixels:
    scale = _THUMBNAIL_SIDE / max(rgb.shape[:2])
    width, height = (max(1, round(side * scale)) for side in rgb.shape[1::-1])
    return cv2.resize(cv2.resize(rgb, (2 * width, 2 * height)), (width, height), interpolation=cv2.INTER_AREA)


def corner_colour(small: Pixels) -> Floats:
    return median(small[[0, 0, -1, -1], [0, -1, 0, -1]].astype(float))


def lit_pixels(small: Pixels, background: Floats) -> Pixels:
    difference = cv2.absdiff(small, (*background.tolist(), 0))  # type: ignore[call-overload]
    return np.array(cv2.cvtColor(difference, cv2.COLOR_RGB2GRAY) > 8, np.uint8)


def median(values: Floats) -> Floats:
    """Along the first axis. NumPy's own is slow on so few values, and imports masked arrays."""
    ordered, count = np.sort(values, axis=0), len(values)
    middle: Floats = (ordered[count // 2] + ordered[(count - 1) // 2]) / 2
    return middle


def find_rim(rgb: Pixels, small: Pixels) -> Rim | None:
    """`small` is the thumbnail of `rgb`."""
    scale_y, scale_x = rgb.shape[0] / small.shape[0], rgb.shape[1] / small.shape[1]
    for guess in _guesses(small):
        circle = Circle(guess.x * scale_x, guess.y * scale_y, guess.radius * scale_x)
        if (rim := _refine(rgb, circle, reach=4 * scale_x)) and not _is_optic_disc(small, guess):
            return rim
    return None


def _guesses(small: Pixels) -> list[Circle]:
    """Draw circles through triples of points on the longest edges, and let all edge points vote. Best first."""
    logarithm = cv2.GaussianBlur(cv2.LUT(cv2.transform(small, _PLANES), _LOG_SCALE), (3, 3), 0)
    edges = cv2.Canny(logarithm, 50, 100)
    contours, _ = cv2.findContours(edges, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    chains = [chain[:, 0] + 0.5 for chain in sorted(contours, key=len)[-_CHAINS:] if len(chain) >= 16]
    if not chains:
        return []

    points = np.concatenate(chains)
    triples = points[(_places_of_triples() * len(points)).astype(int)]
    circles = _through(triples).astype(np.float32)
    circles = circles[(circles[:, 2] >= 6) & (circles[:, 2] <= _THUMBNAIL_SIDE)]

    points = points[:: len(points) // _VOTERS + 1].astype(np.float32)
    columns, rows = points.astype(int).T
    # The rim outweighs a vessel of the same length.
    steps = cv2.morphologyEx(logarithm, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    weights = steps[rows, columns].max(axis=1).clip(max=80).astype(np.float32)

    across, down = np.ascontiguousarray(points.T)

    def ranked(candidates: Floats) -> Floats:
        x, y, radius = candidates.T[..., None]
        misses = np.abs(cv2.magnitude(across - x, down - y) - radius)
        return candidates[np.argsort(cv2.threshold(misses, 1.5, 0, cv2.THRESH_TRUNC)[1] @ weights)]

    finalists, _ = _fit(points, ranked(circles)[:_FINALISTS], (5.0, 3.0, 1.5))
    return [Circle(*circle) for circle in ranked(finalists).tolist()]


@cache
def _places_of_triples() -> Floats:
    """From 0 to 1 along the edges. Near ones mostly share one edge; far ones pin a circle down better."""
    random = np.random.default_rng(0)
    starts, spans = random.random((2, _GUESSES, 1))
    near = (starts + 0.2 * 0.03**spans * np.arange(3)) % 1
    return np.vstack([near, random.random((_GUESSES, 3))])


def _through(triples: Floats) -> Floats:
    """The circle through each three points, as rows of x, y and radius."""
    origin = triples[:, 0]
    (ax, ay), (bx, by) = (triples[:, 1] - origin).T, (triples[:, 2] - origin).T
    determinant = 2 * (ax * by - ay * bx) + 1e-9
    a, b = ax**2 + ay**2, bx**2 + by**2
    x, y = (by * a - ay * b) / determinant, (ax * b - bx * a) / determinant
    return np.stack([origin[:, 0] + x, origin[:, 1] + y, np.hypot(x, y)], axis=1)


def _fit(points: Floats, circles: Floats, tolerances: tuple[float, ...]) -> tuple[Floats, Floats]:
    """Least squares on the points near each circle, once per tolerance; also counts the points last used."""
    x, y = points.T.astype(float)
    # On a circle, x² + y² is linear in x and y.
    terms = np.stack([2 * x, 2 * y, np.ones_like(x), x**2 + y**2], axis=1)
    circles = circles.astype(float)
    for tolerance in tolerances:
        near = np.abs(np.hypot(x - circles[:, :1], y - circles[:, 1:2]) - circles[:, 2:]) < tolerance
        counts = near.sum(axis=1)
        counts[counts < 5] = 0
        normal = (near[:, None] * terms.T[:3]) @ terms
        fitted = np.linalg.solve(normal[..., :3] + _RIDGE, normal[..., 3:])[..., 0]
        fitted[:, 2] = np.sqrt(np.abs(fitted[:, 2] + fitted[:, 0] ** 2 + fitted[:, 1] ** 2))
        circles[counts > 0] = fitted[counts > 0]
    return circles, counts


def _refine(rgb: Pixels, circle: Circle, reach: float) -> Rim | None:
    """Locate the step along rays in the photo itself, and accept the circle only if most rays agree."""
    radii = circle.radius + np.linspace(-reach, reach, 25)
    samples = (_RAYS[:, None] * radii[:, None] + circle[:2]).astype(np.float32)
    outermost = samples[:, 18]
    in_frame = ((outermost > 0) & (outermost < rgb.shape[1::-1])).all(axis=1)
    if in_frame.sum() < 5:
        return None
    profiles = cv2.remap(rgb, samples[in_frame] - 0.5, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    profiles = profiles.astype(np.float32)

    steps = np.abs(profiles[:, 2:] - profiles[:, :-2]).sum(axis=2)
    points = _RAYS[in_frame] * radii[1 + steps.argmax(axis=1), None] + circle[:2]
    slack = max(reach / 4, circle.radius * 0.012)
    (fitted,), (agreeing,) = _fit(points[steps.max(axis=1) >= 2], np.array([circle]), tolerances=(2 * slack, slack))

    if agreeing < _MIN_ARC_SHARE * in_frame.sum() or _is_tissue(profiles[:, -1], profiles[:, 0]):
        return None
    return Rim(Circle(*fitted.tolist()), median(profiles[:, -1]), agreeing / in_frame.sum())


def _is_tissue(outside: Floats, inside: Floats) -> bool:
    """Whether the retina simply goes on beyond the circle, judged from the colours on each side of it."""
    colour = median(outside)
    red, _, blue = colour
    # Scattered light tints a camera's own background only faintly, and a lighter one is painted flat by software.
    is_red = red > 1.5 * blue + 10 and red > 0.6 * median(inside[:, 0])
    is_shaded = colour.max() > 60 and median(np.abs(outside - colour).ravel()) > 2.5
    return bool(is_red or is_shaded)


def _is_optic_disc(small: Pixels, circle: Circle) -> bool:
    """In a crop without a border the disc may be the best circle; unlike the rim, it has texture all around."""
    if np.pi * circle.radius**2 > 0.25 * small.shape[0] * small.shape[1]:
        return False
    rows, columns = np.ogrid[: small.shape[0], : small.shape[1]]
    distance = np.hypot(columns + 0.5 - circle.x, rows + 0.5 - circle.y) / circle.radius
    texture = cv2.morphologyEx(small[..., 1], cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
    is_around = (distance > 1.3) & (distance < 3)
    inside, around = texture[distance < 0.8], texture[is_around]
    if not (inside.size and around.size):
        return True
    # A dim or wide field is smooth in a thumbnail, but unlike a page it is both reddish and shaded.
    (darker, red, lighter), blue = np.percentile(small[is_around, 0], (10, 50, 90)), np.median(small[is_around, 2])
    is_tissue = darker > 12 and red > 1.25 * blue and lighter - darker > 3
    return bool(is_tissue or np.median(around) > max(1, 0.25 * np.median(inside)))
