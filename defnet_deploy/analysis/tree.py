"""Joins a skeleton's paths into vessels, which run through crossings and gaps, and from one fork to the next.

Lengths are in the field's pixels.
"""

import cmath
import math
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from defnet_deploy.analysis.polylines import Polylines
from defnet_deploy.analysis.skeleton import FREE, SHORTEST_TWIG, Paths
from defnet_deploy.arrays import Points

_LARGEST_HOLE = 30  # as a central reflex leaves in a mask
_LONGEST_WAIST = 36  # Vessels that cross at a narrow angle share a centre line for a while.
_LONGEST_GAP = 24
_STRAIGHT = math.cos(math.radians(35))
_SHARP = math.radians(60)
_HEADING = (3, 12)  # pixels along a path, between which its direction is taken


@dataclass(eq=False, slots=True)
class End:
    """One end of a path."""

    inwards: Points
    """The path, starting here."""
    place: complex
    heading: complex
    """The direction in which the path leaves."""
    junction: int
    other: "End" = field(init=False, repr=False)


@dataclass(eq=False, slots=True)
class Vessel:
    points: Points
    forks: list[int]
    """The junction at its start and at its end, or `FREE`."""
    crossings: list[complex]
    """Where it passes another vessel of the same mask."""
    parent: "Vessel | None" = None
    daughters: list["Vessel"] = field(default_factory=list)


_Pair: TypeAlias = tuple[End, End]


def grow_trees(paths: Paths, root: complex, radius: float) -> list[Vessel]:
    """Every vessel runs away from the disc of that `radius` around `root`, and comes after its parent."""
    ends = [end for start in _without_holes(_starts(paths)) for end in (start, start.other)]
    junctions: dict[int, list[End]] = defaultdict(list)
    for end in ends:
        junctions[end.junction].append(end)
    loose = junctions.pop(FREE, []) + [arms[0] for arms in junctions.values() if len(arms) == 1]

    crossings, waists = _take_crossings(junctions)
    through = [(arms[0], arms[1]) for arms in junctions.values() if len(arms) == 2]
    forks = {junction for junction, arms in junctions.items() if len(arms) > 2}
    vessels = _joined([end for end in ends if end not in waists], [*through, *_gaps(loose)], crossings, forks)
    kept = (each for each in vessels if len(each.points) >= SHORTEST_TWIG or all(each.forks))
    return _rooted([part for each in kept for part in _without_hairpin(each, root, radius)], root)


def _starts(paths: Paths) -> Iterator[End]:
    """One end of each path."""
    lines = paths.lines
    points, ends, steps = lines.points, np.stack([lines.firsts, lines.lasts], axis=1), np.array([1, -1])
    far = np.minimum(lines.sizes - 1, _HEADING[1])[:, None]
    near = far * _HEADING[0] // _HEADING[1]
    headings = np.exp(1j * np.angle(points[ends + steps * far] - points[ends + steps * near]))
    table = np.c_[points[ends], headings].tolist()
    for line, (first, last, onwards, backwards), junctions in zip(
        lines.split(), table, paths.junctions.tolist(), strict=True
    ):
        start, end = End(line, first, onwards, junctions[0]), End(line[::-1], last, backwards, junctions[1])
        start.other, end.other = end, start
        yield start


def _without_holes(paths: Iterator[End]) -> Iterator[End]:
    """Of the two sides of a small hole, the shorter one stays."""
    linked = set()
    for start in paths:
        one, other = start.junction, start.other.junction
        is_around_hole = one and other and (one == other or (one, other) in linked or (other, one) in linked)
        if not (is_around_hole and len(start.inwards) < _LARGEST_HOLE):
            linked.add((one, other))
            yield start


def _take_crossings(junctions: dict[int, list[End]]) -> tuple[list[_Pair], set[End]]:
    """Removes the junctions at which two vessels cross. Gives the ends that belong together, and the shared paths'."""
    crossings: list[_Pair] = []
    waists = set()
    for junction, ends in list(junctions.items()):
        if len(ends) == 4 and (pairs := _straight_through(ends)):
            crossings += pairs
            del junctions[junction]
        for end in ends if len(ends) == 3 else ():
            if not (junction < (beyond := end.other.junction) and len(end.inwards) < _LONGEST_WAIST):
                continue
            if any(len(junctions.get(each, ())) != 3 for each in (junction, beyond)):
                continue
            arms = [arm for each in (junction, beyond) for arm in junctions[each] if arm not in (end, end.other)]
            if (pairs := _straight_through(arms)) and pairs[0] != (arms[0], arms[1]):
                crossings += pairs
                waists |= {end, end.other}
                del junctions[junction], junctions[beyond]
    return crossings, waists


