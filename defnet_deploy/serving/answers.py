"""A photo's bytes in, and out the row that `segment` would write, with its files in place of their paths."""

import base64
from typing import Any, NamedTuple

import msgspec

from defnet_deploy.analysis.scale import PixelSize, find_scale, is_possible
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.pipeline import Pipeline
from defnet_deploy.results.columns import COLUMNS, STUDY_COLUMNS, Column, columns_for, values_of
from defnet_deploy.results.corrections import NO_CORRECTIONS
from defnet_deploy.results.naming import OUTPUTS
from defnet_deploy.results.photo_work import PhotoWork
from defnet_deploy.results.records import Record
from defnet_deploy.results.rows import Row
from defnet_deploy.results.runs import Run
from defnet_deploy.results.stages import Stages

GRADES = {"quality": "quality_reason", "calibre_quality": "calibre_reason"}
"""Each grade's column, and that of its reason."""
_OF_FOLDERS = ("image", "duplicate_of", "excluded", "reviewed", "reviewed_earlier", "grade_source", *STUDY_COLUMNS)
_JSON_TYPES = {str: "string", int: "integer", float: "number"}


class Answer(NamedTuple):
    json: bytes
    grades: dict[str, tuple[str, str]]
    """The grade and its reason, for each of `GRADES` that was asked for."""


def answer(content: bytes, run: Run, pixel_size: PixelSize | None, pipeline: Pipeline) -> Answer:
    """Raises `PhotoError`."""
    stages, record = Stages(run), Record("", None, 0, pixel_size=pixel_size)
    result, contents = PhotoWork(content, run, pipeline).make(stages.of(record, NO_CORRECTIONS), record)
    if isinstance(pixel_size, float) and not is_possible(pixel_size, result.retina):
        reason = find_scale(pixel_size, None, result.retina, {}).note
        raise PhotoError(Cause.UNSUPPORTED, f"{reason}; give micrometres per pixel")
    row = Row(record.revised(result=result), NO_CORRECTIONS, stages, files=False)
    columns = [COLUMNS[name] for name in columns_for(run) if name not in _OF_FOLDERS]
    fields = {
        column.name: _rounded(column, value) for column, value in zip(columns, *values_of([row], columns), strict=True)
    }
    files = {output: base64.b64encode(file).decode() for output, file in contents.items()}
    grades = {name: (str(fields[name]), str(fields[why] or "")) for name, why in GRADES.items() if fields.get(name)}
    return Answer(msgspec.json.encode(fields | files | {"model": run.model}), grades)


def _rounded(column: Column, value: Any) -> object:
    """Rounds a number as the table does."""
    if value in (None, ""):
        return None
    return float(format(value, column.digits)) if column.type is float else value


def answer_schema() -> dict[str, Any]:
    """Describes every field that an answer can have."""
    fields = {
        name: {"type": [_JSON_TYPES[column.type], "null"]}
        | ({"contentEncoding": "base64"} if name in OUTPUTS else {"description": column.definition})
        for name, column in COLUMNS.items()
        if name not in _OF_FOLDERS
    }
    return {"type": "object", "properties": fields | {"model": {"type": "string"}}, "required": ["status", "mask"]}
