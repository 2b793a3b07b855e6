"""A run over a folder: find what is left to do, do it, and keep every result as it comes."""

from collections import Counter
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Protocol

from defnet_deploy.errors import DefnetError
from defnet_deploy.results.folder import Destination, ResultsFolder
from defnet_deploy.results.journal import appending
from defnet_deploy.results.naming import stem_namer
from defnet_deploy.results.records import FileState, Record, Run
from defnet_deploy.results.shards import Shard
from defnet_deploy.screening.discovery import Listing
from defnet_deploy.screening.worker import Task


class Executor(Protocol):
    def run(self, tasks: list[Task], destination: Destination) -> Generator[Record, None, None]: ...

    def close(self) -> None: ...


@dataclass
class Summary:
    total: int
    resumed: int = 0
    done: int = 0
    poor: int = 0
    failed: Counter[str] = field(default_factory=Counter)
    other_rows: int = 0
    """Rows in results.csv from other shards, or for photos that were not among this run's inputs."""
    interrupted: bool = False

    @property
    def finished(self) -> int:
        return self.resumed + self.done + self.failed.total()


OnProgress = Callable[[Summary, Record | None], None]


def screen(
    listing: Listing,
    folder: ResultsFolder,
    run: Run,
    executor: Executor,
    *,
    shard: Shard,
    overwrite: bool,
    on_progress: OnProgress,
) -> Summary:
    images = list(filter(shard.holds, listing.images))
    summary = Summary(len(images))
    folder.check_apart_from(listing.root, listing.images)
    with folder.claim(run, shard, overwrite=overwrite) as run:
        redone = _plan(images, listing, folder, run, summary, overwrite=overwrite)
        stem = stem_namer(listing.images)
        tasks = [Task(image, stem(image)) for image in images if image in redone]
        destination = Destination(run, ResultsFolder(folder.path.resolve()), shard)
        on_progress(summary, None)
        try:
            with appending(folder.journal(shard)) as append, closing(executor.run(tasks, destination)) as records:
                for record in records:
                    earlier = redone.pop(record.image, None)
                    if not _still_stands(earlier, record, folder):
                        append(record)
                        if earlier and earlier.result:
                            folder.remove_outputs(earlier.result, unless_in=record.result)
                    _count(record, summary)
                    on_progress(summary, record)
        except KeyboardInterrupt:
            summary.interrupted = True
        except (OSError, DefnetError) as error:
            with suppress(OSError):
                folder.rebuild_table()
            cause = f"cannot write to {folder.path}: {error.strerror}" if isinstance(error, OSError) else error
            raise DefnetError(f"{cause}. Finished photos are kept; the same command goes on from there") from None
        own = set(images)
        summary.other_rows = sum(record.image not in own for record in folder.rebuild_table())
    return summary


def _plan(
    images: list[str], listing: Listing, folder: ResultsFolder, run: Run, summary: Summary, *, overwrite: bool
) -> dict[str, Record | None]:
    """The photos to segment, each with the record that it will replace."""
    records = folder.read_records()
    redone = {}
    for image in images:
        record = records.get(image)
        result = record.result if record else None
        if (
            record
            and result
            and not overwrite
            and record.file_state == FileState.of(f"{listing.root}/{image}")
            and run.save <= result.sizes.keys()
            and (result.measurements or not run.measure)
            and folder.is_whole(result)
        ):
            summary.resumed += 1
            summary.poor += bool(result.quality.reason)
        else:
            redone[image] = record
    return redone


def _still_stands(earlier: Record | None, record: Record, folder: ResultsFolder) -> bool:
    """A photo that is out of reach, or fails although it has not changed, does not lose its good result."""
    if record.result or not (earlier and earlier.result):
        return False
    return record.file_state in (None, earlier.file_state) and folder.is_whole(earlier.result)


def _count(record: Record, summary: Summary) -> None:
    if record.failure:
        summary.failed[record.failure.cause] += 1
    if record.result:
        summary.done += 1
        summary.poor += bool(record.result.quality.reason)
