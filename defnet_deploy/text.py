"""Keeps users' text as text, in a spreadsheet, a page or a terminal."""

import re
import unicodedata
from collections.abc import Callable, Collection
from functools import cache

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SPELLED_OUT = re.compile(r"\\x[0-9a-f]{2}|\\u[0-9a-f]{4}")


def printable(text: str) -> str:
    r"""Spell out control characters, and a file name's bytes that are not UTF-8, as \xNN or \uNNNN."""
    return _UNPRINTABLE.sub(_spelled_out, text)


def _spelled_out(match: re.Match[str]) -> str:
    code = ord(match[0])
    if code < 0x80 or 0xDC80 <= code <= 0xDCFF:
        return f"\\x{code & 0xFF:02x}"
    return f"\\u{code:04x}"


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula, and before an apostrophe."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@", "'")) else text


def plain_path(text: str) -> str:
    """The one spelling of a path, whether it comes from a disk, from our table, or from a spreadsheet."""
    return unicodedata.normalize("NFC", printable(text)).replace("\\", "/").strip().lstrip("'").removeprefix("./")


def name_finder(names: Collection[str]) -> Callable[[str], str | None]:
    """Gives the path that a user means: as a table shows it, or as a spreadsheet, Windows or macOS has changed it."""

    @cache
    def spellings() -> dict[str, str]:
        return {plain_path(name): name for name in names}

    def find(text: str) -> str | None:
        exact = (each for each in (text, text.removeprefix("'")) if each in names)
        return next(exact, None) or spellings().get(plain_path(text))

    return find


def spellings_of(cell: str) -> set[str]:
    """Gives the paths that a table's cell may stand for."""
    spelt = cell.removeprefix("'")
    restored = _SPELLED_OUT.sub(_restored, spelt)
    windows = spelt.strip().replace("\\", "/").removeprefix("./")
    return {cell, spelt, restored, *(unicodedata.normalize(form, windows) for form in ("NFC", "NFD"))}


def _restored(match: re.Match[str]) -> str:
    code = int(match[0][2:], 16)
    return chr(0xDC00 + code if match[0][1] == "x" and code >= 0x80 else code)
