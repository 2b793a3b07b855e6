"""A photo's pixel size: where it comes from, and whether it can be true."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias

from defnet_deploy.analysis.notes import Code, Note
from defnet_deploy.analysis.regions import DISC_FOVEA_IN_DISCS
from defnet_deploy.errors import DefnetError
from defnet_deploy.imaging.outline.retina import Retina

Estimate: TypeAlias = Literal["disc", "disc-fovea"]
PixelSize: TypeAlias = float | Estimate
"""What a user may ask for: micrometres, or a way to estimate them."""

# A 45-degree field spans about 13 mm. These leave room for tight crops and for the widest cameras.
SMALLEST_MM, LARGEST_MM = 1, 50
DISC_UM = 1800
_DISCS_UM = (600, 4500)  # Beyond these, a DICOM file's spacing is the sensor's, or a scanner's.
_BORDERLESS = Note(Code.BORDERLESS, "a borderless crop, not comparable with whole photos")
ESTIMATES: dict[Estimate, tuple[str, float]] = {
    "disc": ("disc_diameter", DISC_UM),
    "disc-fovea": ("disc_fovea_px", DISC_FOVEA_IN_DISCS * DISC_UM),
}
"""The column that each is taken from, and that length in a typical eye."""


class Scale(NamedTuple):
    pixel_size_um: float | None = None
    source: str = ""
    note: str = ""
    """Why there is none, though one was given or asked for."""

    def columns(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Its own two, and each width in `values` again in micrometres."""
        if not (size := self.pixel_size_um):
            return {}
        widths = {column: px * size for name, px in values.items() if (column := in_micrometres(name))}
        return widths | {"pixel_size_um": size, "pixel_size_source": self.source}

    def notes(self, retina: Retina) -> list[Note]:
        """On all that limits what the photo's sizes can be compared with."""
        notes = [Note(Code.NO_PIXEL_SIZE, self.note)] if self.note else []
        return notes if retina.has_rim else [*notes, _BORDERLESS]


@cache
def in_micrometres(column: str) -> str | None:
    """The name of a width's twin; None for any other column."""
    return column.replace("_px", "_um") if "_px" in column and column != "disc_fovea_px" else None


def parse_pixel_size(given: object) -> PixelSize:
    if estimate := next((each for each in ESTIMATES if each == str(given).lower()), None):
        return estimate
    try:
        size = float(str(given))
    except ValueError:
        size = math.nan
    if not 0 < size < math.inf:
        raise DefnetError(f"a pixel size is a number of micrometres above 0, {' or '.join(ESTIMATES)}; not {given}")
    return size


def find_scale(asked: PixelSize | None, tagged: float | None, retina: Retina, values: Mapping[str, Any]) -> Scale:
    """The user's number comes first, then the file's own, and an estimate last."""
    disc_um = (tagged or 0) * values.get("disc_diameter", 0)
    is_doubted = tagged and disc_um and is_possible(tagged, retina) and not _DISCS_UM[0] < disc_um < _DISCS_UM[1]
    if isinstance(asked, float | int):
        size, source = asked, "given"
    elif is_doubted and not asked:
        return Scale(note=f"the file's pixel size is impossible: the disc would be {disc_um / 1000:.3g} mm across")
    elif tagged and not is_doubted and (not asked or is_possible(tagged, retina)):
        size, source = tagged, "dicom"
    elif asked and (pixels := values.get(ESTIMATES[asked][0])):
        size, source = ESTIMATES[asked][1] / pixels, asked
    else:
        return Scale(note="no pixel size" if asked else "")
    if not is_possible(size, retina):
        span = span_mm(size, retina)
        return Scale(note=f"a pixel size of {size:g} um is impossible: the retina would be {span:.3g} mm across")
    if retina.outline == "oval":
        return Scale(note="the photo was squeezed, so its pixels have no one size")
    return Scale(size, source)


def span_mm(pixel_size_um: float, retina: Retina) -> float:
    return pixel_size_um * retina.diameter / 1000


def is_possible(pixel_size_um: float, retina: Retina) -> bool:
    return SMALLEST_MM <= span_mm(pixel_size_um, retina) <= LARGEST_MM
