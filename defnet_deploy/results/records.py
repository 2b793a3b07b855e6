"""What a results folder stores about its run and about each photo."""

import os
from typing import NamedTuple

import msgspec

from defnet_deploy.analysis.measurements import Measurements
from defnet_deploy.analysis.quality import Quality
from defnet_deploy.imaging.retina import Retina
from defnet_deploy.results.naming import Output

FORMAT = 2
"""Format 1 reads as it is, but its retinas were cut out more tightly, so its rows may not be joined by new ones."""


class Run(msgspec.Struct, frozen=True, kw_only=True):
    format: int
    input: str
    model: str
    """Its hash."""
    model_name: str
    threshold: float
    tile: int
    stride: int
    flips: bool = False
    save: frozenset[Output]
    measure: bool
    pixel_size_um: float | None

    def conflict_with(self, earlier: "Run") -> str | None:
        """Why this run's results may not join those of an earlier one."""
        if self.format != earlier.format:
            return "an earlier release of defnet, whose masks differ slightly"
        if self.input != earlier.input:
            return f"another input folder, {earlier.input}"
        if self.model != earlier.model:
            return f"another model, {earlier.model_name}"
        if (self.tile, self.stride) != (earlier.tile, earlier.stride):
            return f"other settings, --tile {earlier.tile} --stride {earlier.stride}"
        if self.flips != earlier.flips:
            return f"a run {'with' if earlier.flips else 'without'} --flips"
        return None

    def continuing(self, earlier: "Run") -> "Run":
        """Outputs that were once asked for stay on, so that all rows have the same."""
        return msgspec.structs.replace(
            self,
            save=self.save | earlier.save,
            measure=self.measure or earlier.measure,
            pixel_size_um=self.pixel_size_um or earlier.pixel_size_um,
        )


class FileState(NamedTuple):
    """Tells whether a photo has changed."""

    size: int
    modified_ns: int

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> "FileState | None":
        try:
            status = os.stat(path)
        except OSError:
            return None
        return cls(status.st_size, status.st_mtime_ns)


class Result(msgspec.Struct, frozen=True, gc=False):
    stem: str
    sizes: dict[Output, int]
    """Of each output file, in bytes."""
    width: int
    height: int
    retina: Retina
    backend: str
    quality: Quality
    measurements: Measurements | None
    pixel_size_um: float | None


class Failure(msgspec.Struct, frozen=True, gc=False):
    cause: str
    detail: str


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Holds either a result or a failure."""

    image: str
    file_state: FileState | None = msgspec.field(name="stamp")
    finished: float
    result: Result | None = None
    failure: Failure | None = None


class Outcome(NamedTuple):
    record: Record
    contents: dict[Output, bytes]
    """The files that its result names."""
