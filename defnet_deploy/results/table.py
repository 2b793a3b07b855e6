"""results.csv."""

import csv
from collections.abc import Iterable
from pathlib import Path

import msgspec

from defnet_deploy.analysis.measurements import Measurements
from defnet_deploy.files import replacing
from defnet_deploy.results.naming import OUTPUTS, output_path
from defnet_deploy.results.records import Record, Result, Run
from defnet_deploy.text import spreadsheet_text

_COLUMNS = (
    *("image", "status", "error", "mask", "width", "height", "fov_x", "fov_y", "fov_diameter"),
    *("quality", "quality_score", "quality_reason"),
)
_MEASURED = (*Measurements.__struct_fields__, "width_um")


def write_table(path: Path, run: Run, records: Iterable[Record]) -> None:
    extra_outputs = [output for output in OUTPUTS if output in run.save and output != "mask"]
    columns = [*_COLUMNS, *(_MEASURED if run.measure else ()), *extra_outputs, "backend"]
    with replacing(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(_row(record, run) for record in records)


def _row(record: Record, run: Run) -> dict[str, object]:
    row: dict[str, object] = {"image": spreadsheet_text(record.image)}
    if failure := record.failure:
        row |= {"status": "failed", "error": spreadsheet_text(f"{failure.cause}: {failure.detail}")}
    if result := record.result:
        row |= {"status": "ok", "width": result.width, "height": result.height, "backend": result.backend}
        row |= {output: output_path(output, result.stem) for output in result.sizes}
        x, y, radius = result.retina.circle
        row |= {"fov_x": f"{x:.1f}", "fov_y": f"{y:.1f}", "fov_diameter": f"{2 * radius:.1f}"}
        quality = result.quality
        row |= {"quality": quality.grade, "quality_score": f"{quality.score:.3f}", "quality_reason": quality.reason}
        row |= {name: f"{value:.5g}" for name, value in measured(result, run).items()}
    return row


def measured(result: Result, run: Run) -> dict[str, float]:
    """The measurements that this photo has, by column."""
    if not result.measurements:
        return {}
    values = msgspec.structs.asdict(result.measurements)
    if (pixel_size := run.pixel_size_um or result.pixel_size_um) and values["width_px"]:
        values["width_um"] = values["width_px"] * pixel_size
    return {name: value for name, value in values.items() if value is not None}
