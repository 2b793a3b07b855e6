"""What the page is told of one photo. Places are in the photo's pixels."""

from datetime import datetime

import cv2
import msgspec
import numpy as np

from defnet_deploy.analysis.drawings import checked_mask
from defnet_deploy.analysis.field import values_at
from defnet_deploy.analysis.landmarks import Landmarks, drawn_disc
from defnet_deploy.analysis.regions import ZONE_B, ZONE_C
from defnet_deploy.arrays import Mask, Points
from defnet_deploy.errors import Cause
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.imaging.decoding.photo import Eye
from defnet_deploy.imaging.outline.borders import Box
from defnet_deploy.imaging.outline.rim import Circle
from defnet_deploy.reporting.twins import find_twins
from defnet_deploy.results import history
from defnet_deploy.results.columns import COLUMNS, values_of
from defnet_deploy.results.naming import CORRECTABLE, Output, output_path
from defnet_deploy.results.rows import Row, rows_of
from defnet_deploy.results.state import FolderState
from defnet_deploy.results.stored_masks import StoredMasks
from defnet_deploy.reviewing.photo_cache import ShownPhoto
from defnet_deploy.reviewing.pictures import label_picture
from defnet_deploy.reviewing.queue import Entry, Progress
from defnet_deploy.reviewing.vessels import Classes
from defnet_deploy.text import printable

_GRADES = ("quality", "quality_score", "gradable_share")
_PARTS = {part: part for part in (*CORRECTABLE, "fovea", "eye", "quality")} | {"calibre_quality": "calibre quality"}
_EDITS_SHOWN, _ON_THE_LINE = 100, 5


class Value(msgspec.Struct):
    value: float | int | str | None
    definition: str


class VesselView(msgspec.Struct):
    kind: str
    line: list[float]
    """It holds x and y by turns, from the disc outwards."""
    parent: int | None
    counted: list[list[float]]
    """These are the stretches of the line that made a calibre."""
    counts_in: list[str]


class Figure(msgspec.Struct):
    content: str
    """It is the digest of the photo's file. While it stays the same, the page keeps its picture."""
    box: Box
    diameter: float
    squeeze: tuple[float, float]
    labels: str
    vessels: list[VesselView]
    disc: Circle | None
    fovea: tuple[float, float] | None
    zones: dict[str, tuple[int, int]]


class View(msgspec.Struct):
    entry: Entry
    version: str
    progress: Progress
    can_undo: bool
    can_redo: bool
    history: list[str]
    """The latest edits first."""
    earlier_visit: str
    """What the page calls the photo that it can flip to, if there is one."""
    values: dict[str, Value]
    reasons: list[str]
    corrections: list[str]
    stated_eye: Eye | None
    identical_to: str
    figure: Figure | None
    problem: str
    """It says why there is no figure."""
    why_uncorrectable: str
    """If it is set, the photo can only be accepted or excluded."""


def values_shown(row: Row, *, is_blind: bool) -> dict[str, Value]:
    """A blind grader gets only what is no number: the grades and the side."""
    columns = [COLUMNS[name] for name in row.run.columns if COLUMNS[name].is_measured or name in _GRADES]
    columns = [column for column in columns if column.type is str or not is_blind]
    values = zip(columns, *values_of([row], columns), strict=True)
    return {column.name: Value(_plain(value), column.definition) for column, value in values}


def reasons_of(row: Row) -> list[str]:
    values, notes = row.values_and_notes()
    reasons = {
        _filed_as(row): row.filing.note,
        "Poor quality": row.result and row.quality_reason,
        "Poor calibres": values.get("calibre_reason"),
    }
    return [*(f"{grade}: {why}" for grade, why in reasons.items() if why), *(printable(note.text) for note in notes)]


def _filed_as(row: Row) -> str:
    participant, visit, *_ = row.filing
    return printable(f"Filed under {participant}, visit {visit.label}" if visit.label else f"Filed under {participant}")


def corrections_of(row: Row) -> list[str]:
    return [label for part, label in _PARTS.items() if getattr(row.corrections, part)]


