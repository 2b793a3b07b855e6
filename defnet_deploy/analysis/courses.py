"""Each vessel's course through the circles around the disc, and its width on them. Lengths are in disc radii.

A vessel comes from the disc, and does not stop at a gap in the mask or at the photo's rim. So it counts on those
circles too, or a twig would stand in for it there.
"""

from typing import NamedTuple

import numpy as np

from defnet_deploy.analysis.regions import Layout
from defnet_deploy.analysis.segments import Segments, typical_by
from defnet_deploy.arrays import Floats, Indices, Mask, Points

_LONGEST_GAP = 1.5
_GAP_SIDEWAYS, _GAP_SLANT = 0.2, 0.5  # how far to the side a vessel may go on, and how much farther per length of gap
_SHORTEST = 0.15  # A shorter piece has no direction to go on in.
_SHORTEST_TREE = 1  # A shorter one that stands alone may be no vessel.
_BESIDE = 0.3  # A vessel that begins so near another is its branch.
_AT_THE_RIM = 0.6  # Masks fade before the rim.
_REACH = 1  # to either side of a circle, over which a vessel's width is taken
_ALIKE = 0.12  # as a logarithm: widths that differ by more than about this are another stretch's, or errors
_LEAST_READ = 1 / 3  # of a stretch's profiles; fewer are those that noise has darkened


class Courses(NamedTuple):
    """Tables with a row for each circle, and a column for each vessel."""

    widths: Floats
    """In the field's pixels, and 0 where the vessel does not cross the circle."""
    is_drawn: Mask
    """Whether the mask itself has the vessel on that circle."""
    is_pale: Mask
    """Whether the photo shows no width for the vessel, so that the mask's is given."""


def follow(segments: Segments, layout: Layout, radii: Floats) -> Courses:
    """A trunk is on the circles that it crosses, and its branches on the others."""
    lines, shape = segments.lines, (len(radii), len(segments.vessels))
    found = Courses(np.zeros(shape), np.zeros(shape, bool), np.zeros(shape, bool))
    if not segments.vessels:
        return found
    places = layout.around_disc(lines.points)
    distances = np.abs(places)
    inner, outer = (each.reduceat(distances, lines.firsts) for each in (np.minimum, np.maximum))
    parents = _across_gaps(segments.parents, places[lines.firsts], places[lines.lasts], inner, outer)

    begins = np.where(parents < 0, inner, np.minimum(inner, distances[lines.lasts[parents]]))
    for vessel in np.flatnonzero((parents < 0) & (inner > radii[0]) & (inner < radii[-1])).tolist():
        is_beside = (np.abs(places - places[lines.firsts[vessel]]) < _BESIDE) & (distances < inner[vessel])
        if _farthest(vessel, parents, outer) - inner[vessel] > _SHORTEST_TREE and not is_beside.any():
            begins[vessel] = 0
    is_at_rim = ~layout.field.shows(lines.points[lines.lasts], margin=_AT_THE_RIM * layout.radius)
    leaves_view = is_at_rim & _is_last(parents) & ((parents >= 0) | (outer - inner > _SHORTEST))
    ends = np.where(leaves_view, np.inf, outer)

    on = circles, vessels = np.nonzero((begins <= radii[:, None]) & (radii[:, None] <= ends))
    nearest = radii[circles].clip(inner[vessels], outer[vessels])
    found.widths[on], found.is_pale[on] = _widths(segments, distances, parents, vessels, nearest)
    found.is_drawn[on] = nearest == radii[circles]
    return found


def _is_last(parents: Indices) -> Mask:
    return np.asarray(np.bincount(parents + 1, minlength=len(parents) + 1)[1:] == 0)


def _farthest(vessel: int, parents: Indices, outer: Floats) -> float:
    """How far from the disc a vessel or any of its branches gets."""
    branches = np.flatnonzero(parents == vessel).tolist()
    return max([outer[vessel], *(_farthest(each, parents, outer) for each in branches)])


