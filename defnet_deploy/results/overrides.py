"""overrides.csv, the user's own table. We change it only to follow a rename, a withdrawal or a review."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from defnet_deploy.errors import DefnetError
from defnet_deploy.imaging.decoding.photo import Eye
from defnet_deploy.results.stages import Fovea
from defnet_deploy.sheets import Sheet
from defnet_deploy.text import name_finder, spreadsheet_text

COLUMNS = ("image", "excluded", "eye", "pixel_size_um", "fovea_x", "fovea_y", "reviewed")
_EYES: dict[str, Eye] = {"left": "left", "l": "left", "os": "left", "right": "right", "r": "right", "od": "right"}
_YES, _NO = ("yes", "y", "true", "1", "x"), ("no", "n", "false", "0")
_BLANKS = ("-", "na", "n/a", "#n/a", "nan", "null", "none")


class Override(NamedTuple):
    excluded: str = ""
    eye: Eye | None = None
    pixel_size_um: float | None = None
    fovea: Fovea = None
    reviewed: bool = False


NO_OVERRIDE = Override()


@dataclass(frozen=True)
class Overrides:
    sheet: Sheet
    by_image: dict[str, Override] = field(default_factory=dict)
    row_numbers: dict[str, int] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, images: Collection[str], exists: Callable[[str], bool] = lambda _: False) -> "Overrides":
        """Names the first bad row. A row must name one of `images`, or a photo that `exists` and is not found yet."""
        overrides, find = cls(Sheet.read(path) if path.exists() else Sheet(path, [])), name_finder(images)
        header = list(filter(None, overrides.sheet.header))
        if header and ("image" not in header or len(set(header) & {*COLUMNS}) < len(header)):
            raise DefnetError(
                f"{path} needs the column image and any of {', '.join(COLUMNS[1:])}, once each;"
                f" it has {', '.join(header)}"
            )
        for number, cells in overrides.sheet.records():
            try:
                override, name = _parse(cells, overrides.sheet), cells.get("image", "")
                if not (image := find(name) or (name and exists(name) and name)):
                    raise ValueError(f"no photo is called {name!r}; name it as the image column of results.csv does")
                if (first := overrides.row_numbers.setdefault(image, number)) != number:
                    raise ValueError(f"{name} is in row {first} too")
            except ValueError as error:
                raise DefnetError(f"{path}, row {number}: {error}") from None
            overrides.by_image[image] = override
        return overrides

    def __getitem__(self, image: str) -> Override:
        return self.by_image.get(image, NO_OVERRIDE)

    def renamed(self, names: Mapping[str, str | None]) -> "Overrides":
        """With those rows under their new names, or blank where that is None."""
        rows, moved = list(self.sheet.rows), {image: names.get(image, image) for image in self.by_image}
        for image in names.keys() & self.row_numbers.keys():
            index, new = self.row_numbers[image] - 1, names[image]
            rows[index] = _with_cells(rows[index], self.sheet.header, {"image": spreadsheet_text(new)}) if new else []
        return Overrides(
            replace(self.sheet, rows=rows),
            {new: self.by_image[old] for old, new in moved.items() if new},
            {new: self.row_numbers[old] for old, new in moved.items() if new},
        )

    def with_override(self, image: str, override: Override) -> "Overrides":
        """With that row changed, added or emptied away, and any column that it needs. All other cells stay."""
        cells = {name: cell for name, cell in _cells(override).items() if cell != _cells(self[image])[name]}
        if not cells:
            return self
        sheet = self.sheet if self.sheet.header else replace(self.sheet, rows=[["image"]])
        sheet = sheet.with_columns([name for name in cells if name not in sheet.header])
        rows = [*sheet.rows]
        if not (number := self.row_numbers.get(image)):
            rows.append([])
            number, cells = len(rows), cells | {"image": spreadsheet_text(image)}
        rows[number - 1] = row = _with_cells(rows[number - 1], sheet.header, cells)
        changed = self.by_image | {image: override}, self.row_numbers | {image: number}
        overrides = Overrides(replace(sheet, rows=rows), *changed)
        holds_only_its_name = sum(bool(cell.strip()) for cell in row) == 1
        return overrides._without(image) if holds_only_its_name else overrides

    def _without(self, image: str) -> "Overrides":
        gone, rows = self.row_numbers[image], self.sheet.rows
        return Overrides(
            replace(self.sheet, rows=rows[: gone - 1] + rows[gone:]),
            {name: override for name, override in self.by_image.items() if name != image},
            {name: number - (number > gone) for name, number in self.row_numbers.items() if name != image},
        )


def is_reason(text: str) -> bool:
    """Whether it may stand under `excluded`, where a "no" would be taken for its opposite."""
    return text.lower() not in _NO + _BLANKS


def _with_cells(row: list[str], header: list[str], cells: Mapping[str, str]) -> list[str]:
    filled = row + [""] * (len(header) - len(row))
    return [cells.get(name, cell) for name, cell in zip(header, filled, strict=False)]


def _cells(override: Override) -> dict[str, str]:
    numbers = override.pixel_size_um, *(override.fovea or (None, None))
    texts = spreadsheet_text(override.excluded), override.eye or ""
    cells = *texts, *("" if number is None else f"{number:.10g}" for number in numbers), "yes" * override.reviewed
    return dict(zip(COLUMNS[1:], cells, strict=True))


def _parse(cells: dict[str, str], sheet: Sheet) -> Override:
    """Raises `ValueError`, whose text says what is wrong."""

    def positive(name: str) -> float | None:
        if name in cells and not 0 < sheet.number(cells[name]) < math.inf:
            raise ValueError(f"{name} must be a number above 0, not {cells[name]!r}")
        return sheet.number(cells[name]) if name in cells else None

    excluded, eye, reviewed = (cells.get(name, "") for name in ("excluded", "eye", "reviewed"))
    if "" in cells:
        raise ValueError(f"{cells['']!r} stands in no column; put quotation marks around a cell that holds a comma")
    if not is_reason(excluded):
        raise ValueError(f"excluded holds a reason, not {excluded!r}; leave it empty to keep the photo")
    if eye and eye.lower() not in _EYES:
        raise ValueError(f"eye must be left or right, not {eye!r}")
    if reviewed and reviewed.lower() not in _YES + _NO:
        raise ValueError(f"reviewed must be yes or empty, not {reviewed!r}")
    x, y = positive("fovea_x"), positive("fovea_y")
    if bool(x) != bool(y):
        raise ValueError("give both fovea_x and fovea_y, or neither")
    fovea = (x, y) if x and y else None
    reason = excluded.removeprefix("'")
    return Override(reason, _EYES.get(eye.lower()), positive("pixel_size_um"), fovea, reviewed.lower() in _YES)
