"""Which of a photo's calibres are given, under their columns' names, and why the others are withheld."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from defnet_deploy.analysis.calibres import ARTERY_FACTOR, FEWEST, VEIN_FACTOR, Calibre, Calibres, Zone
from defnet_deploy.analysis.classes import CLASSES
from defnet_deploy.analysis.notes import Code, Note
from defnet_deploy.arrays import Indices

CENTRAL = {"artery": ("crae_px", ARTERY_FACTOR), "vein": ("crve_px", VEIN_FACTOR)}
_WIDER_ARTERIES = "the arteries are wider than the veins, so veins may have been taken for arteries"
_LARGEST_DOUBT = 1.1
_MOST_PALE = 1 / 3  # about one trunk; a mask's width that is a quarter off then moves the calibre by under a tenth
_LARGEST_RATIO = 1.15  # No training photo's is over 1.


class Kind(NamedTuple):
    """One way of choosing the vessels for a calibre."""

    zone: str
    adjective: str
    too_few: str
    circles: Callable[[Zone], Indices]
    of: Callable[[Calibres], Calibre | None]
    lacking: Code
    undecided: Code = Code.UNDECIDED_IN_ZONE_B


KINDS = {
    "": Kind(
        "zone B", "", f"fewer than {FEWEST}", lambda zone: zone.whole_circles, lambda each: each.whole, Code.NO_CALIBRE
    ),
    "temporal_": Kind(
        "zone B",
        "temporal ",
        "no two",
        lambda zone: zone.temporal_circles,
        lambda each: each.temporal,
        Code.NO_TEMPORAL_CALIBRE,
    ),
    "zone_c_": Kind(
        "zone C",
        "",
        f"fewer than {FEWEST}",
        lambda zone: zone.zone_c_circles,
        lambda each: each.zone_c,
        Code.NO_ZONE_C_CALIBRE,
        Code.NO_ZONE_C_CALIBRE,
    ),
}
"""Each by the prefix of its columns."""


def calibre_columns(
    zone: Zone, calibres: Mapping[str, Calibres], with_undecided: Mapping[str, Calibres]
) -> tuple[dict[str, float], list[Note]]:
    """The values, in the photo's pixels, and the notes. Both mappings are by class."""
    values: dict[str, float] = {}
    notes = list(_out_of_view(zone))
    for side, kind in KINDS.items():
        for prefix in calibres if kind.circles(zone).size else ():
            calibre, vessels = kind.of(calibres[prefix]), kind.adjective + CLASSES[prefix]
            largest = kind.of(with_undecided[prefix])
            if not calibre:
                notes.append(Note(kind.lacking, f"{kind.too_few} {vessels} in {kind.zone}"))
            elif largest and largest.width > _LARGEST_DOUBT * calibre.width:
                notes.append(Note(kind.undecided, f"undecided vessels in {kind.zone} may be wide {vessels}"))
            elif calibre.pale_share > _MOST_PALE:
                notes.append(Note(kind.lacking, f"the {vessels} in {kind.zone} are too pale to measure"))
            else:
                values[side + CENTRAL[prefix][0]] = calibre.width / zone.layout.field.scale
                if not side:
                    values[f"{prefix}_count"] = calibre.size
        if (crae := values.get(f"{side}crae_px")) and (crve := values.get(f"{side}crve_px")):
            values[f"{side}avr"] = crae / crve
    if max(values.get("avr", 0), values.get("zone_c_avr", 0)) > _LARGEST_RATIO:
        return {}, [Note(Code.WIDER_ARTERIES, _WIDER_ARTERIES)]
    if values.get("temporal_avr", 0) > _LARGEST_RATIO:  # A main vein may just lie on the nasal side.
        values = {name: value for name, value in values.items() if not name.startswith("temporal_")}
        notes.append(Note(Code.NO_TEMPORAL_CALIBRE, "the temporal arteries are wider than the temporal veins"))
    return values, notes


def _out_of_view(zone: Zone) -> Iterator[Note]:
    if not zone.whole_circles.size:
        yield Note(Code.ZONE_B_OUT_OF_VIEW, "too little of zone B is in view")
    elif not zone.zone_c_circles.size:
        yield Note(Code.NO_ZONE_C_CALIBRE, "too little of zone C is in view")
    if not zone.layout.temporal:
        yield Note(Code.NO_TEMPORAL_CALIBRE, "the temporal side cannot be told")
    elif not zone.temporal_circles.size:
        yield Note(Code.NO_TEMPORAL_CALIBRE, "the temporal half of zone B is not in view")
