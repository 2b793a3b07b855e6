"""One `defnet review`: it shows photos, saves edits, and brings the folder up to date whenever the grader pauses."""

import logging
import math
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from defnet_deploy.errors import DefnetError, blaming_the_photo
from defnet_deploy.files import content_digest
from defnet_deploy.imaging.writing import colour_jpeg
from defnet_deploy.results.adoption import up_to_date
from defnet_deploy.results.corrections import Changes
from defnet_deploy.results.overrides import is_reason
from defnet_deploy.results.records import NOT_PROCESSED
from defnet_deploy.results.rows import Row
from defnet_deploy.results.shards import Shard
from defnet_deploy.results.state import FolderState
from defnet_deploy.results.stored_masks import StoredMasks
from defnet_deploy.reviewing.corrections import Change, change_for
from defnet_deploy.reviewing.earlier_visit import aligned_picture, earlier_row, label_of
from defnet_deploy.reviewing.edits import Accept, Edit, Exclude, Redo, Revert, Undo
from defnet_deploy.reviewing.identifiers import version_of
from defnet_deploy.reviewing.models import Models
from defnet_deploy.reviewing.photo_cache import PhotoCache, ShownPhoto
from defnet_deploy.reviewing.pictures import retina_picture
from defnet_deploy.reviewing.problems import explained
from defnet_deploy.reviewing.queue import Filter, Page, Queue
from defnet_deploy.reviewing.refusals import StaleView
from defnet_deploy.reviewing.undo import Steps
from defnet_deploy.reviewing.views import (
    Figure,
    View,
    corrections_of,
    figure_of,
    history_of,
    reasons_of,
    stored_figure,
    twins_of,
    values_shown,
)
from defnet_deploy.screening.updating import corrected_photos, tasks_for, update
from defnet_deploy.studying.job import update_participant
from defnet_deploy.text import printable

logger = logging.getLogger(__name__)

_IDLE_SECONDS, _SECONDS_BETWEEN_TRIES = 2, 10


class _GraderIsBack(DefnetError):
    pass


