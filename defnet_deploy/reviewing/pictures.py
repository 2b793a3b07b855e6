"""The page's pictures. Each spans the retina's box, and is black outside the retina, where names get burnt in."""

import base64

import cv2
import numpy as np

from defnet_deploy.arrays import Pixels, Shape
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.imaging.canvases.frame import resize
from defnet_deploy.reviewing.vessels import Classes

_LONGEST_SIDE = 2048
_LEVELS_PER_LABEL = 50  # Some browsers add noise to the pixels that a script reads.


def retina_picture(canvas: Canvas) -> Pixels:
    box, shape = canvas.retina.box, _shape(canvas)
    inside = canvas.retina.inside(shape, margin=1).view(np.uint8)
    return cv2.copyTo(resize(canvas.photo.full_size()[box.slices], shape), inside)


def label_picture(canvas: Canvas, classes: Classes) -> str:
    """Gives a PNG as base64, whose labels are 1 for an artery, 2 for a vein, 3 for both and 4 for neither."""
    box, shape = canvas.retina.box.slices, _shape(canvas)
    mask, arteries, veins = (
        cv2.resize(each[box].view(np.uint8), shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        for each in (classes.mask, classes.arteries, classes.veins)
    )
    labels: Pixels = arteries + 2 * veins
    labels += 4 * (mask & (labels == 0))
    labels *= canvas.retina.inside(shape) * np.uint8(_LEVELS_PER_LABEL)
    return base64.b64encode(cv2.imencode(".png", labels)[1].tobytes()).decode()


def _shape(canvas: Canvas) -> Shape:
    height, width = canvas.retina.box.shape
    scale = min(1, _LONGEST_SIDE / max(height, width))
    return round(height * scale), round(width * scale)
