"""Why a value is empty or in doubt. Programs go by a note's code, so that its words may change."""

from collections.abc import Iterable
from enum import StrEnum, auto
from typing import NamedTuple


class Code(StrEnum):
    """The kinds of note. Results store them and users filter by them, so none may be renamed."""

    NO_DISC = auto()
    NO_FOVEA = auto()
    NO_EYE = auto()
    EYES_DISAGREE = auto()
    RULER_ASSUMED = auto()
    NO_COLOUR = auto()
    NO_CLASS = auto()
    OUTSIDE_MASK = auto()
    ZONE_B_OUT_OF_VIEW = auto()
    UNDECIDED_IN_ZONE_B = auto()
    WIDER_ARTERIES = auto()
    NO_CALIBRE = auto()
    NO_TEMPORAL_CALIBRE = auto()
    NO_ZONE_C_CALIBRE = auto()
    NO_SHAPE = auto()
    NO_REGION = auto()
    NO_PIXEL_SIZE = auto()
    BORDERLESS = auto()
    NOT_MEASURED = auto()


class Note(NamedTuple):
    code: Code
    text: str


def in_words(notes: Iterable[Note]) -> str:
    return "; ".join(note.text for note in notes)


def note_columns(notes: list[Note]) -> dict[str, str]:
    return {"measure_note": in_words(notes), "measure_codes": " ".join(dict.fromkeys(note.code for note in notes))}
