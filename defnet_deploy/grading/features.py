"""What the grade's network sees: the light, the detail and the mask of each 16-pixel square of the retina.

They come from the photo and the mask alone, so they serve for any vessel model, and for a mask that was stored.
"""

import math

import cv2
import numpy as np

from defnet_deploy.arrays import Floats, Mask, Pixels, Shape
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.imaging.canvases.frame import resize

DIAMETER, SQUARE, GRID = 864, 16, 56
"""The retina is drawn at that diameter, in the top left corner of a grid of so many squares each way."""
_FLAT = 128
_LINES = [
    np.diag([1.0, -2, 1]),
    np.fliplr(np.diag([1.0, -2, 1])),
    np.array([[1.0, -2, 1]]),
    np.array([[1.0], [-2], [1]]),
]
_CROSS = np.array([[0.0, 1, 0], [1, -4, 1], [0, 1, 0]])
# Each is a colour, how often the picture is halved first, and a kernel that answers to dark lines.
_FILTERS = ((1, 0, 2 * _CROSS), *((1, 1, 2 * line) for line in _LINES), (1, 2, _CROSS), (0, 2, _CROSS), (2, 2, _CROSS))

SIGNED, ABSOLUTE, COLOURS, OUTLINE, INSIDE, RESOLUTION, MASK = (
    slice(*ends) for ends in ((0, 8), (8, 16), (16, 19), (19, 20), (20, 21), (21, 22), (22, 38))
)
"""Which planes hold what.

Noise cancels in the filters' signed answers on the vessels, and shows in their absolute ones.
The last sixteen are the parts of a square that the mask covers.
"""
PLANES = MASK.stop


def read_features(canvas: Canvas, mask: Mask) -> Floats:
    """(planes, grid, grid), from a mask of the photo's size. Nothing near the rim counts."""
    retina = canvas.retina
    shape = retina.shape_at(DIAMETER)
    is_ready = canvas.pixels.shape == (*shape, 3)
    rgb = canvas.pixels if is_ready else resize(canvas.colours, shape)
    green, vessels = _pyramid(cv2.extractChannel(rgb, 1)), _pyramid(drawn_mask(canvas, mask) * np.uint8(255))
    red, _, blue = cv2.split(cv2.resize(rgb[: 4 * len(green[2]), : 4 * green[2].shape[1]], green[2].shape[::-1]))

    signed, absolute = [], []
    for colour, level, kernel in _FILTERS:
        answer = cv2.filter2D((red, green[level], blue)[colour], -1, kernel, delta=_FLAT)
        on_vessels = (vessels[level] > 127).view(np.uint8)
        flat = np.full_like(answer, _FLAT)
        absolute.append(_halved(cv2.absdiff(answer, flat), 2 - level))
        signed.append(_halved(cv2.copyTo(answer, on_vessels, flat), 2 - level))
    outline = _halved(cv2.convertScaleAbs(cv2.filter2D(vessels[1], cv2.CV_16S, _CROSS / 4)), 1)
    inside = retina.inside(green[2].shape[:2], margin=3) * np.uint8(255)

    fine = np.zeros((INSIDE.stop + 1, 4 * GRID, 4 * GRID), np.uint8)
    fine[SIGNED] = _FLAT
    planes = *signed, *absolute, red, green[2], blue, outline, inside, vessels[2]
    for plane, whole in zip(planes, fine, strict=True):
        cv2.copyTo(plane, inside, whole[: len(inside), : inside.shape[1]])
    # Sixteenths of a level are kept, since a square's signed answer is often less than one.
    tall = np.left_shift(fine[:-1].reshape(-1, 4 * GRID), 4, dtype=np.uint16)
    features = np.empty((PLANES, GRID, GRID), np.float32)
    features[: INSIDE.stop] = _halved(tall, 2).reshape(-1, GRID, GRID) / np.float32(16)
    features[SIGNED] -= _FLAT
    features[RESOLUTION] = features[INSIDE] * min(math.log(retina.diameter / DIAMETER), 0)
    features[MASK] = fine[-1].reshape(GRID, 4, GRID, 4).transpose(1, 3, 0, 2).reshape(-1, GRID, GRID)
    return features


def drawn_mask(canvas: Canvas, mask: Mask) -> Pixels:
    """A mask of the photo's size, as 0 and 1 with the retina at `DIAMETER`."""
    shape: Shape = canvas.retina.shape_at(DIAMETER)
    return cv2.resize(mask[canvas.retina.box.slices].view(np.uint8), shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def _pyramid(plane: Pixels) -> list[Pixels]:
    return [plane, half := _halved(plane, 1), _halved(half, 1)]


def _halved(plane: Pixels, times: int) -> Pixels:
    """OpenCV averages areas quickly only when it halves even sides."""
    for _ in range(times):
        height, width = (side // 2 for side in plane.shape)
        plane = cv2.resize(plane[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
    return plane
