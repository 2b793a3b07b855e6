"""overrides.csv, the user's own table, as it stands. Only `withdraw` writes to it."""

import difflib
import math
import re
from pathlib import Path
from typing import NamedTuple

from defnet_deploy.errors import DefnetError
from defnet_deploy.imaging.decoding.photo import Eye
from defnet_deploy.results.corrections import Changes
from defnet_deploy.results.naming import name_digest
from defnet_deploy.results.records import FileState
from defnet_deploy.sheets import Sheet
from defnet_deploy.text import plain_path

COLUMNS = ("image", "excluded", "eye", "pixel_size_um", "fovea_x", "fovea_y", "reviewed")
YES, NO = "yes", "no"
EYES: dict[str, Eye] = {"left": "left", "l": "left", "os": "left", "right": "right", "r": "right", "od": "right"}
_MEANING_YES = re.compile(r"y|yes|x|1([.,]0+)?|true|wahr|vrai|verdadero|verdadeiro|vero|waar|sant|ja|oui|s[iíì]")
# Spreadsheets write FALSE in their user's language.
_MEANING_NO = re.compile(
    r"n|no|-?0*[.,]?0+|false|falsch|faux|falso|onwaar|falskt?|usann|epätosi|fałsz|nepravda|hamis|yanl[ıi]ş|ложь"  # noqa: RUF001
    r"|nein|non|nee|nej|nei|nie|não|нет|否|いいえ"
)
_BLANK = re.compile(r"\W+|_+|#\S+[!?]|#?n[/.]?a\.?|#nv|<na>|nan|null|none|nil")


class OverrideRow(NamedTuple):
    number: int
    name: str
    cells: Changes
    """The filled ones. `reviewed` is `YES` or `NO`."""

    @property
    def digest(self) -> str:
        """That of all that it says, by which a withdrawn row is known even if another photo has taken its name."""
        return name_digest(f"{row_key(self.name)}{sorted(self.cells.items())}")


class Overrides(NamedTuple):
    path: Path
    state: FileState | None
    rows: dict[str, OverrideRow]
    """By `row_key`."""
    own_columns: list[str]
    """Those that we do not read."""

    def error(self, number: int, cause: object) -> DefnetError:
        return DefnetError(f"{self.path}, row {number}: {cause}")


def row_key(name: str) -> str:
    """What the history calls the row with this `image` cell."""
    return name_digest(plain_path(name))


def read_overrides(path: Path) -> Overrides:
    """Names the first bad row."""
    state = FileState.of(path)
    sheet = Sheet.read(path) if state else Sheet(path, [])
    header = list(filter(None, sheet.header))
    own = [name for name in header if name not in COLUMNS]
    if header and ("image" not in header or any(header.count(name) > 1 for name in COLUMNS)):
        raise DefnetError(
            f"{path} needs the column image and any of {', '.join(COLUMNS[1:])}, once each; it has {', '.join(header)}"
        )
    for name in own:
        if meant := difflib.get_close_matches(name, set(COLUMNS).difference(header), cutoff=0.75):
            raise DefnetError(f"{path} has the column {name}; call it {meant[0]}, or if it is your own, less like that")
    overrides = Overrides(path, state, {}, own)
    for number, cells in sheet.records():
        try:
            row = OverrideRow(number, cells.get("image", ""), _parse(cells, sheet))
        except ValueError as error:
            raise overrides.error(number, error) from None
        if (row.name or row.cells) and (first := overrides.rows.setdefault(row_key(row.name), row)) is not row:
            raise overrides.error(number, f"{row.name} is in row {first.number} too")
    return overrides


def is_reason(text: str) -> bool:
    """Whether it may stand under `excluded`, where a "no" would be taken for its opposite."""
    return not (_MEANING_NO.fullmatch(text.lower()) or is_blank(text))


def is_blank(cell: str) -> bool:
    """Whether it is how some program or person writes that there is no value."""
    return bool(_BLANK.fullmatch(cell.lower()))


def _parse(cells: dict[str, str], sheet: Sheet) -> Changes:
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
    if eye and eye.lower() not in EYES:
        raise ValueError(f"eye must be left or right, not {eye!r}")
    mark = YES if _MEANING_YES.fullmatch(reviewed.lower()) else NO if _MEANING_NO.fullmatch(reviewed.lower()) else None
    if reviewed and not mark:
        raise ValueError(f"reviewed must be yes, no or empty, not {reviewed!r}")
    x, y = positive("fovea_x"), positive("fovea_y")
    if bool(x) != bool(y):
        raise ValueError("give both fovea_x and fovea_y, or neither")
    parsed: Changes = {
        "excluded": excluded.removeprefix("'"),
        "eye": EYES.get(eye.lower()),
        "pixel_size_um": positive("pixel_size_um"),
        "fovea": (x, y) if x and y else None,
        "reviewed": mark,
    }
    return {part: value for part, value in parsed.items() if value}
