"""All that a comparison needs of one photo. It is small, so the photo itself need not stay in memory."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from defnet_deploy.analysis.field import values_at
from defnet_deploy.analysis.profiles import Samples
from defnet_deploy.analysis.regions import Layout
from defnet_deploy.analysis.segments import Segments
from defnet_deploy.arrays import Floats, Indices, Mask, Points
from defnet_deploy.segmentation import Segmentation

TURNS, RINGS = 360, 96
"""The size of the picture around the disc."""
INNER, OUTER = 40, 800
"""Its radii, in the field's pixels. Its rings lie evenly in the logarithm, so that a change of scale shifts it."""
COARSE = 4  # of the field's pixels to one of the pictures'
_RIM = 8


class Lines(NamedTuple):
    """Points along centre lines, in the field's pixels."""

    points: Points
    normals: Points

    @classmethod
    def of(cls, segments: Segments) -> "Lines":
        lines = segments.lines
        if not segments.vessels:
            return cls(lines.points, lines.points)
        before, _, after = lines.smoothed(1.5, margin=1)
        return cls(lines.points, 1j * (after - before) / np.abs(after - before).clip(min=1e-9))

    def taking(self, chosen: Mask) -> "Lines":
        return Lines(self.points[chosen], self.normals[chosen])


class ClassProfiles(NamedTuple):
    """The places of one class at which the photo shows a width."""

    lines: Lines
    widths: Floats
    rows: Indices
    """Each place's profile among `samples`; a few places in a row share one."""
    samples: Samples

    @classmethod
    def of(cls, segments: Segments) -> "ClassProfiles | None":
        (groups, samples), widths = segments.samples, segments.profiles.widths
        if not (samples and (is_known := ~np.isnan(widths)).any()):
            return None
        rows = np.zeros(len(widths), int)
        rows[groups] = np.arange(len(groups))[:, None]
        return cls(Lines.of(segments).taking(is_known), widths[is_known], rows[is_known], samples)


@dataclass(frozen=True, eq=False)
class VesselMap:
    lines: Lines
    """Of the whole mask."""
    in_view: Mask
    disc: complex | None
    disc_radius: float
    around_disc: Floats | None
    """The mask, by angle and by distance from the disc; 0 is its mean, and what is out of view."""
    classes: dict[str, ClassProfiles | None]
    is_clear: bool
    """Whether its mask is so sound that a failure to match means another eye."""

    @classmethod
    def of(cls, result: Segmentation, is_clear: bool, with_widths: bool) -> "VesselMap":
        """The result must have its anatomy. Without widths, a map serves only to tell eyes apart."""
        assert result.anatomy
        whole, layout = result.segments, Layout.of(result.field, result.anatomy.landmarks)
        classes = result.anatomy.analysis.segments if with_widths else {}
        in_view = cv2.erode(whole.field.boxes.view(np.uint8), np.ones((_RIM // 2 + 1,) * 2), borderValue=(0,)).view(
            bool
        )
        disc, radius = (layout.disc, layout.radius) if layout else (None, 0)
        around = _around(whole, in_view, layout) if layout else None
        profiles = {prefix: ClassProfiles.of(segments) for prefix, segments in classes.items()}
        return cls(Lines.of(whole), in_view, disc, radius, around, profiles, is_clear)

    def shows(self, points: Points) -> Mask:
        return values_at(self.in_view, points / COARSE)


def _around(whole: Segments, in_view: Mask, layout: Layout) -> Floats:
    coarse = cv2.resize(whole.coverage, in_view.shape[::-1], interpolation=cv2.INTER_AREA).astype(np.float32)
    detail = (cv2.GaussianBlur(coarse, (0, 0), 1.5) - cv2.GaussianBlur(coarse, (0, 0), 8)) * in_view
    radii = np.geomspace(INNER, OUTER, RINGS)
    places = layout.disc + radii * np.exp(2j * np.pi * np.arange(TURNS) / TURNS)[:, None]
    return np.asarray(whole.field.sample(detail, places) * (radii > layout.radius))
