"""A result's measurements, under the names of their columns."""

import msgspec

from defnet_deploy.analysis.classes import ClassMeasurements
from defnet_deploy.analysis.measurements import Measurements
from defnet_deploy.analysis.scale import why_unusable
from defnet_deploy.results.naming import OF_ANATOMY
from defnet_deploy.results.records import FORMAT, Result, Run

VESSEL_COLUMNS = (*Measurements.__struct_fields__, "width_um")
LANDMARK_COLUMNS = ("disc_x", "disc_y", "disc_diameter", "fovea_x", "fovea_y", "eye")
_PER_CLASS = {"density": "vessel_density", "fractal_dimension": "fractal_dimension", "tortuosity": "tortuosity"}
CLASS_COLUMNS = (
    *("crae_px", "crve_px", "avr", "crae_um", "crve_um"),
    *(f"{prefix}_{name}" for prefix in ("artery", "vein") for name in _PER_CLASS),
)


def class_values(classes: ClassMeasurements) -> dict[str, float | None]:
    values = {"crae_px": classes.crae_px, "crve_px": classes.crve_px, "avr": classes.avr}
    for prefix, own in (("artery", classes.arteries), ("vein", classes.veins)):
        values |= {f"{prefix}_{name}": getattr(own, field, None) for name, field in _PER_CLASS.items()}
    return values


def measured(result: Result, run: Run) -> dict[str, float]:
    """The numbers that this photo has."""
    values = msgspec.structs.asdict(result.measurements) if result.measurements else {}
    if landmarks := result.landmarks:
        if disc := landmarks.disc:
            values |= {"disc_x": disc.x, "disc_y": disc.y, "disc_diameter": 2 * disc.radius}
        values |= zip(("fovea_x", "fovea_y"), landmarks.fovea or (), strict=False)
    if result.classes:
        values |= class_values(result.classes)
    pixel_size = run.pixel_size_um or result.pixel_size_um
    # An earlier release's table is rebuilt as it was.
    if pixel_size and (run.format < FORMAT or not why_unusable(pixel_size, result.retina)):
        values |= {f"{name[:-3]}_um": px * pixel_size for name, px in values.items() if name.endswith("_px") and px}
    return {name: value for name, value in values.items() if value is not None}


def measure_note(result: Result, run: Run) -> str:
    again = "run `defnet segment` on this photo again"
    if not run.measure:
        notes = sorted({reason for output, reason in result.omitted.items() if output in OF_ANATOMY})
    elif not result.measurements:
        notes = [f"not measured yet; {again}"]
    else:
        notes = [
            "too few vessels" if None in msgspec.structs.astuple(result.measurements) else "",
            result.landmarks.note if result.landmarks else "",
            result.classes.note if result.classes else "",
            "" if result.is_measured(run) else f"arteries and veins are not measured yet; {again}",
            why_unusable(result.pixel_size_um, result.retina) if result.pixel_size_um else "no pixel size",
            "" if result.retina.has_rim else "a borderless crop, not comparable with whole photos",
        ]
    return "; ".join(filter(None, notes))
