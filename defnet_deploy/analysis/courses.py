"""Each vessel's course through the circles around the disc, and its width on them. Lengths are in disc radii.

A vessel comes from the disc, and does not stop at a gap in the mask or at the photo's rim. So it counts on those
circles too, or a twig would stand in for it there.
"""

from typing import NamedTuple

import numpy as np

from defnet_deploy.analysis.regions import Layout
from defnet_deploy.analysis.segments import Segments, typical_by
from defnet_deploy.analysis.stretches import main_lines, read_stretches
from defnet_deploy.arrays import Floats, Indices, Mask, Points

_LONGEST_GAP = 1.5
_GAP_SIDEWAYS, _GAP_SLANT = 0.2, 0.5  # how far to the side a vessel may go on, and how much farther per length of gap
_SHORTEST = 0.15  # A shorter piece has no direction to go on in.
_SHORTEST_TREE = 1  # A shorter one that stands alone may be no vessel.
_INWARDS = 1  # A branch may lean towards the disc by less.
_RADIAL = 0.8  # of its chord. What runs more across the disc's rays may be a band of the choroid.
_BESIDE = 0.3  # A vessel that comes so near another may be its branch.
_THINNEST_TRUNK = 0.8  # of its branch's width
_AT_THE_RIM = 0.4  # Masks fade before the rim.
_FEWEST_PROFILES = 2  # for a width that counts where the mask lacks the vessel; one wild width would be on every circle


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
    # Where a mask has a loop, the tree may reach a vessel from its far end. It is then no branch, and has none.
    runs_inwards = distances[lines.lasts] < distances[lines.firsts] - _INWARDS
    starts, tips = np.where(runs_inwards, (lines.lasts, lines.firsts), (lines.firsts, lines.lasts))
    parents = np.where(runs_inwards | runs_inwards[segments.parents], -1, segments.parents)
    parents = _across_gaps(parents, places[starts], places[tips], inner, outer)

    points, profiles = segments.readings
    drawn = np.nan_to_num(typical_by(lines.owners[points[:, 0]], profiles.drawn, len(parents)))

    begins = np.where(parents < 0, inner, np.minimum(inner, distances[tips[parents]]))
    is_radial = distances[tips] - distances[starts] > _RADIAL * np.abs(places[tips] - places[starts])
    begins_late = (parents < 0) & (inner > radii[0]) & (inner < radii[-1] + _LONGEST_GAP)
    for vessel in np.flatnonzero(begins_late & is_radial).tolist():
        family = _family(vessel, parents)
        if outer[family].max() - inner[vessel] > _SHORTEST_TREE:
            may_be_trunk = drawn > _THINNEST_TRUNK * drawn[vessel]
            may_be_trunk[family] = False
            begins[vessel] = min(inner[vessel], _beginning(places[starts[vessel]], places[may_be_trunk[lines.owners]]))
    is_at_rim = ~layout.field.shows(lines.points[tips], margin=_AT_THE_RIM * layout.radius)
    ends = np.where(is_at_rim & _is_last(parents), np.inf, outer)

    on = circles, vessels = np.nonzero((begins <= radii[:, None]) & (radii[:, None] <= ends))
    nearest = radii[circles].clip(inner[vessels], outer[vessels])
    stretches = read_stretches(segments, distances, main_lines(parents, drawn), vessels, nearest)
    found.is_drawn[on], found.is_pale[on] = nearest == radii[circles], stretches.is_pale
    found.widths[on] = np.where(found.is_drawn[on] | (stretches.sizes >= _FEWEST_PROFILES), stretches.widths, 0)
    return found


def _is_last(parents: Indices) -> Mask:
    return np.asarray(np.bincount(parents + 1, minlength=len(parents) + 1)[1:] == 0)


def _family(vessel: int, parents: Indices) -> list[int]:
    """A vessel and all its branches."""
    family = [vessel]
    for member in family:
        family += np.flatnonzero(parents == member).tolist()
    return family


def _beginning(start: complex, trunks: Points) -> float:
    """How near the disc a vessel begins that the mask has from `start` on: where its way in meets a trunk, if so."""
    turned = trunks * (abs(start) / start)
    is_met = (np.abs(turned.imag) < _BESIDE) & (turned.real < abs(start) + _BESIDE)
    return float(turned.real[is_met].max(initial=abs(start) - _LONGEST_GAP))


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
        if linked[orphan] < 0 and last not in linked and last not in _family(orphan, linked):
            linked[orphan] = last
    return linked
