"""What follows from edits and need not keep the grader waiting: the journal, the other outputs and the table."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from defnet_deploy.errors import DefnetError, blaming_the_photo
from defnet_deploy.pipeline import Pipeline
from defnet_deploy.results.outputs import Delivery
from defnet_deploy.results.plan import Task
from defnet_deploy.results.rows import Row
from defnet_deploy.results.shards import Shard
from defnet_deploy.reviewing.mirror import Mirror
from defnet_deploy.reviewing.refusals import UnknownPhoto
from defnet_deploy.screening.worker import Worker


class _Postponed(DefnetError):
    """The grader is back."""


class Backlog:
    def __init__(self, mirror: Mirror, pipeline: Pipeline | None) -> None:
        """Without a pipeline, only the table follows."""
        self._mirror, self._pipeline = mirror, pipeline
        self._photos: set[str] = set()
        self._table_lags = False

    def __bool__(self) -> bool:
        return bool(self._photos) or self._table_lags

    def add(self, photo: str) -> None:
        if self._pipeline:
            self._photos.add(photo)
        self._table_lags = True

    def work_off(self, must_yield: Callable[[], bool]) -> None:
        """Gives up at once if `must_yield`. A photo stays while a run holds it, or while it cannot be made."""

        def check() -> None:
            if must_yield():
                raise _Postponed

        def watched(rows: Iterable[Row]) -> Iterator[Row]:
            for row in rows:
                check()
                yield row

        mirror = self._mirror
        with suppress(_Postponed), mirror.locked() as running:
            for photo in sorted(self._photos):
                check()
                with suppress(UnknownPhoto):
                    if self.why_not_made(mirror.row(photo), running, check):
                        continue
                self._photos.remove(photo)
            if self._table_lags:
                mirror.folder.write_table(
                    mirror.run, mirror.records, [*mirror.images.values()], mirror.overrides, watched
                )
                self._table_lags = False

    def why_not_made(self, row: Row, running: list[Shard], check: Callable[[], None] = lambda: None) -> str:
        """Runs the photo's stale stages as `measure` would, and gives an empty text if it could. Needs the lock."""
        mirror, folder, record = self._mirror, self._mirror.folder, row.record
        is_as_journalled = record is mirror.records.get(record.image)
        if not record.result or (is_as_journalled and not (row.stale or record.failure)):
            return ""
        if any(shard.holds(record.image) for shard in running):
            return "another run is at work in this folder; wait for it"
        if "mask" in row.stale.outputs and record.digest in folder.journal.read_withdrawn():
            return "this photo, or one identical to it, was withdrawn, so it is not segmented again"
        if not is_as_journalled:  # Whatever becomes of the rest, the table must not keep the old values.
            mirror.journal(record)
            self._table_lags = True

        def execute(job: Callable[..., Delivery]) -> Delivery:
            with blaming_the_photo():
                return job(self._pipeline, lambda stage: check())

        with folder.reserved(Shard()):
            worker = Worker(mirror.run, folder.outputs, folder.scratch(Shard()))
            delivery = worker(Task(record, record.stem, row.override.fovea), execute)
            if failure := delivery.record.failure:
                return str(failure)
            folder.outputs.deliver(delivery, mirror.journal)
        self._table_lags = True
        return ""
