"""What a results folder stores about its run and about each photo."""

import os
from typing import NamedTuple

import msgspec

from defnet_deploy.analysis.classes import ClassMeasurements
from defnet_deploy.analysis.landmarks import Landmarks
from defnet_deploy.analysis.measurements import Measurements
from defnet_deploy.analysis.quality import Quality
from defnet_deploy.errors import Cause
from defnet_deploy.imaging.retina import Retina
from defnet_deploy.results.naming import OF_ANATOMY, Output

FORMAT = 3
"""Formats 1 and 2 are read as they are. They know no file by its content, so nothing may be added to them."""


class Run(msgspec.Struct, frozen=True, kw_only=True):
    format: int
    version: str = ""
    """Of the defnet that last wrote to the folder; each result has its own."""
    input: str
    model: str
    """Its hash."""
    model_name: str
    threshold: float
    tile: int
    stride: int
    flips: bool = False
    int8_graph: str = ""
    """Its digest, if one ran. FP32 and FP16 give nearly the same masks and may share a table; calibrations may not."""
    anatomy: tuple[str, ...] = ()
    """The hashes of the models for it, which count only once it is asked for.

    A folder without them is from before quality and width had their present meaning.
    """
    anatomy_names: tuple[str, ...] = ()
    save: frozenset[Output]
    measure: bool
    pixel_size_um: float | None = None
    """Up to format 2, for all rows."""

    @property
    def has_anatomy(self) -> bool:
        return self.measure or bool(self.save & OF_ANATOMY)

    def conflict_with(self, earlier: "Run") -> str | None:
        """Why this run's results may not join those of an earlier one."""
        if self.format != earlier.format or not earlier.anatomy:
            return "an earlier release of defnet"
        if self.input != earlier.input:
            return f"another input folder, {earlier.input}"
        if self.model != earlier.model:
            return f"another model, {earlier.model_name}"
        if self.threshold != earlier.threshold:
            return f"another threshold, {earlier.threshold}"
        if earlier.has_anatomy and earlier.anatomy != self.anatomy:
            return f"other anatomy models, {' and '.join(earlier.anatomy_names)}"
        if (self.tile, self.stride) != (earlier.tile, earlier.stride):
            return f"other settings, --tile {earlier.tile} --stride {earlier.stride}"
        if self.flips != earlier.flips:
            return f"a run {'with' if earlier.flips else 'without'} --flips"
        if bool(self.int8_graph) != bool(earlier.int8_graph):
            return f"a run {'with' if earlier.int8_graph else 'without'} --precision int8"
        if self.int8_graph != earlier.int8_graph:
            return "another calibration of this model's INT8 graph"
        return None

    def continuing(self, earlier: "Run") -> "Run":
        """Outputs that were once asked for stay on, so that all rows have the same."""
        return msgspec.structs.replace(self, save=self.save | earlier.save, measure=self.measure or earlier.measure)


class FileState(NamedTuple):
    """While this stays the same, a file need not be read again. Sizes and times alone survive a swap of names."""

    size: int
    modified_ns: int
    changed_ns: int = 0
    inode: int = 0

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> "FileState | None":
        try:
            status = os.stat(path)
        except OSError:
            return None
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


class Written(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """An output file as we left it."""

    size: int
    modified_ns: int
    digest: str


class Edit(msgspec.Struct, frozen=True, gc=False):
    """A mask that someone has corrected."""

    file: Written
    problem: str = ""
    """Why it cannot be measured."""
    is_drawn: bool = False
    """Whether the outputs that are made from the mask show it."""


class Result(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    stem: str
    width: int
    height: int
    retina: Retina
    backend: str
    quality: Quality
    measurements: Measurements | None
    pixel_size_um: float | None
    """As it was given, by the user or else the file; it may be impossible."""
    files: dict[Output, Written] = {}
    sizes: dict[Output, int] = {}
    """Up to format 2, instead of `files`."""
    edit: Edit | None = None
    version: str = ""
    landmarks: Landmarks | None = None
    classes: ClassMeasurements | None = None
    omitted: dict[Output, str] = {}
    """Why this photo cannot have an output that was asked for."""

    @property
    def outputs(self) -> list[Output]:
        return [*self.files, *self.sizes]

    def is_measured(self, run: Run) -> bool:
        """As far as the run asks for it. Earlier releases had no anatomy."""
        return not run.measure or bool(self.measurements and (self.classes or not run.anatomy))

    def last_seen(self, output: Output) -> Written:
        """The file as we wrote it, or as it was corrected."""
        return self.edit.file if self.edit and output == "mask" else self.files[output]


class Failure(msgspec.Struct, frozen=True, gc=False):
    cause: str
    detail: str


NOT_PROCESSED = Failure(Cause.NOT_PROCESSED.value, "run `defnet segment` again to finish")


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Holds either a result or a failure."""

    image: str
    file_state: FileState | None = msgspec.field(name="stamp")
    finished: float
    result: Result | None = None
    failure: Failure | None = None
    digest: str = ""
    """Of the photo's file."""
    given_pixel_size_um: float | None = None
    """From --pixel-size. It outlasts the result, since only the user could supply it again."""

    @classmethod
    def unprocessed(cls, image: str) -> "Record":
        return cls(image, None, 0, failure=NOT_PROCESSED)

    @property
    def is_unprocessed(self) -> bool:
        return bool(self.failure and self.failure.cause == Cause.NOT_PROCESSED)

    @property
    def problem(self) -> Failure | None:
        """Why its row is failed."""
        if self.result and self.result.edit and self.result.edit.problem:
            return Failure("edited mask", self.result.edit.problem)
        return self.failure

    def revised(self, **changes: object) -> "Record":
        """A copy that supersedes this record, whichever machine's clock wrote it."""
        return msgspec.structs.replace(self, finished=self.finished + 1e-3, **changes)

    def with_result(self, **changes: object) -> "Record":
        assert self.result
        return self.revised(result=msgspec.structs.replace(self.result, **changes))


class Task(NamedTuple):
    image: str
    stem: str
    pixel_size_um: float | None = None
    earlier: Record | None = None
    keeps_edit: bool = False


class Outcome(NamedTuple):
    record: Record
    contents: dict[Output, bytes]
    """The outputs that are still to be written."""


class Inventory(msgspec.Struct):
    """What the runs have found, whether or not they got to it."""

    images: list[str] = []
    mounts: list[str] = []
    """Input folders that lay on another device than their parents."""
