"""results.csv, and columns.csv, which explains it."""

import csv
from collections.abc import Iterable
from pathlib import Path

from defnet_deploy.results.columns import COLUMNS, values_of
from defnet_deploy.results.rows import Row

_TYPES = {str: "text", int: "integer", float: "number"}


def write_table(path: Path, names: Iterable[str], rows: Iterable[Row]) -> None:
    columns = [COLUMNS[name] for name in names]
    numbers = [(index, column.digits) for index, column in enumerate(columns) if column.type is float]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(column.name for column in columns)
        for cells in values_of(rows, columns):
            for index, digits in numbers:
                if (number := cells[index]) is not None:
                    cells[index] = format(number, digits)
            writer.writerow(cells)


def write_definitions(path: Path, names: Iterable[str]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(("column", "type", "unit", "definition"))
        writer.writerows(
            (each.name, _TYPES[each.type], each.unit, each.definition) for each in map(COLUMNS.__getitem__, names)
        )


def read_statuses(path: Path) -> dict[str, str]:
    """By the `image` cell; empty if there is no such table."""
    try:
        with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
            return {row["image"]: row["status"] for row in csv.DictReader(file) if row["status"] in ("ok", "failed")}
    except (FileNotFoundError, KeyError, csv.Error):
        return {}
