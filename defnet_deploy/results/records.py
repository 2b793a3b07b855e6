"""What a results folder stores about each photo."""

import os
from typing import NamedTuple

import msgspec

from defnet_deploy.analysis.scale import PixelSize
from defnet_deploy.errors import Cause
from defnet_deploy.grading.quality import Quality
from defnet_deploy.imaging.outline.retina import Retina
from defnet_deploy.results.naming import Output, name_digest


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
    """For a mask that could be read, it is that of the same pixels as we would write them."""

    def is_in(self, state: FileState) -> bool:
        return state.modified_ns == self.modified_ns and state.size == self.size


class OurFile(SeenFile, frozen=True, array_like=True, gc=False):
    fingerprint: str
    replaces: str = ""
    """The digest of our file before it, which a kill may have left in place."""


class GivenMask(SeenFile, frozen=True, array_like=True, gc=False):
    """A file of --vessels."""

    path: str


class Omission(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Why a photo cannot have an output."""

    reason: str
    fingerprint: str


class Fingerprints(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Each covers a stage's model, settings and definition, and all inputs but the photo, which is the record's."""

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
    notes: tuple[str, ...] = ()
    omitted: dict[Output, Omission] = {}


class Failure(msgspec.Struct, frozen=True, gc=False):
    cause: str
    detail: str

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}"


NOT_PROCESSED = Failure(Cause.NOT_PROCESSED.value, "run `defnet segment` again to finish")


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One line of the journal: all that is known of one photo. With a failure, its row is failed."""

    image: str
    state: FileState | None
    finished: float
    digest: str = ""
    """That of the photo's file."""
    stem: str = ""
    """The name of its outputs, once it has had any."""
    result: Result | None = None
    failure: Failure | None = None
    files: dict[Output, OurFile] = {}
    former_names: tuple[tuple[str, str], ...] = ()
    """Each one's digest, and the date until which it held. They say which rows of set-aside tables are this photo's."""
    # The rest is the user's, and so outlasts the result.
    corrections: dict[Output, SeenFile] = {}
    given_mask: GivenMask | None = None
    pixel_size: PixelSize | None = None

    @classmethod
    def unprocessed(cls, image: str) -> "Record":
        return cls(image, None, 0)

    @property
    def has_users_mask(self) -> bool:
        return bool(self.given_mask) or "mask" in self.corrections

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
