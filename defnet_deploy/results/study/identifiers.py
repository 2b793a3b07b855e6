"""Who each photo shows, by a pattern for its path or by the user's table. It is never taken from a photo's tags."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from defnet_deploy.errors import DefnetError
from defnet_deploy.imaging.decoding.formats import has_photo_suffix
from defnet_deploy.imaging.decoding.photo import Eye
from defnet_deploy.results.overrides import EYES, is_blank
from defnet_deploy.results.study.visits import IN_A_NAME, NO_VISIT, Visit, read_visits
from defnet_deploy.sheets import Sheet
from defnet_deploy.text import name_finder, printable

_FIELDS = {"participant": r"[^/]+?", "eye": f"(?i:{'|'.join(sorted(EYES, key=len, reverse=True))})", "visit": IN_A_NAME}


class Identifier(NamedTuple):
    participant: str
    eye: Eye | None
    visit: Visit


class Identifiers(NamedTuple):
    by_image: dict[str, Identifier]
    unknown: list[str]
    """The names in the table that no photo has."""


def from_pattern(pattern: str, images: Collection[str]) -> Identifiers:
    """The pattern must match the end of a path, from a folder's name on."""
    compiled = _compiled(pattern)
    matches = ((image, compiled.search(_without_suffix(image))) for image in images)
    return Identifiers(_resolved({image: found.groupdict() for image, found in matches if found}), [])


def from_table(path: Path, images: Collection[str]) -> Identifiers:
    """A row without a participant, or without a visit where the table has those, names no one."""
    try:
        sheet = Sheet.read(path)
    except OSError as error:
        raise DefnetError(f"cannot read {path}: {error.strerror}") from None
    header = sheet.header
    if not {"image", "participant"} <= {*header} or any(header.count(name) > 1 for name in ("image", *_FIELDS)):
        raise DefnetError(
            f"{path} needs the columns image and participant, and any of eye and visit, once each in its first row;"
            f" it has {', '.join(filter(None, header))}"
        )
    for field in ("eye", "visit"):
        if field not in header and (near := next((name for name in header if field in name), None)):
            raise DefnetError(f"{path} has the column {near}; call it {field}, or if it is your own, less like that")
    find, cells_of, unknown = name_finder(images), dict[str, dict[str, str]](), []
    for number, row in sheet.records():
        cells = {name: row[name] for name in _FIELDS if name in row and not is_blank(row[name])}
        if "" in row:
            raise DefnetError(f"{path}, row {number}: {row['']!r} stands in no column; check its quotation marks")
        if cells.get("eye", "left").lower() not in EYES:
            raise DefnetError(f"{path}, row {number}: eye must be left or right, not {cells['eye']!r}")
        if re.fullmatch(r"\d[.,]\d+E\+\d+", cells.get("participant", "")):
            raise DefnetError(f"{path}, row {number}: a spreadsheet has rounded the participant; format it as text")
        if not (image := find(row.get("image", ""))):
            unknown.append(row.get("image", f"row {number}"))
        elif cells_of.setdefault(image, cells) != cells:
            raise DefnetError(f"{path}, row {number}: an earlier row says otherwise of {image}")
    needed = {"participant", "visit"}.intersection(header)
    try:
        return Identifiers(_resolved({image: it for image, it in cells_of.items() if needed <= it.keys()}), unknown)
    except DefnetError as error:
        raise DefnetError(f"{path}: {error}") from None


def _resolved(cells_of: Mapping[str, Mapping[str, str]]) -> dict[str, Identifier]:
    visits = read_visits(cells["visit"] for cells in cells_of.values() if "visit" in cells)
    return {
        image: Identifier(
            printable(cells["participant"]).removeprefix("'"),
            EYES.get(cells.get("eye", "").lower()),
            visits.get(cells.get("visit", ""), NO_VISIT),
        )
        for image, cells in cells_of.items()
    }


def _compiled(pattern: str) -> re.Pattern[str]:
    parts = re.split(r"(\{[^{}]*\}|\*)", _without_suffix(pattern.replace("\\", "/").removeprefix("./")))
    fields = [part[1:-1] for part in parts[1::2] if part != "*"]
    is_unclosed = any(brace in part for part in parts[::2] for brace in "{}")
    if is_unclosed or "participant" not in fields or len(fields) != len(_FIELDS.keys() & fields):
        raise DefnetError(
            f"--names needs {{participant}}, and may have {{eye}} and {{visit}}, once each, and *; not {pattern}"
        )
    if re.search(r"(\{participant\}|\{visit\}|\*){2}", pattern):
        raise DefnetError(f"--names needs a character between two of {{participant}}, {{visit}} and *; not {pattern}")
    parts[::2] = map(re.escape, parts[::2])
    parts[1::2] = ("[^/]*" if part == "*" else f"(?P<{part[1:-1]}>{_FIELDS[part[1:-1]]})" for part in parts[1::2])
    return re.compile(rf"(?:^|/){''.join(parts)}\Z")


def _without_suffix(path: str) -> str:
    return path.removesuffix(".gz").rpartition(".")[0] if has_photo_suffix(path) else path