def history_of(entries: list[history.Entry]) -> list[str]:
    def told(part: str, value: object) -> str:
        if part in ("reviewed", "excluded"):
            return (f"excluded: {value}" if part == "excluded" else part) if value else f"no longer {part}"
        label = _PARTS.get(part, "pixel size")
        if not value:
            return f"{label} back to the model's"
        if part == "fovea":
            return "no fovea" if value == "none" else label
        return label if part in CORRECTABLE else f"{label}: {value}"

    lines = []
    for entry in reversed(entries):
        if parts := [told(*change) for change in entry.changes.items() if change[0] != "markings"]:
            when = datetime.fromisoformat(entry.time).astimezone()
            lines.append(printable(f"{when:%Y-%m-%d %H:%M}, {entry.by}: {', '.join(parts)}"))
    return lines[:_EDITS_SHOWN]


def twins_of(row: Row, state: FolderState, identical: list[str]) -> str:
    rows = rows_of(state.stages, {image: state.record(image) for image in identical}, (), state.corrections)
    return printable(find_twins(rows).get(row.record.image, ""))


def figure_of(photo: ShownPhoto, content: str) -> Figure:
    anatomy = photo.anatomy
    return _figure(content, photo.canvas, Classes.of(anatomy), anatomy.landmarks, _vessels(photo))


def stored_figure(row: Row, canvas: Canvas, stored: StoredMasks) -> Figure:
    """A figure from the row's files and values alone. A class that was not saved is left empty."""

    def read(output: Output) -> Mask:
        if not row.path(output):
            return np.zeros(canvas.photo.shape, bool)
        name = output_path(output, row.record.stem)
        return checked_mask(stored.output(output), canvas, name, Cause.EDITED)

    values = row.measured()
    if "disc_x" in values:
        disc: Circle | None = Circle(values["disc_x"], values["disc_y"], values["disc_diameter"] / 2)
    else:
        disc = drawn_disc(canvas, drawn) if (drawn := read("disc")).any() else None
    fovea = (values["fovea_x"], values["fovea_y"]) if "fovea_x" in values else row.corrections.fovea_place
    classes = Classes(read("mask"), read("arteries"), read("veins"))
    return _figure(row.record.digest, canvas, classes, Landmarks(disc, fovea), [])


def _figure(content: str, canvas: Canvas, classes: Classes, landmarks: Landmarks, vessels: list[VesselView]) -> Figure:
    retina, labels = canvas.retina, label_picture(canvas, classes)
    disc = Circle(*map(float, landmarks.disc)) if landmarks.disc else None
    fovea = (float(landmarks.fovea[0]), float(landmarks.fovea[1])) if landmarks.fovea else None
    zones = {"B": ZONE_B, "C": ZONE_C}
    return Figure(content, retina.box, retina.diameter, retina.squeeze, labels, vessels, disc, fovea, zones)


def _vessels(photo: ShownPhoto) -> list[VesselView]:
    """The calibres are of the vessels as they are traced now. Each clickable one takes the stretches on it."""
    analysis, counted, views = photo.anatomy.analysis, dict[str, dict[str, Mask]](), []
    for kind, segments in analysis.segments.items():
        for side, prefix in (("zone B", ""), ("temporal", "temporal_")):
            plane, points = (
                np.zeros(analysis.field.shape, np.uint8),
                segments.lines.points[analysis.counted(kind, segments, prefix)],
            )
            plane[points.imag.astype(int), points.real.astype(int)] = 1
            counted.setdefault(kind, {})[side] = cv2.dilate(plane, np.ones((_ON_THE_LINE,) * 2, np.uint8)).view(bool)

    def flat(line: Points) -> list[float]:
        return analysis.field.to_photo(line).view(float).round(1).tolist()  # type: ignore[no-any-return]

    for kind, line, parent in photo.traced.clickable(photo.markings):
        own = {
            side: points
            for side, plane in counted.get(kind, {}).items()
            if (points := values_at(plane, line)).sum() > 2
        }
        is_counted = np.any([np.zeros(len(line), bool), *own.values()], axis=0)
        ends = np.flatnonzero(np.diff(is_counted, prepend=False, append=False))
        views.append(
            VesselView(
                kind, flat(line), parent, [flat(line[start:end]) for start, end in ends.reshape(-1, 2)], list(own)
            )
        )
    return views


def _plain(value: object) -> float | int | str | None:
    plain = value.item() if isinstance(value, np.generic) else value
    return plain if isinstance(plain, float | int | str) and plain != "" else None
