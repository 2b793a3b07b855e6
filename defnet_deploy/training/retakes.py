"""A landmark photo as if taken again: aimed elsewhere, of a more diseased eye, or through a worse pupil.

The whole field is drawn before its shades are worked out, because a shadow or a narrow field shifts all of them.
"""

from collections.abc import Sequence
from itertools import cycle, islice

import cv2
import numpy as np
from numpy.random import Generator

from defnet_deploy.arrays import Floats
from defnet_deploy.imaging.canvases.colour_canvas import shades
from defnet_deploy.training.anatomy_photos import AnatomyPhoto
from defnet_deploy.training.augmentation import clouds, cut, random_view
from defnet_deploy.training.disc_changes import change_disc
from defnet_deploy.training.recipe import Augmentation, Recipe

_LEAST_VALIDATED = 60  # retakes of each set
_NARROWED_SHARE = 0.5
_WIDEST_FIELD_WITH_DISC_AT_RIM = 0.85
_DEPTHS_AT_RIM = (0.0, 0.14)  # of the diameter, from the rim to the disc's centre


def retake(photo: AnatomyPhoto, diameter: int, settings: Augmentation, random: Generator) -> AnatomyPhoto:
    assert photo.colours is not None
    centre, field = _aim(photo, settings, random)
    view = random_view(centre, diameter, settings, random, field * max(photo.inputs.shape[:2]) / diameter)
    if random.random() < settings.rim:
        view = _with_disc_at_rim(photo, view, diameter, random)
    inputs, targets = cut(photo.inputs, view, diameter), cut(photo.targets, view, diameter)
    vessels, colours = inputs[..., 0].astype(np.float32), cut(photo.colours, view, diameter).astype(np.float32)
    aperture = cv2.circle(np.zeros_like(vessels, np.uint8), (diameter // 2,) * 2, diameter // 2 - 2, (1,), cv2.FILLED)
    inside = cv2.erode((inputs[..., 2] > 0).view(np.uint8), np.ones((3, 3), np.uint8)) * aperture

    change_disc(colours, cv2.extractChannel(targets, 0), settings, random, is_outlined=photo.is_outlined)
    if random.random() < settings.defocus:
        vessels, colours = _defocused(vessels, colours, random)
    if random.random() < settings.shadows:
        vessels, colours = _unevenly_lit(vessels, colours, random)
    levels = np.maximum(shades(cv2.convertScaleAbs(colours), inside.view(bool)), 1)
    planes = cv2.merge([cv2.convertScaleAbs(vessels), *cv2.split(levels)])
    return AnatomyPhoto(photo.dataset, cv2.copyTo(planes, inside), cv2.copyTo(targets, inside))


def retakes_for_validation(photos: Sequence[AnatomyPhoto], recipe: Recipe) -> list[AnatomyPhoto]:
    """Without them, the checkpoint would be chosen with no regard to what the retakes teach."""
    random, diameter = np.random.default_rng(recipe.seed), int(recipe.preprocessing.diameter)
    return [
        retake(photo, diameter, recipe.augmentation, random)
        for photo in islice(cycle(photos), max(len(photos), _LEAST_VALIDATED))
    ]


def disc_centre(photo: AnatomyPhoto) -> Floats | None:
    moments = cv2.moments(cv2.extractChannel(photo.targets, 0))
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"] if moments["m00"] else None


def _aim(photo: AnatomyPhoto, settings: Augmentation, random: Generator) -> tuple[Floats, float]:
    """A narrow field lies within the photo's own, and more often towards the disc than not."""
    field = settings.field ** random.random() if random.random() < _NARROWED_SHARE else 1
    size = np.array(photo.inputs.shape[1::-1])
    slack, disc = (1.05 - field) * size.max() / 2, disc_centre(photo)
    shift = random.normal(0, slack / 2, 2) + (0 if disc is None else random.random() * (disc - size / 2))
    return size / 2 + shift * slack / max(slack, float(np.hypot(*shift))), field


def _with_disc_at_rim(photo: AnatomyPhoto, view: Floats, diameter: int, random: Generator) -> Floats:
    if (disc := disc_centre(photo)) is None:
        return view
    size, linear = np.array(photo.inputs.shape[1::-1]), view[:, :2]
    span = diameter * np.hypot(*linear[0])
    shrinking = min(1, _WIDEST_FIELD_WITH_DISC_AT_RIM * size.max() / span)
    angle = np.arctan2(*(size / 2 - disc)[::-1]) + random.normal(0, 0.3)
    distance = shrinking * span * (0.5 - random.uniform(*_DEPTHS_AT_RIM))
    centre = disc + distance * np.array([np.cos(angle), np.sin(angle)])
    return np.asarray(np.c_[shrinking * linear, centre - shrinking * linear @ (diameter // 2, diameter // 2)])


def _region(side: int, random: Generator) -> Floats:
    """From 0 to 1, over a soft-edged part of the field that is round or cloud-shaped."""
    if random.random() < 0.5:
        heights = clouds((side, side), int(random.integers(3, 6)), random) - random.uniform(0, 0.8)
        return (heights * random.uniform(1, 4)).clip(0, 1)
    x, y = ((np.linspace(0, 1, side, dtype=np.float32) - random.uniform(0.1, 0.9)) ** 2 for _ in range(2))
    region: Floats = (0.5 + (random.uniform(0.12, 0.4) - np.sqrt(x + y[:, None])) / random.uniform(0.05, 0.3)).clip(
        0, 1
    )
    return region


def _defocused(vessels: Floats, colours: Floats, random: Generator) -> tuple[Floats, Floats]:
    """The vessel model then loses the thin vessels, and draws the others wider."""
    sigma = random.uniform(0.002, 0.008) * len(vessels)
    share = _region(len(vessels), random) if random.random() < 0.7 else np.ones_like(vessels)
    found = ((cv2.GaussianBlur(vessels, (0, 0), sigma) - random.uniform(40, 100)) * 5).clip(0, 255)
    return (
        cv2.blendLinear(found, vessels, share, 1 - share),
        cv2.blendLinear(cv2.GaussianBlur(colours, (0, 0), sigma), colours, share, 1 - share),
    )


def _unevenly_lit(vessels: Floats, colours: Floats, random: Generator) -> tuple[Floats, Floats]:
    """A small pupil casts a shadow, and a misaligned one lets in glare. Either may hide the vessels."""
    share = _region(len(vessels), random)
    if random.random() < 0.7:
        share *= random.uniform(0.4, 0.97)
        colours = colours * cv2.merge([1 - share] * 3)
    else:
        share *= random.uniform(0.15, 0.6)
        glare = np.full_like(colours, random.uniform((190, 140, 80), (255, 230, 210)))
        colours = cv2.blendLinear(glare, colours, share, 1 - share)
    return vessels * ((random.uniform(0.6, 1.2) - share) * 8).clip(0, 1), colours
