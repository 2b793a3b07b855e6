"""Joins a skeleton's paths into vessels, which run through crossings and gaps, and from one fork to the next.

Lengths are in the field's pixels.
"""

import cmath
import math
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from defnet_deploy.analysis.skeleton import FREE, Path
from defnet_deploy.arrays import Points

_SHORTEST_TWIG = 12  # Thinning leaves shorter ones at every bulge.
_LARGEST_HOLE = 30  # as a central reflex leaves in a mask
_LONGEST_WAIST = 36  # Vessels that cross at a narrow angle share a centre line for a while.
_LONGEST_GAP = 24
_HEADING = 12  # of a path's length, over which its direction is taken
_STRAIGHT = math.cos(math.radians(35))


@dataclass(eq=False)
class Vessel:
    points: Points
    forks: list[int]
    """The junction at its start and at its end, or `FREE`."""
    crossings: list[complex]
    """Where it passes another vessel of the same mask."""
    parent: "Vessel | None" = None
    daughters: list["Vessel"] = field(default_factory=list)


class _End(NamedTuple):
    path: Path
    side: int
    """0 for its start, and 1 for its end."""

    @property
    def inwards(self) -> Points:
        return self.path.points[::-1] if self.side else self.path.points

    @property
    def place(self) -> complex:
        return complex(self.path.points[-self.side])

    @property
    def heading(self) -> complex:
        """The direction in which the path leaves this end."""
        points = self.inwards[:_HEADING]
        return cmath.rect(1, cmath.phase(points[-1] - points[len(points) // 4]))

    @property
    def other(self) -> "_End":
        return _End(self.path, 1 - self.side)


_Pair: TypeAlias = tuple[_End, _End]


def grow_trees(paths: list[Path], root: complex) -> list[Vessel]:
    """Every vessel runs away from `root`, and comes after its parent."""
    paths = _without_litter(paths)
    junctions: dict[int, list[_End]] = defaultdict(list)
    for path in paths:
        for side, junction in enumerate(path.junctions):
            junctions[junction].append(_End(path, side))
    loose = junctions.pop(FREE, []) + [ends[0] for ends in junctions.values() if len(ends) == 1]

    crossings, waists = _take_crossings(junctions)
    through = [(ends[0], ends[1]) for ends in junctions.values() if len(ends) == 2]
    forks = {end: junction for junction, ends in junctions.items() if len(ends) > 2 for end in ends}
    vessels = _joined([path for path in paths if path not in waists], [*through, *_gaps(loose)], crossings, forks)
    return _rooted([each for each in vessels if len(each.points) >= _SHORTEST_TWIG or all(each.forks)], root)


def _without_litter(paths: list[Path]) -> list[Path]:
    """Leaves out spurs, and one side of each small hole."""
    kept, linked = [], set()
    for path in sorted(paths, key=lambda path: len(path.points)):
        first, last = sorted(path.junctions)
        is_spur = first == FREE != last and len(path.points) < _SHORTEST_TWIG
        is_around_hole = first != FREE and (first == last or (first, last) in linked)
        if not (is_spur or (is_around_hole and len(path.points) < _LARGEST_HOLE)):
            kept.append(path)
            linked.add((first, last))
    return kept


def _take_crossings(junctions: dict[int, list[_End]]) -> tuple[list[_Pair], set[Path]]:
    """Removes the junctions at which two vessels cross. Gives the ends that belong together, and the shared paths."""
    crossings: list[_Pair] = []
    waists = set()
    for junction, ends in list(junctions.items()):
        if len(ends) == 4 and (pairs := _straight_through(ends)):
            crossings += pairs
            del junctions[junction]
        for end in ends if len(ends) == 3 else ():
            beyond = end.path.junctions[1 - end.side]
            if not (junction < beyond and len(end.path.points) < _LONGEST_WAIST and junction in junctions):
                continue
            arms = [arm for arm in (*ends, *junctions.get(beyond, ())) if arm.path is not end.path]
            if len(arms) == 4 and (pairs := _straight_through(arms)) and pairs[0] != (arms[0], arms[1]):
                crossings += pairs
                waists.add(end.path)
                del junctions[junction], junctions[beyond]
    return crossings, waists


def _straight_through(arms: list[_End]) -> list[_Pair]:
    """Two pairs of the four that each go straight on, or none."""
    headings = [arm.heading for arm in arms]
    straightness, pairs = max(
        (min(-(headings[one] / headings[other]).real for one, other in pairs), pairs)
        for pairs in (((0, 1), (2, 3)), ((0, 2), (1, 3)), ((0, 3), (1, 2)))
    )
    return [(arms[one], arms[other]) for one, other in pairs] if straightness > _STRAIGHT else []


def _gaps(loose: list[_End]) -> Iterator[_Pair]:
    """Ends that face each other, as where a vessel passes under one of the other class. The nearest come first."""
    places = np.array([end.place for end in loose], np.complex64)
    distances = np.abs(places - places[:, None])
    near = np.argwhere(np.triu(distances < _LONGEST_GAP, 1))
    taken: set[int] = set()
    for one, other in near[np.argsort(distances[*near.T])].tolist():
        first, second = loose[one], loose[other]
        if first.path is second.path or not taken.isdisjoint((one, other)):
            continue
        across = cmath.rect(1, cmath.phase(second.place - first.place))
        if min(-(first.heading / across).real, (second.heading / across).real) > _STRAIGHT:
            taken |= {one, other}
            yield first, second


def _joined(paths: list[Path], joins: list[_Pair], crossings: list[_Pair], forks: dict[_End, int]) -> Iterator[Vessel]:
    """A ring, which has no end to start from, is no vessel."""
    onward = {one: other for pair in (*joins, *crossings) for one, other in (pair, pair[::-1])}
    crossing, finished = {end for pair in crossings for end in pair}, set()
    for start in (_End(path, side) for path in paths for side in (0, 1)):
        if start in onward or start in finished:
            continue
        chain = [start]
        while following := onward.get(chain[-1].other):
            chain.append(following)
        finished.add(last := chain[-1].other)
        passed = [(end.place + onward[end].place) / 2 for end in chain if end in crossing]
        points = np.concatenate([end.inwards for end in chain])
        yield Vessel(points, [forks.get(start, FREE), forks.get(last, FREE)], passed)


def _rooted(vessels: list[Vessel], root: complex) -> list[Vessel]:
    """Each tree starts at its end that lies nearest to `root`."""
    at_fork = defaultdict(list)
    for vessel in vessels:
        for fork in filter(None, vessel.forks):
            at_fork[fork].append(vessel)
    ends = [(vessel, side) for vessel in vessels for side in (0, 1)]
    ends.sort(key=lambda end: (end[0].forks[end[1]] != FREE, abs(end[0].points[-end[1]] - root)))
    placed: dict[Vessel, None] = {}

    def place(vessel: Vessel, side: int) -> Vessel:
        if side:
            vessel.points, vessel.forks = vessel.points[::-1], vessel.forks[::-1]
        placed[vessel] = None
        return vessel

    for first, side in ends:
        pending = deque(() if first in placed else [place(first, side)])
        while pending:
            parent = pending.popleft()
            for daughter in at_fork.pop(fork := parent.forks[1], ()):
                if daughter not in placed:
                    daughter.parent = parent
                    parent.daughters.append(place(daughter, daughter.forks.index(fork)))
            pending += parent.daughters
    return list(placed)
