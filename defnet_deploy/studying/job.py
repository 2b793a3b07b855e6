"""A study from start to end: name the photos, compare what is lacking, and write the tables."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from defnet_deploy.errors import DefnetError
from defnet_deploy.execution.executor import Executor
from defnet_deploy.results.adoption import up_to_date
from defnet_deploy.results.rows import Row
from defnet_deploy.results.shards import Shard
from defnet_deploy.results.state import FolderState
from defnet_deploy.results.study.store import Settings
from defnet_deploy.screening.updating import corrected_photos, tasks_for, update
from defnet_deploy.studying.comparisons import EyeTask, eye_tasks, run_comparisons
from defnet_deploy.studying.naming import Naming, name_photos


@dataclass
class StudySummary:
    """How far a study has got."""

    naming: Naming
    tasks: list[EyeTask]
    done: int = 0
    pairs: int = 0
    failures: dict[str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    """The table, as it was last written."""
    interrupted: bool = False


def plan_study(state: FolderState, settings: Settings, shard: Shard) -> StudySummary:
    """Writes nothing. The state then has the study with those settings."""
    naming = name_photos(state, settings)
    study = state.take_study(naming.settings)
    rows = (state.row(image) for each, images in study.images_of.items() if shard.holds(each) for image in images)
    return StudySummary(naming, eye_tasks(study.file(rows)))


def run_study(
    state: FolderState,
    settings: Settings,
    shard: Shard,
    open_executor: Callable[[], Executor],
    on_progress: Callable[[StudySummary], None],
) -> StudySummary:
    """`open_executor` may be called more than once, and is called only if there is work."""
    folder = state.folder
    with ExitStack() as held:
        with up_to_date(state) as running:
            if any(shard.overlaps(other) for other in running):
                raise DefnetError(f"another run is writing to {folder.name}; wait for it")
            name_photos(state, settings)  # A bad pattern or table stops it before anything changes.
            if not running and (corrected := tasks_for(state, corrected_photos(state))):
                update(state, corrected, open_executor())
            summary = plan_study(state, settings, shard)
            executor = open_executor() if summary.tasks else None
            folder.study.write_settings(summary.naming.settings)
            summary.rows = state.write_table()
            held.enter_context(folder.reserved(shard))
        if executor:
            _compare(summary, state, shard, executor, on_progress)
            with up_to_date(state, ()):
                summary.rows = state.write_table()
    return summary


def _compare(
    summary: StudySummary,
    state: FolderState,
    shard: Shard,
    executor: Executor,
    on_progress: Callable[[StudySummary], None],
) -> None:
    try:
        with closing(run_comparisons(summary.tasks, state, shard, executor)) as answers:
            for pairs, failures in answers:
                summary.done += 1
                summary.pairs += len(pairs)
                summary.failures |= failures
                on_progress(summary)
    except KeyboardInterrupt:
        summary.interrupted = True
    except OSError as error:
        raise DefnetError(f"cannot write to {state.folder.name}: {error.strerror}. Finished eyes are kept") from None


def update_participant(state: FolderState, image: str, executor: Executor) -> None:
    """Compares again what an edit of that photo has made stale. Needs the folder's lock, with no run at work."""
    if not ((study := state.study) and (identifier := study.identifiers.get(image))):
        return
    if tasks := eye_tasks(study.file(map(state.row, study.images_of[identifier.participant]))):
        with state.folder.reserved(Shard()):
            list(run_comparisons(tasks, state, Shard(), executor))
        state.refresh()
