"""The records of format 4, whose fingerprints were derived otherwise, and which knew their photos' corrections."""

import msgspec

from defnet_deploy.analysis.scale import PixelSize
from defnet_deploy.files import sha256
from defnet_deploy.grading.quality import Quality
from defnet_deploy.imaging.outline.retina import Retina
from defnet_deploy.results.corrections import Fovea
from defnet_deploy.results.naming import CORRECTABLE, OF_ANATOMY, Output
from defnet_deploy.results.records import Failure, FileState, Fingerprints, GivenMask, Omission, OutputFile, SeenFile
from defnet_deploy.results.runs import Run


class OldResult(msgspec.Struct):
    made_from: Fingerprints
    width: int
    height: int
    retina: Retina
    backend: str
    version: str
    quality: Quality
    tagged_pixel_size_um: float | None = None
    values: dict[str, int | float | str] = {}
    notes: tuple[str, ...] = ()
    omitted: dict[Output, Omission] = {}


class OldRecord(msgspec.Struct):
    image: str
    state: FileState | None
    finished: float
    digest: str = ""
    stem: str = ""
    result: OldResult | None = None
    failure: Failure | None = None
    files: dict[Output, OutputFile] = {}
    former_names: tuple[tuple[str, str], ...] = ()
    corrections: dict[Output, SeenFile] = {}
    """Each has the digest of its pixels, as we would write them."""
    given_mask: GivenMask | None = None
    pixel_size: PixelSize | None = None


def old_fingerprints(run: Run, given: str | None, drawn: dict[Output, str], fovea: Fovea) -> dict[str, str]:
    """Those of the stored stages and of the outputs, by name."""
    version = run.definitions
    modelled = _fingerprint(
        version.vessels, (run.model, run.threshold, run.tile, run.stride, run.flips, run.int8_graph)
    )
    vessels = _fingerprint(version.vessels, given) if run.masks_are_given else modelled
    mask = drawn.get("mask", vessels)
    landmarks = _fingerprint(version.anatomy, run.anatomy, modelled)
    classes, edits = _fingerprint(landmarks, mask), [drawn.get(output) for output in CORRECTABLE]
    anatomy = _fingerprint(classes, edits)
    measured = _fingerprint(version.measurements, anatomy, fovea)
    in_dicom = sorted(run.save & OF_ANATOMY)
    return dict.fromkeys(("vessels", "mask", "probability", "fov"), vessels) | {
        "quality": _fingerprint(version.quality, modelled),
        "measurements": _fingerprint(measured, run.regions) if run.measure else _fingerprint(edits),
        "arteries": classes,
        "veins": classes,
        "disc": landmarks,
        "segments": measured,
        "overlay": measured if run.has_anatomy else mask,
        "dicom": _fingerprint(version.dicom, vessels, mask, in_dicom, in_dicom and anatomy),
    }


def _fingerprint(*parts: object) -> str:
    return sha256(repr(parts).encode())[:12]
