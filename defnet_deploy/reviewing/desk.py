"""The grader's desk: it shows photos, saves edits, and works off the backlog whenever it is left alone."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from defnet_deploy.errors import DefnetError, blaming_the_photo
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.overrides import is_reason
from defnet_deploy.results.records import NOT_PROCESSED
from defnet_deploy.results.rows import Row
from defnet_deploy.reviewing.backlog import Backlog
from defnet_deploy.reviewing.corrections import change_for
from defnet_deploy.reviewing.edits import Accept, Edit, Exclude, Revert, Undo
from defnet_deploy.reviewing.history import History, step_back_to
from defnet_deploy.reviewing.mirror import Change, Mirror, version_of
from defnet_deploy.reviewing.models import Models
from defnet_deploy.reviewing.pictures import photo_picture
from defnet_deploy.reviewing.problems import explained
from defnet_deploy.reviewing.queue import Filter, Page, Queue
from defnet_deploy.reviewing.refusals import StaleView
from defnet_deploy.reviewing.studio import Scene, Studio
from defnet_deploy.reviewing.views import (
    Figure,
    View,
    corrections_of,
    figure_of,
    reasons_of,
    stored_figure,
    twins_of,
    values_shown,
)
from defnet_deploy.text import printable

logger = logging.getLogger(__name__)

_IDLE_SECONDS, _SECONDS_BETWEEN_TRIES = 2, 10


class Desk:
    """It serves any thread. Photos are named by their ids."""

    def __init__(self, folder: ResultsFolder, models: Models) -> None:
        self._models, self._mirror = models, Mirror(folder)
        self._studio = Studio(models, folder.outputs)
        self._queue, self._history = Queue(self._mirror), History()
        self._backlog = Backlog(self._mirror, None if models.why_uncorrectable else self._studio.pipeline)
        self._lock, self._is_closing = threading.Lock(), threading.Event()
        self._last_used = 0.0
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
            twins = twins_of(row, self._mirror)
            if row.is_outdated:
                self._backlog.add(photo)
        figure = None
        if not problem:
            try:  # This is the slow part, so a photo that is fetched ahead does it without holding up an edit.
                row, figure = self._shown(row)
            except DefnetError as error:
                problem = str(error)
        about = values_shown(row), reasons_of(row), corrections_of(row), row.override.eye, twins
        remarks = printable(problem), printable(self._models.why_uncorrectable)
        return View(entry, version_of(row), progress, can_undo, *about, figure, *remarks)

    def edit(self, photo: str, edit: Edit) -> None:
        """Once this returns, the edit is on disk. If it raises, nothing of it is."""
        mirror = self._mirror
        with self._turn(), mirror.locked():
            self._models.require_same(mirror.run)
            if version_of(row := mirror.row(photo)) != edit.version:
                raise StaleView
            if self._models.why_uncorrectable and not isinstance(edit, Accept | Exclude | Undo):
                raise DefnetError(self._models.why_uncorrectable)
            change = self._change_for(edit, row)
            if change == Change(row.override, {}):
                return
            if change.files.get("mask", b"") is None:
                self._require_way_to_own_mask(row)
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
        try:
            if self._backlog:
                self._catch_up()
        except DefnetError as error:
            logger.warning("%s", error)
        return not self._backlog

    @contextmanager
    def _current(self) -> Iterator[None]:
        with self._lock:
            self._mirror.refresh()
            self._models.require_same(self._mirror.run)
            yield

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Serves the page, for which the backlog makes way."""
        self._last_used = time.monotonic()
        with self._current():
            yield
        self._last_used = time.monotonic()

    def _row_with_mask(self, photo: str) -> tuple[Row, str]:
        """Gives the row, and why it has no mask if one cannot be made either."""
        row = self._mirror.row(photo)
        if not row.record.result:
            return row, explained(row.failure or NOT_PROCESSED)
        if not (row.stale.vessels or row.stale.quality or "mask" in row.stale.outputs):
            return row, ""
        if self._models.why_uncorrectable:
            return row, f"its mask must be made again, but {self._models.why_uncorrectable}"
        with self._mirror.locked() as running:
            row = self._mirror.row(photo)
            try:
                self._require_way_to_own_mask(row)
            except DefnetError as error:
                return row, str(error)
            problem = self._backlog.why_not_made(row, running)
            return self._mirror.row(photo), problem and f"its mask must be made again, but {problem}"

    def _require_way_to_own_mask(self, row: Row) -> None:
        """Raises unless the mask that a correction replaces can be made again."""
        self._studio.canvas(row)
        self._models.require_vessel_model()
        if (given := row.record.given_mask) and not Path(given.path).is_file():
            raise DefnetError(f"the given mask is out of reach: {given.path}")

    def _change_for(self, edit: Edit, row: Row) -> Change:
        override = row.override
        match edit:
            case Accept():
                if row.record.corrections or override.fovea:
                    self._shown(row)  # One that was made by hand may fail the row.
                return Change(override._replace(reviewed=True), {})
            case Exclude():
                if not is_reason(reason := printable(" ".join(edit.reason.split()))):
                    raise DefnetError(f"{reason!r} is no reason; say why the photo is excluded")
                return Change(override._replace(excluded=reason, reviewed=override.reviewed or bool(reason)), {})
            case Revert():
                return Change(override._replace(eye=None, fovea=None), dict.fromkeys(row.record.corrections))
            case Undo():
                return self._history.way_back(row)
        return change_for(edit, self._scene(row), override, self._mirror.records[row.record.image])

    def _shown(self, row: Row) -> tuple[Row, Figure]:
        """Gives the row with the values that belong to its figure, and that figure."""
        if not self._models.why_uncorrectable:
            scene = self._scene(row)
            return scene.measure(row), figure_of(scene, row.record.digest)
        with blaming_the_photo():
            return row, stored_figure(row, self._studio.canvas(row), self._mirror.folder.outputs)

    def _scene(self, row: Row) -> Scene:
        if "mask" not in row.record.files | row.record.corrections:
            raise DefnetError(explained(row.record.failure) if row.record.failure else "this photo has no mask")
        try:
            return self._studio.scene(row)
        except DefnetError as error:
            raise DefnetError(explained(error)) from None

    def _catch_up_when_idle(self) -> None:
        not_before = 0.0
        while not self._is_closing.wait(_IDLE_SECONDS / 4):
            last_used = self._last_used
            if self._backlog and time.monotonic() > max(last_used + _IDLE_SECONDS, not_before):
                with suppress(DefnetError):  # The page shows the same error, and so does `close`.
                    self._catch_up(unless_used_after=last_used)
                if self._backlog and self._last_used == last_used:
                    not_before = time.monotonic() + _SECONDS_BETWEEN_TRIES

    def _catch_up(self, unless_used_after: float = math.inf) -> None:
        with self._current():
            self._backlog.work_off(must_yield=lambda: self._last_used > unless_used_after)