def _across_gaps(parents: Indices, starts: Points, ends: Points, inner: Floats, outer: Floats) -> Indices:
    """The parents again, where a vessel that has none takes the nearest that ends on its way to the disc."""
    is_long = outer - inner > _SHORTEST
    orphans, lasts = np.flatnonzero(is_long & (parents < 0)), np.flatnonzero(is_long & _is_last(parents))
    start, end = starts[orphans, None], ends[lasts]
    gaps, sideways = np.abs(start) - np.abs(end), np.abs(np.angle(start * end.conj()) * end)
    is_on_the_way = (gaps > -_SHORTEST) & (gaps < _LONGEST_GAP) & (inner[orphans, None] > inner[lasts])
    rows, columns = np.nonzero(is_on_the_way & (sideways < _GAP_SIDEWAYS + _GAP_SLANT * gaps.clip(min=0)))
    linked, order = parents.copy(), np.argsort(np.abs(start - end)[rows, columns], kind="stable")
    for orphan, last in zip(orphans[rows[order]].tolist(), lasts[columns[order]].tolist(), strict=True):
        if linked[orphan] < 0 and last not in linked and not _descends(last, orphan, linked):
            linked[orphan] = last
    return linked


def _descends(vessel: int, ancestor: int, parents: Indices) -> bool:
    while vessel not in (-1, ancestor):
        vessel = parents[vessel]
    return vessel == ancestor


def _main_lines(parents: Indices, widths: Floats) -> Indices:
    """One number for a trunk, its widest branch, that one's widest, and so on, whatever twigs leave them."""
    order = np.argsort(-np.nan_to_num(widths), kind="stable")
    trunks, firsts = np.unique(parents[order], return_index=True)
    lines = np.arange(len(parents))
    lines[order[firsts[trunks >= 0]]] = trunks[trunks >= 0]
    for _ in range(len(parents).bit_length()):  # Each round doubles how far a number is handed down.
        lines = lines[lines]
    return lines


def _widths(
    segments: Segments, distances: Floats, parents: Indices, vessels: Indices, at: Floats
) -> tuple[Floats, Mask]:
    """Those vessels' widths at those distances from the disc; and which of them are only the mask's."""
    count, (points, profiles) = len(parents), segments.readings
    is_in_view = ~np.isnan(profiles.drawn)
    points, widths, drawn = points[is_in_view, 1], profiles.widths[is_in_view], profiles.drawn[is_in_view]
    if not (points.size and vessels.size):
        return np.zeros(len(vessels)), np.zeros(len(vessels), bool)
    owners = segments.lines.owners[points]
    lines = _main_lines(parents, typical_by(owners, drawn, count))

    # One sorted key makes each stretch of a main line a slice.
    span = 2 * (distances.max() + _REACH)
    keys = lines[owners] * span + distances[points]
    order = np.argsort(keys)
    first, last = (np.searchsorted(keys[order], lines[vessels] * span + at + side * _REACH) for side in (-1, 1))
    indices = first[:, None] + np.arange(max(1, (last - first).max()))
    stretches = widths[order].astype(np.float32).take(indices, mode="clip")
    stretches[indices >= last[:, None]] = np.nan
    found, counts = _near_median(stretches)
    is_pale = counts <= _LEAST_READ * (last - first)
    if is_pale.any():  # Then the width is taken where the same main line is darker, or else from the mask.
        line, owners = lines[vessels[is_pale]], lines[owners]
        has_width = np.bincount(owners, ~np.isnan(widths) - _LEAST_READ, count)[line] > 0
        found[is_pale] = np.where(has_width, *(typical_by(owners, each, count)[line] for each in (widths, drawn)))
        is_pale[is_pale.copy()] = ~has_width
    return np.nan_to_num(found), is_pale


def _near_median(rows: Floats) -> tuple[Floats, Indices]:
    """The mean of each row's values near its median, and how many of them are not NaN.

    Unlike a plain mean, it keeps the step at a fork.
    """
    counts = np.count_nonzero(~np.isnan(rows), axis=1)
    medians = np.sort(rows, axis=1)[np.arange(len(rows)), counts // 2]
    weights = np.fmax(np.exp(-0.5 / _ALIKE**2 * np.log(rows / medians[:, None]) ** 2), 0)  # fmax takes 0 over NaN.
    return np.einsum("ij,ij->i", weights, np.fmax(rows, 0)) / np.einsum("ij->i", weights).clip(min=1), counts
