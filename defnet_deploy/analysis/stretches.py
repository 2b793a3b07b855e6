"""A vessel's width at some distance from the disc, from the profiles of its stretch to either side.

A stretch runs on through forks, from a trunk into its widest branch, so that a twig more or less changes no width.
"""

from typing import NamedTuple

import numpy as np

from defnet_deploy.analysis.segments import Segments, typical_by
from defnet_deploy.arrays import Floats, Indices, Mask

_REACH = 1  # disc radii to either side
_ALIKE = 0.12  # as a logarithm: widths that differ by more than about this lie beyond a fork, or are errors
_LEAST_READ = 1 / 3  # of a stretch's profiles; fewer are those that noise has darkened


class Stretches(NamedTuple):
    """One entry for each."""

    widths: Floats
    """In the field's pixels, and 0 without any profile."""
    is_pale: Mask
    """Whether the photo shows no width for the vessel, so that the mask's is given."""
    sizes: Indices
    """The number of profiles."""


def main_lines(parents: Indices, widths: Floats) -> Indices:
    """For each vessel a number, which a trunk shares with its widest branch, that one with its widest, and so on."""
    order = np.argsort(-widths, kind="stable")
    trunks, firsts = np.unique(parents[order], return_index=True)
    lines = np.arange(len(parents))
    lines[order[firsts[trunks >= 0]]] = trunks[trunks >= 0]
    for _ in range(len(parents).bit_length()):  # Each round doubles how far a number is handed down.
        lines = lines[lines]
    return lines


def read_stretches(segments: Segments, distances: Floats, lines: Indices, vessels: Indices, at: Floats) -> Stretches:
    """Those of some `vessels`, `at` one distance each. Each point has its distance, and each vessel its main line."""
    points, profiles = segments.readings
    is_in_view = ~np.isnan(profiles.drawn)
    points, widths, drawn = points[is_in_view, 1], profiles.widths[is_in_view], profiles.drawn[is_in_view]
    if not (points.size and vessels.size):
        return Stretches(np.zeros(len(vessels)), np.zeros(len(vessels), bool), np.zeros(len(vessels), int))
    owners, wanted = lines[segments.lines.owners[points]], lines[vessels]

    # One sorted key makes each stretch a slice.
    span = 2 * (distances.max() + _REACH)
    keys = owners * span + distances[points]
    order = np.argsort(keys)
    first, after = (np.searchsorted(keys[order], wanted * span + at + side * _REACH) for side in (-1, 1))
    indices = first[:, None] + np.arange(max(1, (after - first).max()))
    rows = widths[order].astype(np.float32).take(indices, mode="clip")
    rows[indices >= after[:, None]] = np.nan
    found, counts = _near_median(rows)

    is_pale = counts <= _LEAST_READ * (after - first)
    if is_pale.any():  # Then the width is taken where the same main line is darker, or else from the mask.
        has_width = np.bincount(owners, ~np.isnan(widths) - _LEAST_READ, len(lines)) > 0
        elsewhere = np.where(has_width, *(typical_by(owners, each, len(lines)) for each in (widths, drawn)))
        found[is_pale] = elsewhere[wanted[is_pale]]
        is_pale &= ~has_width[wanted]
    return Stretches(np.nan_to_num(found), is_pale, after - first)


def _near_median(rows: Floats) -> tuple[Floats, Indices]:
    """The mean of each row's values near its median, and how many of them are not NaN.

    Unlike a plain mean, it keeps the step at a fork.
    """
    counts = np.count_nonzero(~np.isnan(rows), axis=1)
    medians = np.sort(rows, axis=1)[np.arange(len(rows)), counts // 2]
    weights = np.fmax(np.exp(-0.5 / _ALIKE**2 * np.log(rows / medians[:, None]) ** 2), 0)  # fmax takes 0 over NaN.
    return np.einsum("ij,ij->i", weights, np.fmax(rows, 0)) / np.einsum("ij->i", weights).clip(min=1), counts