def _straight_through(arms: list[End]) -> list[_Pair]:
    """Two pairs of the four that each go straight on, or none."""
    first, second, third, fourth = arms
    pairings = (
        [(first, second), (third, fourth)],
        [(first, third), (second, fourth)],
        [(first, fourth), (second, third)],
    )

    def straightness(pairs: list[_Pair]) -> float:
        return min(-(one.heading / other.heading).real for one, other in pairs)

    best = max(pairings, key=straightness)
    return best if straightness(best) > _STRAIGHT else []


def _gaps(loose: list[End]) -> Iterator[_Pair]:
    """Ends that face each other, as where a vessel passes under one of the other class. The nearest come first."""
    loose = sorted(loose, key=lambda end: end.place.real)
    places, headings = np.array([(end.place, end.heading) for end in loose], complex).reshape(-1, 2).T
    within = np.searchsorted(places.real, places.real + _LONGEST_GAP) - np.arange(len(loose)) - 1
    neighbours = Polylines(places, within)
    ones, others = neighbours.owners, neighbours.owners + 1 + neighbours.places
    gaps = places[others] - places[ones]
    facing = np.minimum(-(gaps / headings[ones]).real, (gaps / headings[others]).real)
    found = np.flatnonzero((np.abs(gaps) < _LONGEST_GAP) & (facing > _STRAIGHT * np.abs(gaps)))
    taken: set[End] = set()
    for index in found[np.argsort(np.abs(gaps[found]))]:
        first, second = loose[ones[index]], loose[others[index]]
        if first.other is not second and taken.isdisjoint((first, second)):
            taken |= {first, second}
            yield first, second


def _joined(ends: list[End], joins: list[_Pair], crossings: list[_Pair], forks: set[int]) -> Iterator[Vessel]:
    """A ring, which has no end to start from, is no vessel."""
    onward = dict((*joins, *crossings))
    onward |= {other: one for one, other in onward.items()}
    crossing, finished = {end for pair in crossings for end in pair}, set()
    for start in ends:
        if start in onward or start in finished:
            continue
        chain = [start]
        while following := onward.get(chain[-1].other):
            chain.append(following)
        finished.add(last := chain[-1].other)
        passed = [(end.place + onward[end].place) / 2 for end in chain if end in crossing]
        points = np.concatenate([end.inwards for end in chain]) if chain[1:] else start.inwards
        yield Vessel(points, [end.junction if end.junction in forks else FREE for end in (start, last)], passed)


def _without_hairpin(vessel: Vessel, root: complex, radius: float) -> list[Vessel]:
    """Two daughters whose trunk is lost, or too short to keep, look like one vessel that runs in and out again."""
    points = vessel.points
    tip = int(np.abs(points - root).argmin()) if len(points) > 2 * SHORTEST_TWIG else 0
    if not SHORTEST_TWIG <= tip < len(points) - SHORTEST_TWIG:
        return [vessel]
    before, here, after = points[[tip - SHORTEST_TWIG, tip, tip + SHORTEST_TWIG]].tolist()
    if abs(here - root) > radius + _LONGEST_GAP and abs(cmath.phase((after - here) / (here - before))) < _SHARP:
        return [vessel]
    inwards = [each for each in vessel.crossings if np.abs(points - each).argmin() < tip]
    outwards = [each for each in vessel.crossings if each not in inwards]
    start, end = vessel.forks
    return [Vessel(points[:tip], [start, FREE], inwards), Vessel(points[tip:], [FREE, end], outwards)]


def _rooted(vessels: list[Vessel], root: complex) -> list[Vessel]:
    """Each tree starts at its end that lies nearest to `root`, and rather at a free one than at a fork."""
    at_fork = defaultdict(list)
    for vessel in vessels:
        for fork in filter(None, vessel.forks):
            at_fork[fork].append(vessel)
    tips = np.array([(vessel.points[0], vessel.points[-1]) for vessel in vessels], complex)
    distances = np.abs(tips - root) + _LONGEST_GAP * np.array([vessel.forks for vessel in vessels], bool)
    placed: dict[Vessel, None] = {}

    def place(vessel: Vessel, side: int) -> Vessel:
        if side:
            vessel.points, vessel.forks = vessel.points[::-1], vessel.forks[::-1]
        placed[vessel] = None
        return vessel

    for end in np.argsort(distances, axis=None).tolist():
        if (first := vessels[end // 2]) in placed:
            continue
        pending = deque([place(first, end % 2)])
        while pending:
            parent = pending.popleft()
            for daughter in at_fork.pop(fork := parent.forks[1], ()):
                if daughter not in placed:
                    daughter.parent = parent
                    parent.daughters.append(place(daughter, daughter.forks.index(fork)))
            pending += parent.daughters
    return list(placed)
