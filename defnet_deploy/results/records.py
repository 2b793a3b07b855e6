"""What a results folder stores about each photo."""

import os
from typing import NamedTuple

import msgspec

from defnet_deploy.analysis.notes import Note
from defnet_deploy.analysis.scale import PixelSize
from defnet_deploy.errors import Cause
from defnet_deploy.grading.quality import Quality
from defnet_deploy.imaging.outline.retina import Retina
from defnet_deploy.results.naming import Output, name_digest
from defnet_deploy.results.runs import FORMAT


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


class SeenFile(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A file as it was last seen."""

    size: int
    modified_ns: int
    digest: str

    def is_in(self, state: FileState) -> bool:
        return state.modified_ns == self.modified_ns and state.size == self.size


class OutputFile(SeenFile, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """An output that can be made again: we wrote it, or corrections/ has a copy."""

    fingerprint: str
    replaces: str = ""
    """The digest of the file before it, which a kill may have left in place."""
    drawing: str = ""
    """The correction that it shows. It is set only while the file is known to be in place, since deleting drops it."""
    models_digest: str = ""
    """That of the model's file which a correction has replaced, so that it is known if it is put back."""

    @property
    def of_the_model(self) -> str:
        """The digest of the model's own file in this place."""
        return self.models_digest if self.drawing else self.digest


class GivenMask(SeenFile, frozen=True, array_like=True, gc=False):
    """A file of --vessels."""

    path: str


class Omission(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Why a photo cannot have an output."""

    reason: str
    fingerprint: str


class Fingerprints(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Those of the stages whose values a result stores."""

    vessels: str
    quality: str
    measurements: str


class Result(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """What the stages have found in a photo. A part counts only while its fingerprint is the expected one."""

    made_from: Fingerprints
    width: int
    height: int
    retina: Retina
    backend: str
    version: str
    quality: Quality
    tagged_pixel_size_um: float | None = None
    values: dict[str, int | float | str] = {}
    """The measurements that can be told, by column, and with lengths in pixels."""
    notes: tuple[Note, ...] = ()
    omitted: dict[Output, Omission] = {}


class Failure(msgspec.Struct, frozen=True, gc=False):
    cause: str
    detail: str

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}"


NOT_PROCESSED = Failure(Cause.NOT_PROCESSED.value, "run `defnet segment` again to finish")


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False, tag_field="format", tag=FORMAT):
    """One line of the journal: all that is known of one photo. With a failure, its row is failed."""

    image: str
    state: FileState | None
    finished: float
    digest: str = ""
    """That of the photo's file."""
    pixels: str = ""
    """That of its pixels, once they have been read."""
    stem: str = ""
    """The name of its outputs, once it has had any."""
    result: Result | None = None
    failure: Failure | None = None
    files: dict[Output, OutputFile] = {}
    former_names: tuple[tuple[str, str], ...] = ()
    """Each one's digest, and the date until which it held. They say which rows of set-aside tables are this photo's."""
    # The rest is from the user's command, and so outlasts the result.
    given_mask: GivenMask | None = None
    pixel_size: PixelSize | None = None

    @classmethod
    def unprocessed(cls, image: str) -> "Record":
        return cls(image, None, 0)

    @property
    def identity(self) -> str:
        """The file's digest. An empty or unread file has only its name to tell it from others."""
        return self.digest if self.digest and self.state and self.state.size else name_digest(self.digest + self.image)

    def name_at(self, date: str) -> str:
        """Gives the digest of the name that it had then."""
        return next((name for name, until in self.former_names if until >= date), name_digest(self.image))

    def revised(self, **changes: object) -> "Record":
        """A copy that supersedes this record, whichever machine's clock wrote it."""
        return msgspec.structs.replace(self, finished=self.finished + 1e-3, **changes)


class Inventory(msgspec.Struct):
    """What the runs have found, whether or not they got to it."""

    images: list[str] = []
    mounts: list[str] = []
    """Input folders that lay on another device than their parents."""
