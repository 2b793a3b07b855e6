"""The last few photos that were shown, decoded and with the values of their stages."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from defnet_deploy.errors import Cause, DefnetError, PhotoError, blaming_the_photo
from defnet_deploy.imaging.canvases.canvas import Canvas
from defnet_deploy.results.corrections import Corrections
from defnet_deploy.results.identities import read_recorded
from defnet_deploy.results.photo_work import PhotoWork
from defnet_deploy.results.records import FileState, Record
from defnet_deploy.results.rows import Row
from defnet_deploy.results.stage import Stage, needed_for
from defnet_deploy.results.stages import Stages
from defnet_deploy.reviewing.markings import Markings
from defnet_deploy.reviewing.models import Models
from defnet_deploy.reviewing.vessels import TracedVessels
from defnet_deploy.segmentation import Anatomy, Segmentation

_KEPT = 4


@dataclass(frozen=True, eq=False)
class ShownPhoto:
    """A photo with all that is found in it."""

    found: Segmentation
    traced: TracedVessels
    markings: Markings

    @property
    def canvas(self) -> Canvas:
        return self.found.canvas

    @property
    def anatomy(self) -> Anatomy:
        assert self.found.anatomy
        return self.found.anatomy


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
        (work, lock), graph, record, stages = self._entry(row), row.graph, row.record, Stages(row.run)
        try:
            with lock, blaming_the_photo():
                values = work.evaluator(graph, record, self._folder)
                found, made = values[graph.anatomy], work.make(graph, record, self._folder, outputs=())
                # Another backend may trace the same masks a little otherwise. The marks then stay, as plain drawings.
                for markings in (Markings.of(row.corrections), Markings.none_on(row.corrections)):
                    unmarked = stages.of(record, Corrections(*markings.base))
                    tracing = Stage("traced vessels", 0, (unmarked.anatomy,), TracedVessels.of)
                    if markings.vessels_digest in ("", values[tracing].digest):
                        break
                photo = ShownPhoto(found, values[tracing], markings)
                values.keep_only(needed_for((tracing, graph.quality, graph.measurements)))
        except PhotoError as error:
            if error.cause == Cause.NOT_PROCESSED:
                self._models.require_vessel_model()
            raise
        measured = Row(replace(record, result=made.result, failure=None), row.corrections, stages, files=False)
        measured.filing = row.filing
        return measured, photo

    def _entry(self, row: Row) -> _Entry:
        record = row.record
        return self._read(row.run.input, record.image, record.digest, FileState.of(Path(row.run.input, record.image)))

    def _decode(self, root: str, image: str, digest: str, state: FileState | None) -> _Entry:
        try:
            content = read_recorded(Record(image, state, 0, digest), root)
        except PhotoError as error:
            raise DefnetError(error.detail) from None
        with blaming_the_photo():
            work = PhotoWork(content, self._models.run, self._models.threads.segmenter.pipeline)
        return _Entry(work, threading.Lock())