class ReviewSession:
    """It serves any thread. Photos are named by their ids."""

    def __init__(self, state: FolderState, models: Models, grader: str, *, is_blind: bool) -> None:
        self._state, self._models, self._grader, self._is_blind = state, models, grader, is_blind
        with up_to_date(state):
            self._outdated = {task.record.image for task in tasks_for(state, corrected_photos(state))}
        self._photos, self._queue = PhotoCache(models, state.folder.path), Queue(state, is_blind=is_blind)
        self._undo, self._redo = Steps("undo"), Steps("redo")
        self._table_lags = not state.is_of_old_format and bool(state.history.entries)
        self._lock, self._is_closing = threading.Lock(), threading.Event()
        self._last_used, self._is_another_running = time.monotonic(), False
        self._helper = threading.Thread(target=self._update_when_idle, daemon=True)
        self._helper.start()

    def page(self, wanted: Filter, search: str, after: str | None) -> Page:
        with self._turn():
            return self._queue.page(wanted, search, after)

    def picture(self, photo: str) -> bytes:
        with self._turn():
            row = self._state.row(self._queue.image(photo))
        return colour_jpeg(retina_picture(self._photos.canvas(row)))

    def earlier_picture(self, photo: str) -> bytes:
        with self._turn():
            earlier = earlier_row(self._state, row := self._state.filed_row(self._queue.image(photo)))
        if not earlier or self._models.why_uncorrectable:
            raise DefnetError("this eye has no earlier visit")
        return aligned_picture(self._show(row)[1].found, self._show(earlier)[1].found)

    def view(self, photo: str) -> View:
        state = self._state
        with self._turn(photo):
            stored = row = state.filed_row(image := self._queue.image(photo))
            twins, earlier = twins_of(row, state, self._queue.identical_to(row.record)), earlier_row(state, row)
            can_undo, can_redo = self._undo.has_one(row), self._redo.has_one(row)
            history = history_of(state.history.entries_for(row.record))
            if row.record.result and row.stale:
                self._outdated.add(image)
        figure, problem = None, ""
        try:  # This is the slow part, so a photo that is fetched ahead does it without holding up an edit.
            row, figure = self._shown(row)
        except DefnetError as error:
            problem = str(error)
        with self._lock:
            if state.corrections(stored.record) == stored.corrections:
                self._queue.note(row)
            entry, progress = self._queue.entry(row), self._queue.progress()
        return View(
            entry=entry,
            version=version_of(row),
            progress=progress,
            can_undo=can_undo,
            can_redo=can_redo,
            history=history,
            earlier_visit=label_of(earlier) if earlier else "",
            values=values_shown(row, is_blind=self._is_blind),
            reasons=reasons_of(row),
            corrections=corrections_of(row),
            stated_eye=row.corrections.eye,
            identical_to=twins,
            figure=figure,
            problem=printable(problem),
            why_uncorrectable=printable(self._models.why_uncorrectable),
        )

    def edit(self, photo: str, edit: Edit) -> str:
        """Gives the photo's new version. Once this returns, the edit is on disk. If it raises, nothing of it is."""
        state = self._state
        with self._turn(photo) as running:
            if version_of(row := state.filed_row(self._queue.image(photo))) != edit.version:
                raise StaleView
            if self._models.why_uncorrectable and not isinstance(edit, Accept | Exclude | Undo | Redo):
                raise DefnetError(self._models.why_uncorrectable)
            if not row.record.digest:
                raise DefnetError("no run has read this photo yet; run `defnet segment`, or use overrides.csv")
            wanted, files = self._change_for(edit, row)
            if not (changes := row.corrections.differences(wanted)):
                return edit.version
            if "mask" in changes:
                self._require_models_mask(row)
            self._save(row, changes, files, running)
            (self._redo if isinstance(edit, Undo) else self._undo).push_reverse_of(row, changes)
            if isinstance(edit, Undo | Redo):
                (self._undo if isinstance(edit, Undo) else self._redo).pop(row)
            else:
                self._redo.clear(row)
            return version_of(state.filed_row(row.record.image))

    def close(self) -> bool:
        """Brings the folder up to date, and says whether all has caught up."""
        self._is_closing.set()
        self._helper.join()
        try:
            self._update()
        except DefnetError as error:
            logger.warning("%s", error)
        return not self._lags

    @property
    def _lags(self) -> bool:
        return self._table_lags or bool(self._outdated and not self._models.why_uncorrectable)

    @contextmanager
    def _current(self, images: Iterable[str] = ()) -> Iterator[list[Shard]]:
        """Locks the folder, and takes in what others have done to it, and to these photos' files."""
        with self._lock:
            entries = len(self._state.history.entries)
            with up_to_date(self._state, images) as running:
                self._models.require_same(self._state.run)
                self._is_another_running = bool(running)
                try:
                    yield running
                finally:
                    if len(self._state.history.entries) > entries and not self._state.is_of_old_format:
                        self._outdated.update(self._queue.edited_since(entries))
                        self._table_lags = True

    @contextmanager
    def _turn(self, photo: str | None = None) -> Iterator[list[Shard]]:
        """Serves the page, for which updating makes way."""
        self._last_used = time.monotonic()
        with self._current(self._queue.known(photo)) as running:
            yield running
        self._last_used = time.monotonic()

    def _save(self, row: Row, changes: Changes, files: Iterable[bytes], running: list[Shard]) -> None:
        state = self._state
        try:
            if state.is_of_old_format:  # First, so that this edit holds for identical photos too.
                state.save(running)
            for content in files:
                state.history.add_drawing(content_digest(content), content)
            state.enter(row.record, self._grader, changes, is_blind=self._is_blind)
            state.save(running)
        except OSError:
            state.read()
            raise
        self._table_lags = True

    def _require_models_mask(self, row: Row) -> None:
        """Raises unless the mask that a correction replaces can be made again."""
        self._photos.canvas(row)
        self._models.require_vessel_model()
        if (given := row.record.given_mask) and not Path(given.path).is_file():
            raise DefnetError(f"the given mask is out of reach: {given.path}")

    def _change_for(self, edit: Edit, row: Row) -> Change:
        match edit:
            case Accept():
                if row.record.result or row.is_unprocessed:
                    self._shown(row)  # No one accepts what they cannot see. A photo that has failed shows why.
                    if not edit.saw_photo:
                        raise StaleView
                return Change({"reviewed": row.review_mark})
            case Exclude():
                if not is_reason(reason := printable(" ".join(edit.reason.split()))):
                    raise DefnetError(f"{reason!r} is no reason; say why the photo is excluded")
                return Change({"excluded": reason, "reviewed": row.review_mark} if reason else {"excluded": None})
            case Revert():
                return Change(
                    dict.fromkeys(
                        ("mask", "arteries", "veins", "disc", "eye", "fovea", "quality", "calibre_quality", "markings")
                    )
                )
            case Undo():
                return Change(self._undo.next(row))
            case Redo():
                return Change(self._redo.next(row))
        return change_for(edit, self._show(row)[1], row.corrections, self._state.stated_eye(row.record.image))

    def _shown(self, row: Row) -> tuple[Row, Figure]:
        """Gives the row with the values that belong to its figure, and that figure."""
        if not self._models.why_uncorrectable:
            row, shown = self._show(row)
            return row, figure_of(shown, row.record.digest)
        if not row.record.result:
            raise DefnetError(self._why_no_result(row))
        if not row.path("mask"):
            raise DefnetError(f"its mask must be made again, but {self._models.why_uncorrectable}")
        with blaming_the_photo():
            return row, stored_figure(row, self._photos.canvas(row), StoredMasks(self._state.folder.path, row.record))

    def _show(self, row: Row) -> tuple[Row, ShownPhoto]:
        if not row.record.result:
            raise DefnetError(self._why_no_result(row))
        try:
            return self._photos.show(row)
        except DefnetError as error:
            raise DefnetError(explained(error)) from None

    def _why_no_result(self, row: Row) -> str:
        if row.is_unprocessed and self._is_another_running:
            return "another run is at work in this folder, and has not got to this photo yet"
        return explained(row.failure or NOT_PROCESSED)

    def _update_when_idle(self) -> None:
        not_before = 0.0
        while not self._is_closing.wait(_IDLE_SECONDS / 4):
            last_used = self._last_used
            if self._lags and time.monotonic() > max(last_used + _IDLE_SECONDS, not_before):
                with suppress(DefnetError):  # The page shows the same error, and so does `close`.
                    self._update(unless_used_after=last_used)
                if self._lags and self._last_used == last_used:
                    not_before = time.monotonic() + _SECONDS_BETWEEN_TRIES

    def _update(self, unless_used_after: float = math.inf) -> None:
        """Does as `report` does, but a photo at a time, so that it can make way."""

        def make_way() -> None:
            if self._last_used > unless_used_after:
                raise _GraderIsBack

        def watched(items: Iterable[object]) -> Iterator[object]:
            for item in items:
                make_way()
                yield item

        state = self._state
        for image in () if self._models.why_uncorrectable else sorted(self._outdated):
            make_way()
            with self._current([image]) as running:
                if running:
                    break
                if tasks := tasks_for(state, [image]):
                    update(state, tasks, self._models.threads)
                    self._table_lags = True
                update_participant(state, image, self._models.threads)
                self._queue.note(state.filed_row(image))
                if not state.row(image).is_outdated:
                    self._outdated.discard(image)
        if self._table_lags:
            with self._current():
                state.write_table(watched)
                self._table_lags = False
