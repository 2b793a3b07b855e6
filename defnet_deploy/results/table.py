"""Writes results.csv and the other tables, and columns.csv, which explains them."""

import csv
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from defnet_deploy.results.columns import COLUMNS, Column, values_of
from defnet_deploy.results.rows import Row
from defnet_deploy.sheets import write_rows

_TYPES = {str: "text", int: "integer", float: "number"}


Watch: TypeAlias = Callable[[Iterable[Any]], Iterable[Any]]
"""Passes on the items of a long piece of work. It may raise to give that up, and the tables then stay as they were."""


class Table(NamedTuple):
    columns: list[Column]
    cells: Iterable[list[Any]]


def table_of(names: Iterable[str], rows: Iterable[Row]) -> Table:
    columns = [COLUMNS[name] for name in names]
    return Table(columns, values_of(rows, columns))


def definitions_of(tables: Mapping[str, Table]) -> Table:
    """columns.csv, for these tables by their files' names."""
    columns = [Column(name, str, "", "") for name in ("column", "type", "unit", "definition", "table")]
    return Table(
        columns,
        (
            [each.name, _TYPES[each.type], each.unit, each.definition, name]
            for name in tables
            for each in tables[name].columns
        ),
    )


def write_table(path: Path, table: Table) -> None:
    numbers = [(index, column.digits) for index, column in enumerate(table.columns) if column.type is float]

    def formatted(cells: list[Any]) -> list[Any]:
        for index, digits in numbers:
            if (number := cells[index]) is not None:
                cells[index] = format(number, digits)
        return cells

    with path.open("w", newline="", encoding="utf-8") as file:
        write_rows(file, chain([[column.name for column in table.columns]], map(formatted, table.cells)))


def read_statuses(path: Path) -> dict[str, str]:
    """By the `image` cell; empty if there is no such table."""
    try:
        with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
            return {row["image"]: row["status"] for row in csv.DictReader(file) if row["status"] in ("ok", "failed")}
    except (FileNotFoundError, KeyError, csv.Error):
        return {}
