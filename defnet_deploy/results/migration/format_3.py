"""Reads the runs of formats 1 to 3 as today's, and their records as those of format 4."""

import msgspec
from msgspec.structs import asdict, replace

from defnet_deploy.errors import Cause
from defnet_deploy.grading.quality import Quality
from defnet_deploy.imaging.outline.retina import Retina
from defnet_deploy.results.migration.format_4 import OldRecord, OldResult, old_fingerprints
from defnet_deploy.results.naming import OF_ANATOMY, OUTPUTS, Output
from defnet_deploy.results.records import Failure, FileState, Fingerprints, Omission, OutputFile, SeenFile
from defnet_deploy.results.runs import Definitions, Run

LAST_FORMAT = 3
_BUNDLED_IN_0_3 = {"aed8677669f52b57": "arteries", "76aae0098d4984be": "landmarks"}
_FIRST_COLUMNS = "image status error mask width height fov_x fov_y fov_diameter quality quality_score quality_reason"
_MEASURED = "vessel_density fractal_dimension tortuosity width_px width_um"
_ADDED_IN_3 = "fov_outline mask_source duplicate_of defnet_version gradable_share"
_MEASURED_IN_3 = (
    "pixel_size_um disc_x disc_y disc_diameter fovea_x fovea_y eye crae_px crve_px avr crae_um crve_um"
    " artery_density artery_fractal_dimension artery_tortuosity vein_density vein_fractal_dimension vein_tortuosity"
)
_AGAIN = "run `defnet segment` on this photo again"


class OldRun(msgspec.Struct, kw_only=True):
    """Formats 1 to 3."""

    format: int
    version: str = ""
    input: str
    model: str
    model_name: str
    threshold: float
    tile: int
    stride: int
    flips: bool = False
    int8_graph: str = ""
    anatomy: tuple[str, ...] = ()
    anatomy_names: tuple[str, ...] = ()
    save: frozenset[Output]
    measure: bool
    pixel_size_um: float | None = None
    """Up to format 2, one size served all rows."""


class _Edit(msgspec.Struct):
    file: SeenFile
    problem: str = ""


class _Landmarks(msgspec.Struct):
    disc: tuple[float, float, float] | None = None
    fovea: tuple[float, float] | None = None
    eye: str | None = None
    note: str = ""


class _Classes(msgspec.Struct):
    arteries: dict[str, float | None] | None = None
    veins: dict[str, float | None] | None = None
    crae_px: float | None = None
    crve_px: float | None = None
    note: str = ""


class _Result(msgspec.Struct):
    stem: str
    width: int
    height: int
    retina: Retina
    backend: str
    quality: Quality
    measurements: dict[str, float | None] | None
    pixel_size_um: float | None
    files: dict[Output, SeenFile] = {}
    sizes: dict[Output, int] = {}
    """Up to format 2, files were known by their size alone."""
    edit: _Edit | None = None
    version: str = ""
    landmarks: _Landmarks | None = None
    classes: _Classes | None = None
    omitted: dict[Output, str] = {}


class _Record(msgspec.Struct):
    image: str
    stamp: FileState | None
    finished: float
    result: _Result | None = None
    failure: Failure | None = None
    digest: str = ""
    given_pixel_size_um: float | None = None


class Format3:
    def __init__(self, old: OldRun) -> None:
        self._old, self._decoder = old, msgspec.json.Decoder(_Record)
        version = int(old.format == 3)
        self.run = Run(
            **{name: value for name, value in asdict(old).items() if name != "pixel_size_um"},
            definitions=Definitions(version, version, version, version, version),
            model_source=_folder_in(old.model_name),
            anatomy_sources=tuple(
                _BUNDLED_IN_0_3.get(model) or f"./{_folder_in(name)}".removeprefix("./" * name.startswith("/"))
                for model, name in zip(old.anatomy, old.anatomy_names, strict=False)
            ),
            columns=_columns(old),
        )

    def record(self, line: bytes) -> OldRecord:
        """Raises `msgspec.DecodeError`."""
        old = self._decoder.decode(line)
        failure = None if old.failure and old.failure.cause == Cause.NOT_PROCESSED else old.failure
        record = OldRecord(
            old.image, old.stamp, old.finished, old.digest, failure=failure, pixel_size=old.given_pixel_size_um
        )
        if not (result := old.result):
            return record
        seen = result.files | {output: SeenFile(size, 0, "") for output, size in result.sizes.items()}
        if edit := result.edit:
            failure = Failure(Cause.EDITED.value, edit.problem) if edit.problem else None
            record = replace(record, corrections={"mask": edit.file}, failure=failure)
        outputs = old_fingerprints(self.run, None, {"mask": edit.file.digest} if edit else {}, None)
        stages = Fingerprints(*(outputs[name] for name in Fingerprints.__struct_fields__))
        return replace(
            record,
            stem=result.stem,
            files={
                name: OutputFile(file.size, file.modified_ns, file.digest, outputs.get(name, ""))
                for name, file in seen.items()
            },
            result=OldResult(
                stages,
                result.width,
                result.height,
                result.retina,
                result.backend,
                result.version,
                result.quality,
                None if old.given_pixel_size_um or self._old.pixel_size_um else result.pixel_size_um,
                self._values(result),
                self._notes(result),
                {name: Omission(reason, outputs.get(name, "")) for name, reason in result.omitted.items()},
            ),
        )

    def _values(self, result: _Result) -> dict[str, int | float | str]:
        values: dict[str, float | str | None] = dict(result.measurements or {})
        if self._old.pixel_size_um and result.measurements and (width := result.measurements["width_px"]):
            values["width_um"] = width * self._old.pixel_size_um
        if landmarks := result.landmarks:
            if disc := landmarks.disc:
                values |= {"disc_x": disc[0], "disc_y": disc[1], "disc_diameter": 2 * disc[2]}
            values |= {"eye": landmarks.eye} | dict(zip(("fovea_x", "fovea_y"), landmarks.fovea or (), strict=False))
        if classes := result.classes:
            crae, crve = classes.crae_px, classes.crve_px
            values |= {"crae_px": crae, "crve_px": crve, "avr": crae / crve if crae and crve else None}
            for prefix, own in (("artery", classes.arteries), ("vein", classes.veins)):
                values |= {f"{prefix}_{name.removeprefix('vessel_')}": value for name, value in (own or {}).items()}
        return {name: value for name, value in values.items() if value is not None}

    def _notes(self, result: _Result) -> tuple[str, ...]:
        if not result.measurements:
            return (f"not measured yet; {_AGAIN}",)
        notes = (
            "too few vessels" * (None in result.measurements.values()),
            result.landmarks.note if result.landmarks else "",
            result.classes.note if result.classes else f"arteries and veins are not measured yet; {_AGAIN}",
        )
        return tuple(filter(None, notes))


def _folder_in(model_name: str) -> str:
    """The folder as it was typed, or the bundled model's name."""
    return model_name.rpartition(" (")[0]


def _columns(run: OldRun) -> tuple[str, ...]:
    saved = [output for output in OUTPUTS if output in run.save and output != "mask"]
    groups = [_FIRST_COLUMNS, _MEASURED * run.measure, *saved, "backend"]
    if run.format == 3:
        has_anatomy = run.measure or bool(run.save & OF_ANATOMY)
        groups += [_ADDED_IN_3, _MEASURED_IN_3 * run.measure]
        groups += ["measure_note" * has_anatomy, "dicom_note" * ("dicom" in run.save)]
    return tuple(" ".join(groups).split())
