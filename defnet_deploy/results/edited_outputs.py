"""Takes into the history what a person has done to the output files: a saved mask corrects, and a deleted one drops."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TypeAlias

from msgspec.structs import replace

from defnet_deploy.errors import DefnetError, PhotoError
from defnet_deploy.files import content_digest, file_digest
from defnet_deploy.imaging.markings import check_size
from defnet_deploy.results.history import drawings_in
from defnet_deploy.results.identities import is_in_place
from defnet_deploy.results.naming import CORRECTABLE, Output, output_path
from defnet_deploy.results.outputs import mask_digest
from defnet_deploy.results.records import FileState, OutputFile, Record
from defnet_deploy.results.state import FolderState

Places: TypeAlias = Mapping[Output, str | None]
"""Where those of a photo's outputs lie that are not under its record's stem."""
ADOPTED, DROPPED = "Kept in corrections/", "Back to the model's, since you deleted or restored"
_POSTPONED = "Not acted on while its photo is not in place"
_SUPERSEDED = "Replaced by the correction of an identical photo"
_BY = "an output file"


def adopt_outputs(state: FolderState, images: Iterable[str], renamed: Mapping[str, Places] | None = None) -> None:
    """Brings these photos' records up to date with their files. `renamed` has those that now bear another name."""
    adoption = _Adoption(state, renamed or {})
    for record in filter(None, map(state.records.get, images)):
        if record.stem and (files := adoption.files_of(record)) != record.files:
            state.revise(record.revised(files=files))


class _Adoption:
    def __init__(self, state: FolderState, renamed: Mapping[str, Places]) -> None:
        self._state, self._renamed, self._outputs = state, renamed, state.folder.outputs
        self._in_use = self._outputs.in_use()
        self._adopted: dict[str, str] = {}
        """Each new drawing's name, by its digest."""

    def files_of(self, record: Record) -> dict[Output, OutputFile]:
        files, places = {}, self._renamed.get(record.image, {})
        for output in dict.fromkeys((*record.files, *self._in_use)):
            name = places.get(output, output_path(output, record.stem))
            now, known = self._outputs.state(name) if name else None, record.files.get(output)
            if not (name and now):
                file = self._gone(record, output, known) if known and known.drawing else None
            elif known and known.is_in(now) and not self._is_forgotten(record, known):
                file = known
            elif output in CORRECTABLE:
                file = self._saved(record, output, name, now, known)
            else:
                file = known and _recognised(known, now, file_digest(self._outputs.folder / name))
            if file:
                files[output] = file
        return files

    def _is_forgotten(self, record: Record, file: OutputFile) -> bool:
        """Whether it shows a correction that the history lacks, as in a copy of the folder without corrections/."""
        return bool(file.drawing) and file.drawing not in drawings_in(self._state.history.entries_for(record))

    def _gone(self, record: Record, output: Output, known: OutputFile) -> OutputFile | None:
        if known.drawing != self._state.corrections(record).drawings.get(output):
            return None
        return None if self._has_dropped(record, output, output_path(output, record.stem)) else known

    def _saved(
        self, record: Record, output: Output, name: str, now: FileState, known: OutputFile | None
    ) -> OutputFile | None:
        state, path = self._state, self._outputs.folder / name
        try:
            check_size(path)
            content = path.read_bytes()
        except (OSError, PhotoError) as error:
            cause = error.detail if isinstance(error, PhotoError) else error.strerror
            raise DefnetError(f"{path} cannot be read: {cause}; mend it, or delete it") from None
        digest, ours = content_digest(content), None if not known or self._is_forgotten(record, known) else known
        if ours and (file := _recognised(ours, now, digest)):
            return file
        if (pixels := mask_digest(content)) is None:  # A broken file is nobody's correction.
            return None
        if ours and pixels and (file := _recognised(ours, now, pixels)):
            return file
        if known and pixels and pixels == known.models_digest:
            return (
                OutputFile(now.size, now.modified_ns, pixels, "") if self._has_dropped(record, output, name) else known
            )
        if not self._others_files.isdisjoint((digest, pixels)) and not self._is_in_place(record):
            state.remarks[_POSTPONED].append(name)  # It may have been moved there along with its own photo.
            return known

        if digest != (current := state.corrections(record).drawings.get(output)):
            if current in self._adopted and not state.is_of_old_format:
                state.remarks[_SUPERSEDED].append(self._adopted[current])
            state.history.add_drawing(digest, path)
            state.enter(record, _BY, {output: digest})  # type: ignore[dict-item]
            state.remarks[ADOPTED].append(name)
            self._adopted[digest] = name
        return OutputFile(now.size, now.modified_ns, digest, "", "", digest, known.of_the_model if known else "")

    def _has_dropped(self, record: Record, output: Output, name: str) -> bool:
        """Drops the correction, unless its photo has moved: then its file may only have gone with it."""
        if not self._is_in_place(record):
            self._state.remarks[_POSTPONED].append(name)
            return False
        if output in self._state.corrections(record).drawings:
            self._state.enter(record, _BY, {output: None})  # type: ignore[dict-item]
            self._state.remarks[DROPPED].append(name)
        return True

    def _is_in_place(self, record: Record) -> bool:
        return record.image in self._renamed or is_in_place(record, self._state.run.input)

    @cached_property
    def _others_files(self) -> set[str]:
        return {file.digest for record in self._state.records.values() for file in record.files.values()} - {""}


def _recognised(known: OutputFile, now: FileState, digest: str) -> OutputFile | None:
    """The record of a file that was only touched, or of the one before it, which a kill has left in place."""
    if digest == known.digest or (not known.digest and known.size == now.size):  # Formats 1 and 2 knew only sizes.
        return replace(known, size=now.size, modified_ns=now.modified_ns)
    return OutputFile(now.size, now.modified_ns, digest, "") if digest and digest == known.replaces else None
