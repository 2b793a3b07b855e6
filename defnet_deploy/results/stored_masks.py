"""Reads the masks that one photo has on disk: its outputs, the drawings of its corrections, and a given one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from defnet_deploy.analysis.drawings import check_disc, checked_mask
from defnet_deploy.arrays import Mask
from defnet_deploy.errors import Cause, PhotoError
from defnet_deploy.files import content_digest
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.imaging.markings import read_drawing, read_marking
from defnet_deploy.results.history import drawing_path
from defnet_deploy.results.naming import Output, output_path
from defnet_deploy.results.records import FileState, Record


class Drawing(NamedTuple):
    """A person's file, and the mask that it shows."""

    content: bytes
    mask: Mask


@dataclass(frozen=True)
class StoredMasks:
    """Its methods raise `PhotoError`."""

    folder: Path
    record: Record

    def is_as_recorded(self, output: Output) -> bool:
        state = FileState.of(self.folder / output_path(output, self.record.stem))
        return bool(state and self.record.files[output].is_in(state))

    def output(self, output: Output) -> Mask:
        with _naming(name := output_path(output, self.record.stem), Cause.EDITED):
            return read_drawing((self.folder / name).read_bytes())

    def drawing(self, photo: Canvas, output: Output, digest: str) -> Drawing:
        """Checks that it fits the photo. Messages name the output, since that is where a person mends it."""
        with _naming(drawing_path(digest), Cause.EDITED):
            content = (self.folder / drawing_path(digest)).read_bytes()
        name = output_path(output, self.record.stem or self.record.image)
        if content_digest(content) != digest:
            raise PhotoError(Cause.EDITED, f"{drawing_path(digest)} was changed; save it as {name} instead")
        try:
            with _naming(name, Cause.EDITED):
                mask = read_drawing(content)
            mask = checked_mask(mask, photo, name, Cause.EDITED)
            if output == "disc":
                check_disc(mask, photo, name, Cause.EDITED)
        except PhotoError as error:
            raise PhotoError(error.cause, f"{error.detail}; mend it, or delete it to start again") from None
        return Drawing(content, mask)

    def given(self, photo: Canvas, digest: str) -> Mask:
        assert self.record.given_mask
        with _naming(path := self.record.given_mask.path, Cause.GIVEN):
            marked = read_marking(Path(path), shades_are_probabilities=True)
        return checked_mask(marked, photo, path, Cause.GIVEN)


@contextmanager
def _naming(name: str, cause: Cause) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PhotoError(cause, f"{name}: {error.strerror}") from None
    except PhotoError as error:
        raise PhotoError(cause, f"{name}: {error.detail}") from None
