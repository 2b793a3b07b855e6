"""Whether a photo's numbers can be trusted. This is not a clinical grade.

Each limit's evidence is from training photos and degraded copies of them. A copy is wrong if its vessel density or
width is 10% off. benchmarks/quality.py reports on other photos.
"""

from typing import NamedTuple

import cv2
import msgspec
import numpy as np

from defnet_deploy.analysis.visibility import BURNT, DARK, DIAMETER, SHAPELESS, SMALLEST, Visibility
from defnet_deploy.arrays import Pixels
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.imaging.outline.retina import has_tissue_colour

WIDE_FIELD, NOT_A_FUNDUS = "wide field", "noisy or not a fundus"
DOUBLE_IMAGE, LASHES = "double image", "lashes or eyelid"
BLURRED, HAZY, COMPRESSED = "blurred", "hazy", "compressed"

_FINE = 4.2  # Three in four widefield photos have a lesser girth; of ordinary ones HRF's have the least, 4.7.
_FAIRLY_FINE = 6.2  # The other widefield photos have up to 5.4, and are also mostly radial or very narrow.
_MOSTLY_RADIAL = 0.76  # Widefield photos have 0.79 or more, and ordinary ones with so fine a mask 0.73 or less.
_VERY_NARROW = 0.62  # Most widefield photos have more narrowness, and ordinary ones 0.59 at most.
_LEAST_WIDE_SHARPNESS = 0.36  # Widefield photos have over 0.39, whereas a mask that haze has thinned has less.
_LEAST_LIGHT = 18  # Five in six darker copies are wrong, and 1% of the photos are as dark.
_MOST_DARK = 0.2  # Four in five copies with more are wrong; 99% of the photos have under 0.06.
_MOST_CUT_OFF = 0.15  # No photo has over 0.03.
_MOST_BURNT = 0.1  # Five in six copies with more are wrong; no photo has over 0.01.
_MOST_VESSELS = 0.3  # This is twice the densest photo's.
_MOST_DISCOLOURED = 0.4  # No photo has over 0.08.
_MOST_PALE = 0.2  # No photo has over 0.08.
_HARSH = 0.36  # No photo has over 0.28, and every harsher copy is wrong.
_HARSH_IF_BROKEN, _LEAST_JOINED = 0.22, 0.7  # One photo in twenty is as harsh, but its vessels form trees.
MOST_GRAIN = 0.28  # Nine in ten noisier copies are wrong; no photo has over 0.21.
_NOISY = 0.08  # Nineteen photos in twenty are harsher, so vessels that drown in less are faint.
_NO_VESSELS = 0.01  # Only a nearly black photo has less; the most diseased clear one has 0.029.
_FEW_VESSELS = 0.03  # A photo with less that is also obscured shows hardly any of its retina.
_MOST_ECHO = 0.19  # No photo has over 0.1, and 22 of 24 wrong double images have over 0.22.
_MOST_SHADOWS = 0.06  # Most copies that lashes make wrong have more, and only one photo in 340.
_MOST_ONE_SIDED = 0.03  # Of the wrong copies with thinner lashes, 35 in 36 have more; of the photos, 2 in 361.
_MOST_BLOCKY = 2  # Six in seven copies that JPEG makes wrong have more; no photo has over 1.6.
_MOST_EYELID = 0.04  # No photo has over 0.01, and nearly every copy that an eyelid makes wrong has over 0.05.
_LEAST_CRISPNESS = 0.053  # Every blurred copy whose width is wrong has less, as 1% of the photos do.
_LEAST_ACROSS_DIRECTIONS = 0.55  # Most shaken copies whose width is wrong have less, and under 1% of the photos.
_LEAST_ACROSS_REGIONS = 0.5  # Four in five copies with less are wrong, and 1% of the photos have less.
_LEAST_DETAIL = 0.0043  # per share of vessels; 1% of otherwise good photos have less, as many real bad ones do
_LEAST_GRADABLE = 0.87  # A retina that hides more loses about a tenth of its density.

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
    seen: Visibility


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
        is_texture=_is_texture(harshness, vessels),
        discoloured=1 - float(has_tissue_colour(colours).mean()),
        pale=float(is_coloured * np.mean((weakest > 0.8 * strongest) & (weakest > 100))),
        density=cv2.countNonZero(vessels) / cv2.countNonZero(canvas.inside.view(np.uint8)),
        diameter=canvas.retina.diameter,
        seen=seen,
    )


def _is_texture(harshness: float, vessels: Pixels) -> bool:
    """The harsher a picture is, the more clearly its lines must form trees."""
    excess = harshness - _HARSH_IF_BROKEN
    return harshness > _HARSH or (excess > 0 and _joined_share(vessels) < _LEAST_JOINED + excess / 2)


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


def find_faults(signals: Signals) -> dict[str, bool]:
    """Each reason says whether it applies. Causes come before their effects."""
    seen, density = signals.seen, signals.density
    contrast, (girth, radial_share, eyelid) = seen.contrast, seen.proportions
    is_strange = signals.discoloured > _MOST_DISCOLOURED or signals.pale > _MOST_PALE or signals.is_texture
    is_drowned = contrast.grain > MOST_GRAIN
    is_obscured = seen.gradable_share < _LEAST_GRADABLE
    # A small photo's contrast is read in its own pixels, where any vessel is narrow.
    is_narrow = contrast.narrowness > _VERY_NARROW and signals.diameter > DIAMETER
    is_fine = 0 < girth < (_FAIRLY_FINE if is_narrow or radial_share > _MOSTLY_RADIAL else _FINE)
    crispness = (contrast.sharpness - SHAPELESS) * seen.magnification
    is_uneven = contrast.across_directions < _LEAST_ACROSS_DIRECTIONS or contrast.across_regions < _LEAST_ACROSS_REGIONS
    return {
        WIDE_FIELD: is_fine and contrast.sharpness > _LEAST_WIDE_SHARPNESS and density > _NO_VESSELS and not is_drowned,
        "too dark": signals.light < _LEAST_LIGHT or signals.dark > _MOST_DARK,
        "cut off": signals.cut_off > _MOST_CUT_OFF,
        "too small": signals.diameter < SMALLEST,
        "overexposed": signals.burnt > _MOST_BURNT,
        "too many vessels": density > _MOST_VESSELS and not is_strange,
        NOT_A_FUNDUS: is_strange or (is_drowned and signals.harshness > _NOISY),
        "too few vessels": density < (_FEW_VESSELS if is_obscured else _NO_VESSELS),
        DOUBLE_IMAGE: seen.echo > _MOST_ECHO,
        LASHES: seen.shadows.thick > _MOST_SHADOWS or seen.shadows.one_sided > _MOST_ONE_SIDED or eyelid > _MOST_EYELID,
        BLURRED: crispness < _LEAST_CRISPNESS or is_uneven,
        HAZY: contrast.detail < _LEAST_DETAIL * density or is_drowned,
        COMPRESSED: seen.blockiness > _MOST_BLOCKY,
        "partly obscured": is_obscured,
    }


def assess(signals: Signals) -> Quality:
    reason = next((reason for reason, applies in find_faults(signals).items() if applies), "")
    detail = signals.seen.contrast.detail
    clarity = detail / (detail + _TYPICAL_DETAIL)
    return Quality(0.49 * clarity if reason else 0.5 + 0.5 * clarity, reason, signals.seen.gradable_share)
