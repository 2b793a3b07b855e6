"""CSV files as spreadsheets save them: with commas, semicolons or tabs, and with a decimal point or comma."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from defnet_deploy.errors import DefnetError

_LARGEST = 500 * 10**6  # bytes: our widest table has that with 250,000 rows
_FORMULA_AFTER_DELIMITER = re.compile(r"[;,]\s*[=+@-]")


def write_rows(file: TextIO, rows: Iterable[Sequence[object]], delimiter: str = ",") -> None:
    """A spreadsheet that expects the other delimiter would cut `a;=1+1` into a formula, so such a row is quoted."""
    plain, quoted = (csv.writer(file, delimiter=delimiter, quoting=each) for each in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL))
    for row in rows:
        texts = "\0".join([cell for cell in row if isinstance(cell, str)])
        (quoted if _FORMULA_AFTER_DELIMITER.search(texts) else plain).writerow(row)


@dataclass(frozen=True)
class Sheet:
    path: Path
    rows: list[list[str]]
    """All of them, the header and blank ones included, so that the file can be written back."""
    delimiter: str = ","

    @classmethod
    def read(cls, path: Path) -> "Sheet":
        if path.stat().st_size > _LARGEST:
            raise DefnetError(f"{path} is too large for a table; the limit is {_LARGEST // 10**6} MB")
        try:
            text = path.read_bytes().decode("utf-8-sig")
            if "\0" in text:
                raise UnicodeError
            delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
            return cls(
                path, list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)), delimiter
            )
        except UnicodeError:
            raise DefnetError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
        except csv.Error as error:
            raise DefnetError(f"{path} is not valid CSV: {error}; check its quotation marks") from None

    @property
    def header(self) -> list[str]:
        return [cell.strip().lower() for cell in next((row for _, row in self._filled()), [])]

    def records(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each filled row below the header, by its number in a spreadsheet. Cells beyond the header are named ""."""
        header = self.header
        for number, row in list(self._filled())[1:]:
            names = header + [""] * (len(row) - len(header))
            yield number, {name: cell.strip() for name, cell in zip(names, row, strict=False) if cell.strip()}

    def number(self, cell: str) -> float:
        """NaN unless it is one. Between commas, a comma in a number could as well mark thousands."""
        try:
            number = float(cell if self.delimiter == "," else cell.replace(",", "."))
        except ValueError:
            return math.nan
        return number if math.isfinite(number) else math.nan

    def encode(self) -> bytes:
        """With a byte order mark unless it is ASCII, since Excel needs one to see UTF-8."""
        write_rows(text := io.StringIO(), self.rows, self.delimiter)
        return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")

    def _filled(self) -> Iterator[tuple[int, list[str]]]:
        rows = enumerate(self.rows, 1)
        return ((number, row) for number, row in rows if "".join(row).strip() and not row[0].startswith("sep="))
