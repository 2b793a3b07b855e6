"""The grader's desk: it shows photos, saves edits, and works off the backlog whenever it is left alone."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from defnet_deploy.errors import DefnetError
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.overrides import is_reason
from defnet_deploy.results.rows import Row
from defnet_deploy.reviewing.backlog import Backlog
from defnet_deploy.reviewing.corrections import change_for
from defnet_deploy.reviewing.edits import Accept, Edit, Exclude, Revert, SetEye, Undo
from defnet_deploy.reviewing.history import History, step_back_to
from defnet_deploy.reviewing.mirror import Change, Mirror, version_of
from defnet_deploy.reviewing.models import Models
from defnet_deploy.reviewing.pictures import photo_picture
from defnet_deploy.reviewing.queue import Filter, Page, Queue
from defnet_deploy.reviewing.refusals import StaleView
from defnet_deploy.reviewing.studio import Studio
from defnet_deploy.reviewing.views import View, corrections_of, figure_of, reasons_of, values_shown
from defnet_deploy.text import printable

logger = logging.getLogger(__name__)

_IDLE_SECONDS, _SECONDS_BETWEEN_TRIES = 2, 10


class Desk:
    """It serves any thread. Photos are named by their ids."""

    def __init__(self, folder: ResultsFolder, models: Models) -> None:
        self._models, self._mirror = models, Mirror(folder)
        self._studio = Studio(models, folder.outputs)
        self._queue, self._history = Queue(self._mirror), History()
        self._backlog = Backlog(self._mirror, self._studio.pipeline)
        self._lock, self._is_closing = threading.Lock(), threading.Event()
        self._idle_at = 0.0
        self._helper = threading.Thread(target=self._catch_up_when_idle, daemon=True)
        self._helper.start()

    def page(self, wanted: Filter, search: str, after: str | None) -> Page:
        with self._turn():
            return self._queue.page(wanted, search, after)

    def picture(self, photo: str) -> bytes:
        with self._turn():
            row = self._mirror.row(photo)
        return photo_picture(self._studio.canvas(row))

    def view(self, photo: str) -> View:
        with self._turn():
            row, problem = self._row_with_mask(photo)
            entry, progress, can_undo = self._queue.entry(row), self._queue.progress(), self._history.can_undo(row)
            if row.is_outdated:
                self._backlog.add(photo)
        figure = None
        if not problem:
            try:  # This is the slow part, so a photo that is fetched ahead does it without holding up an edit.
                scene = self._studio.scene(row)
                row, figure = scene.measure(row), figure_of(scene, row.record.digest)
            except DefnetError as error:
                problem = str(error)
        about = values_shown(row), reasons_of(row), corrections_of(row), row.override.eye
        return View(entry, version_of(row), progress, can_undo, *about, figure, printable(problem))

    def edit(self, photo: str, edit: Edit) -> None:
        """Once this returns, the edit is on disk. If it raises, nothing of it is."""
        mirror = self._mirror
        with self._turn(), mirror.locked():
            self._models.require_same(mirror.run)
            if version_of(row := mirror.row(photo)) != edit.version:
                raise StaleView
            change = self._change_for(edit, row)
            if change == Change(row.override, {}):
                return
            if change.files.get("mask", b"") is None:
                self._studio.canvas(row)
                self._models.require_own_mask(row.record)
            elif "mask" in change.files:
                self._models.require_vessel_model()
            step = step_back_to(row, change, mirror.folder.outputs)
            mirror.save(row.record, change)
            self._backlog.add(photo)
            if isinstance(edit, Undo):
                self._history.drop_last(row)
            else:
                self._history.add(step, mirror.row(photo))

    def close(self) -> bool:
        """Works off the backlog, and says whether all has caught up."""
        self._is_closing.set()
        self._helper.join()
        with self._lock:
            self._catch_up(yielding=False)
        return not self._backlog

    @contextmanager
    def _turn(self) -> Iterator[None]:
        self._idle_at = time.monotonic() + _IDLE_SECONDS
        with self._lock:
            self._mirror.refresh()
            self._models.require_same(self._mirror.run)
            yield
        self._idle_at = time.monotonic() + _IDLE_SECONDS

    def _row_with_mask(self, photo: str) -> tuple[Row, str]:
        """Gives the row, and why it has no mask if one cannot be made either."""
        row = self._mirror.row(photo)
        if not row.record.result:
            return row, str(row.failure)
        if not (row.stale.vessels or row.stale.quality or "mask" in row.stale.outputs):
            return row, ""
        with self._mirror.locked() as running:
            row = self._mirror.row(photo)
            try:
                self._studio.canvas(row)
                if row.stale.needs_own_mask(row.record):
                    self._models.require_own_mask(row.record)
            except DefnetError as error:
                return row, str(error)
            problem = self._backlog.why_not_made(row, running)
            return self._mirror.row(photo), problem and f"its mask must be made again, but {problem}"

    def _change_for(self, edit: Edit, row: Row) -> Change:
        override = row.override
        match edit:
            case Accept():
                return Change(override._replace(reviewed=True), {})
            case Exclude():
                if not is_reason(reason := printable(" ".join(edit.reason.split()))):
                    raise DefnetError(f"{reason!r} is no reason; say why the photo is excluded")
                return Change(override._replace(excluded=reason, reviewed=override.reviewed or bool(reason)), {})
            case SetEye():
                return Change(override._replace(eye=edit.eye), {})
            case Revert():
                return Change(override._replace(eye=None, fovea=None), dict.fromkeys(row.record.corrections))
            case Undo():
                return self._history.way_back(row)
        if "mask" not in row.record.files | row.record.corrections:
            raise DefnetError("this photo has no mask to correct")
        return change_for(edit, self._studio.scene(row), override, self._mirror.records[row.record.image])

    def _catch_up_when_idle(self) -> None:
        while not self._is_closing.wait(_IDLE_SECONDS / 4):
            if self._backlog and time.monotonic() > self._idle_at:
                with self._lock:
                    self._catch_up(yielding=True)
                    if self._backlog and time.monotonic() > self._idle_at:
                        self._idle_at = time.monotonic() + _SECONDS_BETWEEN_TRIES

    def _catch_up(self, *, yielding: bool) -> None:
        if not self._backlog:
            return
        try:
            self._mirror.refresh()
            self._models.require_same(self._mirror.run)
            self._backlog.work_off(lambda: yielding and time.monotonic() < self._idle_at)
        except DefnetError as error:
            if not yielding:  # While the page is open, it shows the same error.
                logger.warning("%s", error)
