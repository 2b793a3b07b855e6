"""The last few photos that were shown, decoded and with the values of their stages."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from defnet_deploy.errors import Cause, DefnetError, PhotoError, blaming_the_photo
from defnet_deploy.files import content_digest
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.results.photo_work import PhotoWork
from defnet_deploy.results.records import FileState
from defnet_deploy.results.rows import Row
from defnet_deploy.results.stage import Stage, needed_for
from defnet_deploy.results.stages import Stages
from defnet_deploy.reviewing.models import Models
from defnet_deploy.reviewing.vessels import Traced, list_vessels
from defnet_deploy.segmentation import Anatomy, Segmentation

_KEPT = 4


@dataclass(frozen=True, eq=False)
class ShownPhoto:
    """A photo with all that is found in it."""

    canvas: Canvas
    anatomy: Anatomy
    vessels: list[Traced]
    """The page names a vessel by its place here."""

    @classmethod
    def of(cls, found: Segmentation) -> "ShownPhoto":
        assert found.anatomy
        return cls(found.canvas, found.anatomy, list_vessels(found.anatomy.survey))


class _Entry(NamedTuple):
    work: PhotoWork
    lock: threading.Lock


class PhotoCache:
    """It writes nothing, and serves any thread. Its methods raise `DefnetError` for a photo that cannot be shown."""

    def __init__(self, models: Models, folder: Path) -> None:
        self._models, self._folder = models, folder
        self._read = lru_cache(_KEPT)(self._decode)

    def canvas(self, row: Row) -> Canvas:
        return self._entry(row).work.canvas

    def show(self, row: Row) -> tuple[Row, ShownPhoto]:
        """Gives the row as the table will have it, once that has caught up, and the photo with those results."""
        (work, lock), graph, record = self._entry(row), row.graph, row.record
        shown = Stage("shown photo", 0, (graph.anatomy,), ShownPhoto.of)
        try:
            with lock, blaming_the_photo():
                values = work.evaluator(graph, record, self._folder)
                photo, made = values[shown], work.make(graph, record, self._folder, outputs=())
                values.keep_only(needed_for((shown, graph.quality, graph.measurements)))
        except PhotoError as error:
            if error.cause == Cause.NOT_PROCESSED:
                self._models.require_vessel_model()
            raise
        measured = Row(replace(record, result=made.result, failure=None), row.corrections, Stages(row.run), files=False)
        measured.filing = row.filing
        return measured, photo

    def _entry(self, row: Row) -> _Entry:
        path = Path(row.run.input, row.record.image)
        return self._read(path, FileState.of(path), row.record.digest)

    def _decode(self, path: Path, state: FileState | None, digest: str) -> _Entry:
        """`state` only keeps a changed file from being taken for the cached one."""
        try:
            content = path.read_bytes()
        except OSError as error:
            raise DefnetError(
                f"the photo is out of reach: {path}: {error.strerror}."
                " Connect its disk; or if it has moved, run `defnet segment` on its new place"
            ) from None
        if content_digest(content) != digest:
            raise DefnetError("the photo has changed since it was segmented; run `defnet segment`")
        with blaming_the_photo():
            work = PhotoWork(content, self._models.run, self._models.threads.segmenter.pipeline)
        return _Entry(work, threading.Lock())
