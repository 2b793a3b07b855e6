"""How a mask or label is named after its photo."""

import re
from collections.abc import Container
from pathlib import PurePosixPath


def bare_name(name: str) -> str:
    """A file's name without its suffix, and in one letter case."""
    return PurePosixPath(name.removesuffix(".gz")).stem.casefold()


def longest_start(name: str, known: Container[str]) -> str | None:
    """The longest of the `known` names that `name` is, or extends by an ending such as `_seg`."""
    starts = [name[: cut.start()] for cut in re.finditer(r"[-_. ]|$", name)]
    return next((start for start in reversed(starts) if start in known), None)
