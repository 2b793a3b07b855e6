"""The one rule for what is stale: a stage is redone when its fingerprint differs from the expected one.

photo -> vessels -> anatomy -> measurements, and outputs from each. The user's corrections enter on the way.
"""

from functools import lru_cache
from typing import NamedTuple, TypeAlias

from defnet_deploy.files import sha256
from defnet_deploy.results.naming import CORRECTABLE, OF_ANATOMY, Output
from defnet_deploy.results.records import Fingerprints, Record
from defnet_deploy.results.runs import Run

Fovea: TypeAlias = tuple[float, float] | None
_WITHOUT_ANATOMY = frozenset[Output](("mask", "probability", "fov"))


class Expected(NamedTuple):
    stages: Fingerprints
    outputs: dict[Output, str]
    """For each that the run saves, unless the user's own stands in its place."""


class Stale(NamedTuple):
    """What a photo lacks."""

    vessels: bool
    quality: bool
    measurements: bool
    outputs: tuple[Output, ...]
    anatomy: bool = False
    """It is not stored, so it is made whenever something that is lacking needs it."""

    def __bool__(self) -> bool:
        return any(self)

    def __str__(self) -> str:
        return ", ".join((*(stage for stage in Fingerprints.__struct_fields__ if getattr(self, stage)), *self.outputs))

    def needs_network(self, record: Record) -> bool:
        """The grades, disc and fovea always come from the model's mask, so that no other one can move or lose them."""
        if (self.anatomy or self.quality) and record.has_users_mask:
            return True
        return not record.given_mask and ("mask" in self.outputs or "probability" in self.outputs)


_NOTHING = Stale(False, False, False, ())


class Stages:
    """The fingerprints of one run. Most photos have no corrections, and so share theirs."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._expected = lru_cache(1024)(self._derive)

    def expected(self, record: Record, fovea: Fovea) -> Expected:
        drawn = (
            tuple((output, file.digest) for output, file in record.corrections.items()) if record.corrections else ()
        )
        return self._expected(record.given_mask and record.given_mask.digest, drawn, fovea)

    def stale(self, record: Record, fovea: Fovea) -> Stale:
        (wanted, outputs), result = self.expected(record, fovea), record.result
        if not result:
            return Stale(True, True, True, tuple(outputs), self.run.has_anatomy)
        made, files, omitted = result.made_from, record.files, result.omitted
        lacking = [
            output
            for output, fingerprint in outputs.items()
            if not (known := omitted.get(output) or files.get(output)) or known.fingerprint != fingerprint
        ]
        if made == wanted and not lacking:
            return _NOTHING
        unmeasured = made.measurements != wanted.measurements
        anatomy = (unmeasured and self.run.measure) or (
            self.run.has_anatomy and not _WITHOUT_ANATOMY.issuperset(lacking)
        )
        return Stale(
            made.vessels != wanted.vessels, made.quality != wanted.quality, unmeasured, tuple(lacking), anatomy
        )

    def _derive(self, given: str | None, corrections: tuple[tuple[Output, str], ...], fovea: Fovea) -> Expected:
        run, version, drawn = self.run, self.run.definitions, dict(corrections)
        network = run.model, run.threshold, run.tile, run.stride, run.flips, run.int8_graph
        modelled = _fingerprint(version.vessels, network)
        vessels = _fingerprint(version.vessels, given) if run.masks_are_given else modelled
        mask = drawn.get("mask", vessels)
        landmarks = _fingerprint(version.anatomy, run.anatomy, modelled)
        classes, edits = _fingerprint(landmarks, mask), [drawn.get(output) for output in CORRECTABLE]
        anatomy = _fingerprint(classes, edits)
        measured = _fingerprint(version.measurements, anatomy, fovea)
        # Even where nothing is measured, a correction is checked against its photo.
        measurements = _fingerprint(measured, run.regions) if run.measure else _fingerprint(edits)
        in_dicom = sorted(run.save & OF_ANATOMY)
        outputs: dict[Output, str] = {
            "mask": vessels,
            "probability": vessels,
            "fov": vessels,
            "arteries": classes,
            "veins": classes,
            "disc": landmarks,
            "segments": measured,
            "overlay": measured if run.has_anatomy else mask,
            "dicom": _fingerprint(version.dicom, vessels, mask, in_dicom, in_dicom and anatomy),
        }
        return Expected(
            Fingerprints(vessels, _fingerprint(version.quality, modelled), measurements),
            {output: each for output, each in outputs.items() if output in run.save and output not in drawn},
        )


def _fingerprint(*parts: object) -> str:
    return sha256(repr(parts).encode())[:12]
