"""results.csv."""

import csv
from pathlib import Path

from defnet_deploy.analysis.scale import why_unusable
from defnet_deploy.results.columns import CLASS_COLUMNS, LANDMARK_COLUMNS, VESSEL_COLUMNS, measure_note, measured
from defnet_deploy.results.naming import OUTPUTS, output_path
from defnet_deploy.results.records import FORMAT, Record, Run
from defnet_deploy.text import spreadsheet_text

_COLUMNS = (
    *("image", "status", "error", "mask", "width", "height", "fov_x", "fov_y", "fov_diameter"),
    *("quality", "quality_score", "quality_reason"),
)
# These come last, so that earlier columns keep their places.
_SINCE_FORMAT_3 = ("fov_outline", "mask_source", "duplicate_of", "defnet_version", "gradable_share")
_MEASURED_SINCE_FORMAT_3 = ("pixel_size_um", *LANDMARK_COLUMNS, *CLASS_COLUMNS)


TEXT_COLUMNS = frozenset(
    (
        "image",
        "status",
        "error",
        "quality",
        "quality_reason",
        "backend",
        "fov_outline",
        "mask_source",
        "duplicate_of",
        "defnet_version",
        "eye",
        "measure_note",
        "dicom_note",
        *OUTPUTS,
    )
)


def columns_of(run: Run) -> list[str]:
    extra_outputs = [output for output in OUTPUTS if output in run.save and output != "mask"]
    columns = [*_COLUMNS, *(VESSEL_COLUMNS if run.measure else ()), *extra_outputs, "backend"]
    if run.format == FORMAT:
        columns += [*_SINCE_FORMAT_3, *(_MEASURED_SINCE_FORMAT_3 if run.measure else ())]
        columns += ["measure_note"] * run.has_anatomy + ["dicom_note"] * ("dicom" in run.save)
    return columns


def write_table(path: Path, run: Run, records: list[Record]) -> None:
    columns = columns_of(run)
    first_with: dict[str, object] = {}
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for record in records:
            row = table_row(record, run)
            is_comparable = record.digest and record.file_state and record.file_state.size
            if is_comparable and (first := first_with.setdefault(record.digest, row["image"])) != row["image"]:
                row["duplicate_of"] = first
            writer.writerow(map(row.get, columns))


def read_statuses(path: Path) -> dict[str, str]:
    """By the `image` cell; empty if there is no such table."""
    try:
        with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
            return {row["image"]: row["status"] for row in csv.DictReader(file) if row["status"] in ("ok", "failed")}
    except (FileNotFoundError, KeyError, csv.Error):
        return {}


def table_row(record: Record, run: Run) -> dict[str, object]:
    row: dict[str, object] = {"image": spreadsheet_text(record.image)}
    if problem := record.problem:
        row |= {"status": "failed", "error": spreadsheet_text(f"{problem.cause}: {problem.detail}")}
    elif result := record.result:
        (x, y, radius), quality = result.retina.circle, result.quality
        row |= {
            "status": "ok",
            "width": result.width,
            "height": result.height,
            "fov_x": f"{x:.1f}",
            "fov_y": f"{y:.1f}",
            "fov_diameter": f"{2 * radius:.1f}",
            "fov_outline": result.retina.outline,
            "quality": quality.grade,
            "quality_score": f"{quality.score:.3f}",
            "quality_reason": quality.reason,
            "backend": result.backend,
            "mask_source": "edited" if result.edit else "model",
            "defnet_version": result.version,
            "gradable_share": None if quality.gradable_share is None else f"{quality.gradable_share:.3f}",
            "dicom_note": result.omitted.get("dicom"),
            "measure_note": measure_note(result, run),
        }
        for output in result.outputs:
            row[output] = output_path(output, result.stem)
        if run.measure:
            row |= {name: f"{value:.5g}" for name, value in measured(result, run).items()}
            row["eye"] = result.landmarks and result.landmarks.eye
            if result.pixel_size_um and not why_unusable(result.pixel_size_um, result.retina):
                row["pixel_size_um"] = f"{result.pixel_size_um:.6g}"
    return row
