"""A photo's bytes in, and out the row that `segment` would write, with its files in place of their paths."""

import base64
from typing import Any

import msgspec

from defnet_deploy.analysis.scale import is_possible, why_unusable
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.pipeline import Pipeline
from defnet_deploy.results.naming import OUTPUTS
from defnet_deploy.results.records import Record, Run, Task
from defnet_deploy.results.table import TEXT_COLUMNS, columns_of, table_row
from defnet_deploy.screening.worker import compute_photo

_OF_FOLDERS = ("image", "duplicate_of")


def answer(content: bytes, run: Run, pixel_size_um: float | None, pipeline: Pipeline) -> bytes:
    """JSON. Raises `PhotoError`."""
    result, contents = compute_photo(content, Task("", "", pixel_size_um), run, pipeline)
    if pixel_size_um and not is_possible(pixel_size_um, result.retina):
        raise PhotoError(Cause.UNSUPPORTED, f"{why_unusable(pixel_size_um, result.retina)}; give micrometres per pixel")
    row = table_row(Record("", None, 0, result), run)
    fields = {column: _typed(column, row.get(column)) for column in columns_of(run) if column not in _OF_FOLDERS}
    files = {output: base64.b64encode(file).decode() for output, file in contents.items()}
    return msgspec.json.encode(fields | files | {"model": run.model})


def _typed(column: str, cell: object) -> object:
    if cell in (None, ""):
        return None
    return float(cell) if isinstance(cell, str) and column not in TEXT_COLUMNS else cell


def answer_schema(run: Run) -> dict[str, Any]:
    """Every field that an answer can have."""
    columns = columns_of(msgspec.structs.replace(run, save=frozenset(OUTPUTS), measure=True))
    fields = {
        column: {
            "type": [
                "string" if column in TEXT_COLUMNS else "integer" if column in ("width", "height") else "number",
                "null",
            ]
        }
        | ({"contentEncoding": "base64"} if column in OUTPUTS else {})
        for column in columns
        if column not in _OF_FOLDERS
    }
    return {"type": "object", "properties": fields | {"model": {"type": "string"}}, "required": ["status", "mask"]}
