"""The table of segments as users get it: a row for each, in the photo's pixels."""

import math
from collections.abc import Iterator
from typing import Literal, TypeAlias

import msgspec
import numpy as np

from defnet_deploy.analysis.features import CURVE_SMOOTHING
from defnet_deploy.analysis.segments import Segments
from defnet_deploy.analysis.vessel_analysis import VesselAnalysis

Junction: TypeAlias = Literal["end", "fork", "crossing"]


class Segment(msgspec.Struct, frozen=True):
    """A piece of a vessel between two forks, crossings or ends. It runs away from the disc."""

    segment: int
    parent: int | None
    """The segment that leads to it."""
    vessel: int
    """The same for segments that run on through crossings."""
    vessel_class: str
    """artery, vein or undecided."""
    starts_at: Junction
    ends_at: Junction
    start_x: float
    start_y: float
    end_x: float
    end_y: float
    length_px: float
    width_px: float | None
    tortuosity: float | None
    curvature: float | None
    in_calibre: bool
    in_temporal_calibre: bool


def list_segments(analysis: VesselAnalysis) -> list[Segment]:
    rows: list[Segment] = []
    for name, segments in (analysis.segments | {"undecided": analysis.unclassified}).items():
        rows += _rows(analysis, name, segments, *((rows[-1].segment, rows[-1].vessel) if rows else (0, 0)))
    return rows


def _rows(
    analysis: VesselAnalysis, name: str, segments: Segments, before: int, vessels_before: int
) -> Iterator[Segment]:
    table, lines, field = segments.table, segments.lines, analysis.field
    owners = lines.owners[table.firsts].tolist()
    lasts = dict(zip(segments.vessels, (before + 1 + table.owners[lines.lasts]).tolist(), strict=True))
    starts, ends = (field.to_photo(table.points[each]).tolist() for each in (table.firsts, table.lasts))
    curvatures = np.full(len(owners), np.nan)
    if layout := analysis.layout:
        turns = segments.curvatures(CURVE_SMOOTHING * layout.ruler) * layout.ruler
        known = segments.sums(~np.isnan(turns))
        np.divide(segments.sums(np.nan_to_num(turns)), known, out=curvatures, where=known > 0)
    whole, temporal = (segments.sums(analysis.counted(name, segments, side)) > 0 for side in ("", "temporal_"))
    for index, owner in enumerate(owners):
        vessel, number, chord = segments.vessels[owner], before + 1 + index, float(segments.chords[index])
        is_first = index == 0 or owners[index - 1] != owner
        yield Segment(
            number,
            (lasts[vessel.parent] if vessel.parent else None) if is_first else number - 1,
            vessels_before + 1 + owner,
            name,
            "crossing" if not is_first else "fork" if vessel.forks[0] else "end",
            "crossing" if lasts[vessel] != number else "fork" if vessel.forks[1] else "end",
            starts[index].real,
            starts[index].imag,
            ends[index].real,
            ends[index].imag,
            float(segments.arcs[index] / field.scale),
            _known(segments.widths[index] / field.scale),
            float(segments.arcs[index] / chord) if chord else None,
            _known(curvatures[index]),
            bool(whole[index]),
            bool(temporal[index]),
        )


def _known(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
