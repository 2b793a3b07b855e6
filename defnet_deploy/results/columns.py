"""Every column, defined once. The table, the service's answers, the report and columns.csv all come from here."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from defnet_deploy.analysis.classes import CLASSES
from defnet_deploy.analysis.findings import features_of
from defnet_deploy.analysis.regions import REGIONS
from defnet_deploy.analysis.scale import in_micrometres
from defnet_deploy.results.naming import OUTPUTS, Output
from defnet_deploy.results.records import Result
from defnet_deploy.results.rows import Row
from defnet_deploy.results.runs import Run
from defnet_deploy.text import spreadsheet_text


class Column(NamedTuple):
    name: str
    type: type
    unit: str
    definition: str
    get: Callable[[Row, Result], Any] | None = None
    """A column of `Row.measured` has no getter."""
    is_in: Callable[[Run], object] = lambda run: True
    digits: str = ".5g"
    get_always: Callable[[Row], Any] | None = None
    """In place of `get`, for a column that a failed row has too."""

    @property
    def is_measured(self) -> bool:
        return not (self.get or self.get_always)


def _about_photo(name: str, definition: str, get: Callable[[Row], Any]) -> Column:
    return Column(name, str, "", definition, get_always=get)


def _output(output: Output) -> Column:
    definition = f"The path of its file in {OUTPUTS[output][0]}/, from the results folder"
    return Column(output, str, "", definition, lambda row, _: row.path(output), lambda run: output in run.save)


def _measured(name: str, unit: str, definition: str, kind: type = float, digits: str = ".5g") -> Column:
    return Column(name, kind, unit, definition, None, lambda run: run.measure, digits)


def _twin(column: Column) -> Iterator[Column]:
    if name := in_micrometres(column.name):
        yield column._replace(name=name, unit="um", definition=f"{column.name} times pixel_size_um")


def _shapes(prefix: str, region: str = "") -> Iterator[Column]:
    place = f", {REGIONS[region][0]}" if region else ""
    for name, feature in features_of(prefix, region):
        definition = f"Of {'the ' + CLASSES[prefix] if prefix else 'all vessels'}{place}. {feature.definition}"
        column = _measured(name, feature.unit, definition, int if feature.unit == "count" else float)
        column = column._replace(is_in=lambda run: run.regions) if region else column
        yield from (column, *_twin(column))


def _calibres(prefix: str, vessels: str) -> list[Column]:
    crae, crve = (
        _measured(f"{prefix}{name}_px", "px", f"The central retinal {kind} equivalent: Knudtson's formula on {vessels}")
        for name, kind in (("crae", "artery"), ("crve", "vein"))
    )
    ratio = _measured(f"{prefix}avr", "ratio", f"{crae.name} over {crve.name}")
    return [crae, crve, ratio, *_twin(crae), *_twin(crve)]


_CLASS_SHAPES = [column for prefix in CLASSES for column in _shapes(prefix)]
_FIRST_SHAPES = [each for each in _CLASS_SHAPES if each.name.endswith(("density", "dimension", "tortuosity"))]
_FROM_THE_CORNER = "from the photo's top left corner"

_OF_A_STUDY = [
    column._replace(is_in=lambda run: False)
    for column in (
        _about_photo(
            "participant", "Who the photo shows. Read it as text", lambda row: spreadsheet_text(row.filing.participant)
        ),
        _about_photo("visit", "Its number, or its date as year-month-day", lambda row: row.filing.visit.label),
        _about_photo(
            "filing_note", "Why it seems to be filed under the wrong person or eye", lambda row: row.filing.note
        ),
    )
]
STUDY_COLUMNS = tuple(column.name for column in _OF_A_STUDY)
"""The table has them once `defnet study` has run."""

# A new column goes at the end, so that the others keep their places.
_ALL = (
    _about_photo("image", "The photo's path from the input folder", lambda row: spreadsheet_text(row.record.image)),
    _about_photo("status", "ok or failed", lambda row: "failed" if row.failure else "ok"),
    _about_photo("error", "Why it failed", lambda row: row.failure and spreadsheet_text(str(row.failure))),
    _output("mask"),
    Column("width", int, "px", "The photo's width", lambda _, result: result.width),
    Column("height", int, "px", "The photo's height", lambda _, result: result.height),
    Column(
        "fov_x", float, "px", f"The retina's centre, {_FROM_THE_CORNER}", lambda _, it: it.retina.circle.x, digits=".1f"
    ),
    Column(
        "fov_y", float, "px", f"The retina's centre, {_FROM_THE_CORNER}", lambda _, it: it.retina.circle.y, digits=".1f"
    ),
    Column("fov_diameter", float, "px", "The retina's diameter", lambda _, it: it.retina.diameter, digits=".1f"),
    Column(
        "quality",
        str,
        "",
        "good or poor: whether the measurements of the whole retina can be trusted",
        lambda row, _: row.quality and row.quality.grade,
    ),
    Column(
        "quality_score",
        float,
        "",
        "From 0 to 1, and under 0.5 if poor. It falls as the estimated error rises",
        lambda row, _: row.quality and row.quality.score,
        digits=".3f",
    ),
    Column("quality_reason", str, "", "Why quality is poor", lambda row, _: row.quality_reason),
    *_shapes(""),
    *(_output(output) for output in OUTPUTS if output not in ("mask", "segments")),
    Column("backend", str, "", "The backend and precision that made the mask", lambda _, result: result.backend),
    Column("fov_outline", str, "", "circle, oval or borderless", lambda _, result: result.retina.outline),
    Column("mask_source", str, "", "model, given by --vessels, or edited", lambda row, _: row.mask_source),
    _about_photo(
        "duplicate_of",
        "The first row that shows the same photo, whatever its file's tags",
        lambda row: row.duplicate_of and spreadsheet_text(row.duplicate_of),
    ),
    Column("defnet_version", str, "", "The release that last worked on this row", lambda _, result: result.version),
    Column(
        "gradable_share",
        float,
        "share",
        "The part of the retina in which vessels can be seen",
        lambda row, _: row.quality and row.quality.gradable_share,
        digits=".3f",
    ),
    _measured("pixel_size_um", "um", "The size of a pixel on the retina", digits=".6g"),
    _measured("disc_x", "px", f"The optic disc's centre, {_FROM_THE_CORNER}"),
    _measured("disc_y", "px", f"The optic disc's centre, {_FROM_THE_CORNER}"),
    _measured("disc_diameter", "px", "The diameter of the circle that best fits the disc's outline"),
    _measured("fovea_x", "px", f"The fovea, {_FROM_THE_CORNER}"),
    _measured("fovea_y", "px", f"The fovea, {_FROM_THE_CORNER}"),
    _measured("eye", "", "left or right: as you gave it, a DICOM file's laterality, or else the picture", str),
    *_calibres("", "the six widest in zone B"),
    *_FIRST_SHAPES,
    Column("measure_note", str, "", "Why a value is empty, or in doubt", None, lambda run: run.has_anatomy),
    Column(
        "dicom_note",
        str,
        "",
        "Why there is no DICOM result",
        lambda row, _: row.why_omitted("dicom"),
        lambda run: "dicom" in run.save,
    ),
    _about_photo(
        "excluded",
        "Your reason, from the review or overrides.csv. The row keeps its values, and leaves the report's figures",
        lambda row: row.corrections.excluded and spreadsheet_text(row.corrections.excluded),
    ),
    _about_photo("reviewed", "yes, if someone has reviewed this result", lambda row: "yes" if row.is_reviewed else ""),
    _output("segments"),
    Column(
        "anatomy_source",
        str,
        "",
        "model, or edited if the arteries, veins, disc, fovea or eye were corrected",
        lambda row, _: row.anatomy_source,
        lambda run: run.has_anatomy,
    ),
    _measured("calibre_quality", "", "good or poor: whether the calibres of all three kinds can be trusted", str),
    _measured("calibre_reason", "", "Why calibre_quality is poor", str),
    _measured(
        "artery_count", "count", "The arteries behind crae_px: six, or four or five, which it is corrected for", int
    ),
    _measured("vein_count", "count", "The veins behind crve_px: six, or four or five, which it is corrected for", int),
    *_calibres("temporal_", "the widest above and the widest below the line to the fovea, in zone B"),
    _measured("disc_fovea_px", "px", "The distance from the disc's centre to the fovea: the ruler"),
    _measured("pixel_size_source", "", "given, dicom, or the estimate: disc-fovea or disc", str),
    *(column for column in _CLASS_SHAPES if column not in _FIRST_SHAPES),
    *(column for region in REGIONS for prefix in ("", *CLASSES) for column in _shapes(prefix, region)),
    *_calibres("zone_c_", "the six widest in zone C, from 0.5 to 2 disc diameters beyond the disc's margin"),
    Column(
        "measure_codes", str, "", "The kinds of note in measure_note, for programs", None, lambda run: run.has_anatomy
    ),
    _about_photo(
        "reviewed_earlier",
        "yes, if it was reviewed only with other models or settings, or before its filing_note",
        lambda row: "yes" if row.review_has_lapsed else "",
    ),
    Column(
        "grade_source", str, "", "model, or edited if a grader overruled either grade", lambda row, _: row.grade_source
    ),
    *_OF_A_STUDY,
)
COLUMNS = {column.name: column for column in _ALL}


@cache
def calibre_kind(column: str) -> str | None:
    """The prefix of that kind's columns, or None for a column that `calibre_quality` does not judge."""
    found = re.fullmatch(r"(|temporal_|zone_c_)(?:cr[av]e_\w+|avr|artery_count|vein_count)", column)
    return found[1] if found else None


def columns_for(run: Run) -> tuple[str, ...]:
    return tuple(column.name for column in _ALL if column.is_in(run))


def values_of(rows: Iterable[Row], columns: list[Column]) -> Iterator[list[Any]]:
    """Each row's cells. One without a value is None or empty."""
    names = [column.name for column in columns]
    of_the_photo = [(index, get) for index, column in enumerate(columns) if (get := column.get_always)]
    of_the_result = [(index, column.get) for index, column in enumerate(columns) if column.get]
    for row in rows:
        cells = list(map(row.measured().get, names)) if row.run.has_anatomy else [None] * len(names)
        for index, get in of_the_photo:
            cells[index] = get(row)
        if result := row.result:
            for index, get_from in of_the_result:
                cells[index] = get_from(row, result)
        yield cells
