"""Changes to a photo that the grade's network was never trained on. Those of its training are in the package."""

import cv2
import numpy as np

from defnet_deploy.training.augmentation import clouds
from defnet_deploy.training.grade.damage import mixed, places, smooth


def defocus(rgb, strength, circle, random):
    """A lens's own blur is a disc with a hard edge, and no bell curve."""
    radius = circle.radius * 0.002 * 10**strength
    distances = np.hypot(*np.indices((2 * int(radius) + 3,) * 2) - int(radius) - 1)
    kernel = (radius + 0.5 - distances).clip(0, 1)
    return cv2.filter2D(rgb, -1, kernel / kernel.sum())


def denoised(rgb, strength, circle, random):
    """As a phone smooths a picture: edges stay sharp, and thin lines vanish."""
    side = 2 * round(circle.radius * 0.002 * 6**strength) + 1
    return cv2.medianBlur(rgb.astype(np.uint8), side).astype(np.float32)


def posterised(rgb, strength, circle, random):
    step = 2 * 12**strength
    return np.rint(rgb / step) * step


def banding(rgb, strength, circle, random):
    """Rows that differ in gain, as from a scanner or from interference."""
    gains = 1 + 0.15 * strength * random.standard_normal((int(circle.radius * random.uniform(0.2, 0.8)), 1, 1))
    return rgb * cv2.resize(gains, (1, len(rgb)))[..., None]


def dust(rgb, strength, circle, random):
    """Soft specks on the lens, dark or lit."""
    specks = ((clouds(rgb.shape[:2], int(random.integers(20, 50)), random) - 2.4 + 1.6 * strength) * 3).clip(0, 1)
    return mixed(rgb, np.full(3, random.choice((10, 230))), 0.7 * specks)


def soft_rim(rgb, strength, circle, random):
    """A curved field: only the middle is in focus."""
    share = ((np.abs(places(rgb, circle)) - 0.9 + 0.6 * strength) * 4).clip(0, 1)
    return mixed(rgb, smooth(rgb, circle.radius * 0.004 * 3**strength), share)


UNSEEN = defocus, denoised, posterised, banding, dust, soft_rim


def shrunk(rgb, scale):
    return cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def narrowed(rgb, circle, towards, share):
    """The same pixels through an aperture of that share of the diameter, moved as far as it fits towards x + iy."""
    middle, radius = complex(circle.x, circle.y), share * circle.radius
    offset = towards - middle
    centre = middle + offset * min(1, 0.98 * (circle.radius - radius) / abs(offset))
    rows, columns = np.ogrid[: rgb.shape[0], : rgb.shape[1]]
    return rgb * (np.hypot(columns - centre.real, rows - centre.imag) < radius)[..., None]


def with_narrower_arteries(result, factor):
    """The photo of a result with anatomy, squeezed towards each artery's centre line, and unchanged farther away."""
    rgb, analysis = result.canvas.photo.full_size(), result.anatomy.analysis
    lines = analysis.segments["artery"].lines
    fine = lines.resampled(0.25)
    before, _, after = fine.smoothed(12, margin=1)
    points, normals = (
        analysis.field.to_photo(fine.points),
        1j * (after - before) / np.abs(after - before).clip(min=1e-9),
    )
    cells = points.imag.astype(int), points.real.astype(int)
    plane = np.ones(rgb.shape[:2], np.uint8)
    plane[cells] = 0
    distances, labels = cv2.distanceTransformWithLabels(plane, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
    indices = np.zeros(labels.max() + 1, int)
    indices[labels[cells]] = np.arange(len(points))
    nearest, (rows, columns) = indices[labels], np.indices(plane.shape)
    across = ((columns + 0.5 + 1j * (rows + 0.5) - points[nearest]) * normals[nearest].conj()).real
    reach = 8 / analysis.field.scale
    shifts = normals[nearest] * across * (1 / factor - 1) * np.clip(2.5 - distances / reach / 0.8, 0, 1)
    maps = np.float32(columns + shifts.real), np.float32(rows + shifts.imag)
    return cv2.remap(rgb, *maps, cv2.INTER_LANCZOS4)
