"""The photos' output files. A file is ours if its photo's record holds its digest, and else it is the user's.

So a record is journalled before its files take their places, and no kill leaves one of ours unrecorded.
"""

import os
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from msgspec.structs import replace

from defnet_deploy.arrays import Mask
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.files import content_digest, delete_and_prune, file_digest, move_into_place
from defnet_deploy.imaging.decoding.reading import read_photo
from defnet_deploy.imaging.markings import refuse_shades
from defnet_deploy.imaging.writing import mask_from_png, mask_png
from defnet_deploy.results.naming import CORRECTABLE, OUTPUTS, Output, output_path
from defnet_deploy.results.records import FileState, OurFile, Record, SeenFile
from defnet_deploy.results.set_aside import SetAside


class Delivery(NamedTuple):
    """A photo's new record, with new files that wait in a scratch folder."""

    record: Record
    waiting: Mapping[Output, Path] = {}
    in_the_way: Mapping[Output, FileState | None] = {}
    """What lay in each one's place when the work began."""


class Outputs:
    """Names are POSIX paths from the results folder."""

    def __init__(self, folder: Path, set_aside: SetAside) -> None:
        self.folder, self._set_aside = folder, set_aside

    def state(self, name: str) -> FileState | None:
        return FileState.of(f"{self.folder}/{name}")

    def in_use(self) -> list[Output]:
        """The outputs whose folder exists."""
        return [output for output, (folder, _) in OUTPUTS.items() if (self.folder / folder).is_dir()]

    def look(self, record: Record, outputs: list[Output], moved: Mapping[Output, str | None] | None = None) -> Record:
        """The record with its files and corrections as they are now; the same object if none has changed.

        `outputs` are those `in_use`. `moved` says where any lies that is not under the record's stem.
        """
        files, corrections = dict[Output, OurFile](), dict[Output, SeenFile]()
        for output in outputs if record.stem else ():
            name = (moved or {}).get(output, output_path(output, record.stem))
            if name and (state := self.state(name)):
                ours, correction = self._identify(name, state, output, record)
                files |= {output: ours} if ours else {}
                corrections |= {output: correction} if correction else {}
        is_same = files == record.files and corrections == record.corrections
        return record if is_same else record.revised(files=files, corrections=corrections)

    def holds(self, name: str, record: Record, output: Output) -> bool:
        """Whether that file is the record's, as it was last seen."""
        file, state = record.corrections.get(output) or record.files[output], self.state(name)
        if not state or state.size != file.size:
            return False
        return file.is_in(state) or file.digest in (
            file_digest(self.folder / name),
            _digest_of_pixels(self.folder / name, ""),
        )

    def _identify(
        self, name: str, state: FileState, output: Output, record: Record
    ) -> tuple[OurFile | None, SeenFile | None]:
        """Our version stays on record under a correction, so that it is known if it is put back."""
        ours, correction = record.files.get(output), record.corrections.get(output)
        if correction and correction.is_in(state):
            return ours, correction
        if ours and (ours.is_in(state) or (not ours.digest and ours.size == state.size)):
            return ours, None
        known = (ours.digest, ours.replaces) if ours else ()
        if not (digest := file_digest(self.folder / name)):
            return ours, correction
        if correction and digest == correction.digest:
            return ours, SeenFile(state.size, state.modified_ns, digest)
        if output in CORRECTABLE and digest not in known:
            digest = _digest_of_pixels(self.folder / name, digest)
        if ours and digest and digest in known:
            return OurFile(state.size, state.modified_ns, digest, ours.fingerprint * (digest == ours.digest)), None
        return (
            (ours, SeenFile(state.size, state.modified_ns, digest))
            if digest and output in CORRECTABLE
            else (None, None)
        )

    def read_mask(self, record: Record, output: Output) -> Mask:
        """The user's version if there is one, and else ours. Raises `PhotoError`."""
        name = output_path(output, record.stem)
        try:
            return _as_it_looks((self.folder / name).read_bytes())
        except OSError as error:
            raise PhotoError(Cause.UNREADABLE, f"{name}: {error.strerror}") from None
        except PhotoError as error:
            raise PhotoError(Cause.EDITED, f"{name}: {error.detail}") from None

    def states(self, stem: str, outputs: tuple[Output, ...]) -> dict[Output, FileState | None]:
        return {output: self.state(output_path(output, stem)) for output in outputs}

    def prepare(self, delivery: Delivery, contents: Mapping[Output, tuple[bytes, str]], scratch: Path) -> Delivery:
        """Writes each content, which has its fingerprint beside it, to `scratch`. Safe from any thread or machine."""
        files, waiting = dict(delivery.record.files), {}
        for output, (content, fingerprint) in contents.items():
            (path := scratch / uuid.uuid4().hex).write_bytes(content)
            earlier = files[output].digest if output in files else ""
            files[output] = OurFile(
                len(content), os.stat(path).st_mtime_ns, content_digest(content), fingerprint, earlier
            )
            waiting[output] = path
        return delivery._replace(record=replace(delivery.record, files=files), waiting=waiting)

    def deliver(self, delivery: Delivery, journal: Callable[[Record], None]) -> Record:
        """Puts the files in their places. A correction that was saved in the meantime stays, and is noted."""
        record, names = (
            delivery.record,
            {output: output_path(output, delivery.record.stem) for output in delivery.waiting},
        )

        def is_disturbed(output: Output) -> bool:
            return self.state(names[output]) not in (None, delivery.in_the_way.get(output))

        for output, name in names.items():
            file, state, has_changed = record.files[output], self.state(name), is_disturbed(output)
            is_stranger = output not in CORRECTABLE if has_changed else not file.replaces
            # A power cut can leave an empty file, and a lost journal the very one that is about to be written.
            if is_stranger and state and state.size and file_digest(self.folder / name) != file.digest:
                self._set_aside.take_picture(name, record.digest)
        journal(record)
        for output in record.files.keys() & (record.result.omitted if record.result else ()):
            name = output_path(output, record.stem)
            if (state := self.state(name)) and record.files[output].is_in(state):  # It can no longer be told.
                delete_and_prune(self.folder / name, self.folder)
        corrected = False
        for output, path in delivery.waiting.items():
            if output in CORRECTABLE and is_disturbed(output):
                corrected = True
                path.unlink()
            else:
                move_into_place(path, self.folder / names[output])
        if corrected:
            journal(record := self.look(record, self.in_use()))
        return record


def _as_it_looks(content: bytes) -> Mask:
    """Any bright colour marks, and any dark one erases. Scripts also save 0 and 1."""
    if (mask := mask_from_png(content)) is not None:  # Our own files take this much quicker way.
        return mask
    red, green, blue = cv2.split(read_photo(content).rgb)
    levels = cv2.max(cv2.max(red, green), blue)
    refuse_shades(levels)
    return np.asarray(levels > levels.max() // 2)


def _digest_of_pixels(path: Path, otherwise: str) -> str:
    """Empty for a broken file, which is nobody's correction. One that is no picture is kept, and fails its row."""
    content = path.read_bytes()
    try:
        return content_digest(mask_png(_as_it_looks(content)))
    except PhotoError as error:
        return "" if error.cause == Cause.DAMAGED or not content.strip(b"\0") else otherwise
