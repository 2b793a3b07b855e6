"""Measurements as Python callers get them. Each is None where it cannot be told."""

import msgspec


class Measurements(msgspec.Struct, frozen=True):
    """The shape of all vessels together."""

    vessel_density: float
    fractal_dimension: float | None
    tortuosity: float | None
    width_px: float | None


class ClassShape(Measurements, frozen=True):
    """The shape of the arteries, or of the veins."""

    curvature: float | None
    branching_angle: float | None
    branch_points: int | None
    arcade_angle: float | None
    sparsity: float | None


class AnatomyMeasurements(msgspec.Struct, frozen=True):
    """All that needs arteries, veins or the disc."""

    arteries: ClassShape | None = None
    veins: ClassShape | None = None
    crae_px: float | None = None
    crve_px: float | None = None
    avr: float | None = None
    artery_count: int | None = None
    vein_count: int | None = None
    temporal_crae_px: float | None = None
    temporal_crve_px: float | None = None
    temporal_avr: float | None = None
    disc_fovea_px: float | None = None
    note: str = ""
    """Why any is None, unless that is for want of a disc."""
    zone_c_crae_px: float | None = None
    zone_c_crve_px: float | None = None
    zone_c_avr: float | None = None
