"""Pictures in which a circle can be found, but which are not one photo of one retina."""

import math

import cv2
import numpy as np

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.imaging.outline.rim import Circle, Rim, corner_colour, find_rim, lit_pixels, thumbnail

_SEVERAL = "the picture shows more than one retina{}; save one per file"
_HALF = 48  # pixels along each side of a half that is compared with the other
_PARALLAX = 10  # of those pixels: how far the two views of a stereo pair may be shifted
_ALIKE = 0.45  # The halves of no single photo in a thousand correlate by over 0.24.


def refuse_drawing(colours: Pixels) -> None:
    """From samples of the retina. A label, even a smoothed or compressed one, has few shades between its extremes."""
    low, high = int(colours.min()), int(colours.max())
    planes = np.ascontiguousarray(colours.T)  # NumPy reduces a short last axis slowly.
    is_dark, is_bright = planes <= low + 0.1 * (high - low), planes >= high - 0.1 * (high - low)
    is_extreme = (is_dark | is_bright).all(axis=0)
    has_both = min(is_dark.all(axis=0).mean(), np.mean(is_extreme & is_bright.any(axis=0))) > 0.002
    if (is_extreme.mean() > 0.7 and has_both) or low > 250:
        raise PhotoError(Cause.NO_RETINA, "the picture has no shades: it is a label or mask, or burnt out")


def is_all_there_is(small: Pixels, rim: Rim, scale: float) -> bool:
    """Whether the circle is centred on what is lit, and holds nearly all of it.

    `small` is a thumbnail, `scale` times the size of the photo in which `rim` was found.
    """
    lit, (x, y, radius) = lit_pixels(small, rim.background), (value * scale for value in rim.circle)
    moments = cv2.moments(lit, binaryImage=True)
    area = max(moments["m00"], 1)
    if math.dist((x, y), (moments["m10"] / area, moments["m01"] / area)) > 0.15 * radius:
        return False
    return cv2.countNonZero(cv2.circle(lit, (round(x), round(y)), round(radius) + 3, 0, cv2.FILLED)) < 0.05 * area


def refuse_several_retinas(small: Pixels, first: Circle | None = None) -> None:
    """Two lit places lie apart, are of a size, and each is like a retina. `first` is one that is known."""
    background = corner_colour(small)
    rest = small.copy()
    circles: list[Circle] = []
    for known in (first, None):
        if not (found := known or _roomiest_circle(rest, background, needs_rim=not circles)):
            return
        circles.append(found)
        cv2.circle(rest, (round(found.x), round(found.y)), round(found.radius) + 2, background.tolist(), cv2.FILLED)
    smaller, larger = sorted(circle.radius for circle in circles)
    if smaller > larger / 2 and math.dist(*(circle[:2] for circle in circles)) > larger:
        raise PhotoError(Cause.UNSUPPORTED, _SEVERAL.format(""))


def refuse_stereo_pair(rgb: Pixels) -> None:
    """The two halves of a stereo pair show the same vessels, side by side or one above the other."""
    green = cv2.extractChannel(cv2.resize(rgb, (4 * _HALF, 4 * _HALF), interpolation=cv2.INTER_NEAREST), 1)
    plane = cv2.log(cv2.resize(green, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) + np.float32(8))
    for turned in (plane, cv2.transpose(plane)):
        # A band of shadow that runs through both halves has no curvature along itself; clipping mutes the rim.
        lines = cv2.resize(cv2.Sobel(turned, -1, 2, 0, ksize=5).clip(-1, 1), None, fx=1, fy=0.5)
        middle = lines[_PARALLAX // 2 : -_PARALLAX // 2, _PARALLAX : _HALF - _PARALLAX]
        if cv2.matchTemplate(lines[:, _HALF:], middle, cv2.TM_CCORR_NORMED).max() > _ALIKE:
            raise PhotoError(Cause.UNSUPPORTED, _SEVERAL.format(", as a stereo pair does"))


def _roomiest_circle(small: Pixels, background: Floats, *, needs_rim: bool) -> Circle | None:
    lit = cv2.morphologyEx(lit_pixels(small, background), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    _, room, _, (x, y) = cv2.minMaxLoc(cv2.distanceTransform(np.pad(lit, 1), cv2.DIST_L2, 5))
    for reach in (round(1.5 * room) + 4, round(2.2 * room), max(small.shape)) if room >= 12 else ():
        top, left = max(0, y - reach), max(0, x - reach)
        around = small[top : y + reach, left : x + reach]
        if (rim := find_rim(around, thumbnail(around))) and rim.circle.radius < 2.5 * room:
            return Circle(left + rim.circle.x, top + rim.circle.y, rim.circle.radius)
    if needs_rim or room < 12:
        return None
    # A soft rim can escape a thumbnail. A compact patch in a retina's colours is then evidence enough.
    pieces = cv2.connectedComponents(lit)[1]
    red, green, blue = small[pieces == pieces[y - 1, x - 1]].T.astype(int)
    is_retina = len(red) < 7 * room**2 and np.mean((red > green) & (red > blue + 15)) > 0.7 and red.std() > 5
    return Circle(x, y, room) if is_retina else None
