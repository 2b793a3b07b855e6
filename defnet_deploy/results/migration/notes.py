"""Gives codes to the notes of releases before 0.5.0, which stored only their words."""

import re

from defnet_deploy.analysis.notes import Code, Note

_PATTERNS = {
    Code.NOT_MEASURED: "not measured yet|^run `",
    Code.NO_EYE: "the eye cannot be told",
    Code.EYES_DISAGREE: "laterality",
    Code.RULER_ASSUMED: "ruler",
    Code.NO_REGION: r"^the \w+ region",
    Code.NO_FOVEA: "fovea",
    Code.NO_DISC: "disc",
    Code.NO_COLOUR: "colour",
    Code.NO_CLASS: "class",
    Code.UNDECIDED_IN_ZONE_B: "^undecided vessels in zone B",
    Code.NO_TEMPORAL_CALIBRE: "temporal",
    Code.WIDER_ARTERIES: "wider than the veins",
    Code.ZONE_B_OUT_OF_VIEW: "too little of zone B",
    Code.NO_CALIBRE: "zone B",
    Code.NO_ZONE_C_CALIBRE: "zone C",
}
"""The first that is found counts."""


def with_code(text: str) -> Note:
    return Note(next((code for code, pattern in _PATTERNS.items() if re.search(pattern, text)), Code.NO_SHAPE), text)
