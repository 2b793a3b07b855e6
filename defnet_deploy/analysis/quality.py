"""Whether a photo's numbers can be trusted. This is not a clinical grade.

The limits lie where measurements go wrong as training photos are degraded; benchmarks/quality.py shows the evidence.
"""

from typing import NamedTuple

import cv2
import msgspec
import numpy as np

from defnet_deploy.analysis.visibility import BURNT, DARK, SMALLEST, Contrast, Visibility
from defnet_deploy.arrays import Pixels
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.imaging.outline.retina import has_tissue_colour

_SAMPLES = (64, 64)
_CONTRAST_FLOOR = 10  # keeps the noise of dark areas from counting as contrast
_TYPICAL_DETAIL = 0.001


class Quality(msgspec.Struct, frozen=True):
    score: float
    """From 0 to 1; below 0.5 is poor. Within a grade, it rises with the vessel detail that can be seen."""
    reason: str
    """Empty for a good photo."""
    gradable_share: float | None = None
    """The part of the retina in which vessels can be seen. Releases before 0.3.0 did not record it."""

    @property
    def grade(self) -> str:
        return "poor" if self.reason else "good"


class Signals(NamedTuple):
    """Shares are of the retina."""

    cut_off: float
    """How much more of the diameter a border inside the frame hides on one side than on the other."""
    light: float
    """The median of the green channel."""
    dark: float
    burnt: float
    harshness: float
    """The strongest local contrast. Vessels are faint beside print or the edges of objects."""
    is_texture: bool
    discoloured: float
    pale: float
    """In a colour photo, the share that is light and nearly grey, like the white of an eye."""
    density: float
    diameter: float
    contrast: Contrast
    gradable_share: float


def read_signals(canvas: Canvas, vessels: Pixels, seen: Visibility) -> Signals:
    step = max(1, max(canvas.shape) // 128)
    plane = canvas.plane[::step, ::step].astype(np.float32)
    inside = canvas.retina.inside((plane.shape[0], plane.shape[1]), margin=2)
    surroundings = cv2.blur(plane, (3, 3))
    contrasts = np.sort((np.abs(plane - surroundings) / (surroundings + _CONTRAST_FLOOR))[inside])
    light = np.sort(plane[inside])
    colours = cv2.resize(canvas.colours, _SAMPLES, interpolation=cv2.INTER_NEAREST)[canvas.retina.inside(_SAMPLES)]
    weakest, strongest = (extreme.reduce(np.ascontiguousarray(colours.T)) for extreme in (np.minimum, np.maximum))
    is_coloured = np.mean(weakest < 0.75 * strongest) > 0.15
    harshness = float(contrasts[int(0.98 * len(contrasts))])
    return Signals(
        cut_off=_cut_off(canvas),
        light=float(light[len(light) // 2]),
        dark=float(np.mean(light < DARK)),
        burnt=float(np.mean(light > BURNT)),
        harshness=harshness,
        is_texture=harshness > 0.36 or (harshness > 0.22 and _joined_share(vessels) < 0.7),
        discoloured=1 - float(has_tissue_colour(colours).mean()),
        pale=float(is_coloured * np.mean((weakest > 0.8 * strongest) & (weakest > 100))),
        density=cv2.countNonZero(vessels) / cv2.countNonZero(canvas.inside.view(np.uint8)),
        diameter=canvas.retina.diameter,
        contrast=seen.contrast,
        gradable_share=seen.gradable_share,
    )


def _joined_share(vessels: Pixels) -> float:
    """Of their length, what lies in long pieces, as a tree's does and a texture's does not."""
    lengths = [len(outline) for outline in cv2.findContours(vessels, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]]
    return sum(length for length in lengths if length > max(vessels.shape) / 4) / max(sum(lengths), 1)


def _cut_off(canvas: Canvas) -> float:
    """A camera's gate clips both sides alike. Rows that a broken transfer left at zero clip one."""
    (x, y, radius), (top, left, bottom, right) = canvas.retina.circle, canvas.retina.box
    height, width = canvas.photo.shape
    down, across = (top + bottom) / 2 - y, (left + right) / 2 - x
    sides = (down, top), (-down, height - bottom), (across, left), (-across, width - right)
    hidden: float = max(min(offset, border / 2) for offset, border in sides)
    return hidden / radius


def assess(signals: Signals) -> Quality:
    contrast = signals.contrast
    is_soft = contrast.sharpness < max(0.302, 0.209 + 0.3 * contrast.narrowness)
    is_drowned = contrast.grain > 0.28
    is_strange = signals.discoloured > 0.4 or signals.pale > 0.2 or signals.is_texture
    # Causes come before their effects.
    faults = {
        "too dark": signals.light < 18 or signals.dark > 0.2,
        "cut off": signals.cut_off > 0.15,
        "too small": signals.diameter < SMALLEST,
        "overexposed": signals.burnt > 0.1,
        "too many vessels": signals.density > 0.3 and not is_strange,
        "noisy or not a fundus": is_strange or (is_drowned and signals.harshness > 0.08),
        "too few vessels": signals.density < 0.03,
        "blurred": is_soft or contrast.across_directions < 0.78 or contrast.across_regions < 0.5,
        "hazy": contrast.detail < 0.00025 or is_drowned,
        "partly obscured": signals.gradable_share < 0.87,
    }
    reason = next((reason for reason, applies in faults.items() if applies), "")
    clarity = contrast.detail / (contrast.detail + _TYPICAL_DETAIL)
    return Quality(0.49 * clarity if reason else 0.5 + 0.5 * clarity, reason, signals.gradable_share)
