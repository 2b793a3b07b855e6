"""Names for outputs, such that no two photos share one on any file system."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Literal, TypeAlias
from urllib.parse import quote, unquote_to_bytes

from defnet_deploy.errors import DefnetError
from defnet_deploy.files import sha256
from defnet_deploy.text import printable

Output: TypeAlias = Literal["mask", "probability", "overlay", "fov", "arteries", "veins", "disc", "dicom", "segments"]

OUTPUTS: dict[Output, tuple[str, str]] = {
    "mask": ("masks", ".png"),
    "probability": ("probabilities", ".png"),
    "overlay": ("overlays", ".jpg"),
    "fov": ("fov", ".png"),
    "arteries": ("arteries", ".png"),
    "veins": ("veins", ".png"),
    "disc": ("discs", ".png"),
    "dicom": ("dicom-segmentations", ".dcm"),
    "segments": ("segments", ".csv"),
}
"""Each output's folder and suffix."""
OF_ANATOMY = frozenset[Output](("arteries", "veins", "disc"))
CORRECTABLE: tuple[Output, ...] = ("mask", "arteries", "veins", "disc")
"""A person's own version of one of these is a correction."""

RUN_FILE = "defnet-run.json"
"""Marks a folder of results, which are never read as input."""
JOURNAL_FOLDER, TABLE_FILE, REPORT_FILE = "journal", "results.csv", "report.html"
COLUMNS_FILE, OVERRIDES_FILE, SET_ASIDE_FOLDER = "columns.csv", "overrides.csv", "set-aside"
PARTICIPANTS_FILE, CHANGES_FILE = STUDY_FILES = "participants.csv", "changes.csv"
DOCUMENTS = RUN_FILE, TABLE_FILE, COLUMNS_FILE, REPORT_FILE, OVERRIDES_FILE, *STUDY_FILES
CORRECTIONS_FOLDER = "corrections"
RESULT_NAMES = (TABLE_FILE, REPORT_FILE, SET_ASIDE_FOLDER, *(folder for folder, _ in OUTPUTS.values()))

_LONGEST_NAME = 250
# Windows reserves some names whatever their suffix, and drops a folder's trailing dots and spaces.
_RESERVED = re.compile(r"(?:^|/)(?:CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(?:COM|LPT)[0-9¹²³]) *(?:[./]|$)", re.IGNORECASE)
_NOT_PORTABLE = re.compile(rf'[\\:*?"<>|]|[. ]/|{_RESERVED.pattern}', re.IGNORECASE)
_LOOKS_LIKE_OUTPUT = re.compile(r"\.(png|jpg|dcm|csv)/", re.IGNORECASE)


def parse_outputs(names: str) -> frozenset[Output]:
    """The names are separated by commas. Masks are always among them."""
    wanted = {"mask", *names.lower().replace(",", " ").split()}
    if unknown := wanted - OUTPUTS.keys():
        raise DefnetError(f"--save takes {', '.join(OUTPUTS)}, not {', '.join(sorted(unknown))}")
    return frozenset(output for output in OUTPUTS if output in wanted)


def output_path(output: Output, stem: str) -> str:
    folder, suffix = OUTPUTS[output]
    return f"{folder}/{stem}{suffix}"


def name_digest(image: str) -> str:
    """Photos get renamed to be rid of a patient's name, so a former one is kept only as this."""
    return sha256(os.fsencode(image))[:16]


def escaped(path: str) -> str:
    """The path as JSON can hold it, even if it is not UTF-8."""
    return path if path.isascii() and "%" not in path else quote(os.fsencode(path), safe="/ :\\")


def unescaped(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text)) if "%" in text else text


def paths_to(image: str) -> list[str]:
    """The folders above a photo, from the top, and then the photo itself."""
    return [image[: end.start()] for end in re.finditer("/|$", image)]


def path_digests(image: str) -> tuple[str, ...]:
    return tuple(map(name_digest, paths_to(image)))


def stem_namer(images: Sequence[str]) -> Callable[[str], str]:
    """A photo's outputs keep its whole path, suffix included. A path that could clash gets a hash instead."""
    spellings = cache(lambda: Counter(map(_folded, images)))

    def stem(image: str) -> str:
        name = image.rpartition("/")[2]
        is_plain = printable(image) == image and not (_NOT_PORTABLE.search(image) or _LOOKS_LIKE_OUTPUT.search(image))
        if is_plain and len(name.encode()) <= _LONGEST_NAME and spellings()[_folded(image)] <= 1:
            return image
        plain = re.sub(r"[^A-Za-z0-9.-]", "_", name)[:60]
        return f"{'_' if _RESERVED.match(plain) else ''}{plain}.{name_digest(image)}"

    return stem


def _folded(image: str) -> str:
    """Gives the form in which Windows and macOS compare names."""
    return unicodedata.normalize("NFC", image).casefold()
