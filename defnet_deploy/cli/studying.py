"""Runs a study for `study`, and for each command that keeps one up to date, and says what came of it."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from defnet_deploy.cli.interrupts import INTERRUPTED
from defnet_deploy.cli.terminal import STANDARD_OUTPUT, progress_bar, save_json, say, say_files, warn
from defnet_deploy.errors import DefnetError
from defnet_deploy.execution.executor import Executor
from defnet_deploy.results.edited_outputs import adopt_outputs
from defnet_deploy.results.edited_overrides import adopt_overrides
from defnet_deploy.results.naming import CHANGES_FILE, PARTICIPANTS_FILE
from defnet_deploy.results.shards import Shard
from defnet_deploy.results.state import FolderState
from defnet_deploy.results.study.store import Settings
from defnet_deploy.screening.updating import corrected_photos, tasks_for
from defnet_deploy.studying.job import StudySummary, plan_study, run_study
from defnet_deploy.studying.naming import Naming
from defnet_deploy.text import printable


def run(state: FolderState, settings: Settings, shard: Shard, open_executor: Callable[[], Executor]) -> StudySummary:
    with progress_bar("Comparing") as advance:

        def show(summary: StudySummary) -> None:
            advance(summary.done / len(summary.tasks), f"{summary.done:,} of {len(summary.tasks):,} eyes")

        summary = run_study(state, settings, shard, open_executor, show)
    _say_who_is_missed(summary.naming)
    say_files("Not compared", [f"{image}: {why}" for image, why in summary.failures.items()])
    return summary


def follow(state: FolderState, open_executor: Callable[[], Executor]) -> StudySummary | None:
    """Brings the folder's study up to date, if it has one. If it cannot, stale cells stay empty."""
    if not state.study:
        return None
    try:
        summary = run(state, state.study.settings, Shard(), open_executor)
    except DefnetError as error:
        warn(f"The study is not up to date: {error}")
        return None
    if summary.interrupted:
        raise KeyboardInterrupt
    return summary


def conclude(summary: StudySummary, state: FolderState, json_file: Path | None) -> int:
    """Prints the summary, and gives the exit status."""
    assert state.tables
    visits, pairs = state.tables.visits, state.tables.pairs
    verdicts = Counter(pair.comparison.same_eye if pair.comparison else "not compared" for pair in pairs)
    filed = [row for row in summary.rows if row.filing.participant]
    counts = {
        "participants": len({each.participant for each in visits}),
        "photos": len(filed),
        "missed": len(summary.naming.missed),
        "visits": len(visits),
        "visits_with_values": sum(bool(each.values) for each in visits),
        "pairs": len(pairs),
        "pairs_with_change": sum(bool(pair.comparison and "avr" in pair.comparison.changes) for pair in pairs),
        "not_compared": verdicts["not compared"],
        "filing_notes": sum(row.is_doubted for row in filed),
        "without_side": sum(bool(row.result) and not row.filing.eye for row in filed),
        "eyes_compared": summary.done,
    }
    _say_example(state)
    say(f"Participants: {counts['participants']:,}, with {len(filed):,} photos")
    say(f"Visits with values: {counts['visits_with_values']:,} of {len(visits):,}")
    say(f"Pairs of consecutive visits that give the ratio's change: {counts['pairs_with_change']:,} of {len(pairs):,}")
    for name, remark in (
        ("missed", "Photos without a participant: {:,}"),
        ("without_side", "Photos whose side is not known: {:,}"),
        ("filing_notes", "Photos that seem misfiled, and do not count: {:,}; `defnet review` shows them first"),
        ("not_compared", "Pairs that are not compared yet: {:,}"),
    ):
        if counts[name]:
            say(remark.format(counts[name]))
    if summary.interrupted:
        say(f"Interrupted with {len(summary.tasks) - summary.done:,} eyes to go; the same command resumes")
    say(f"Results: {Path(state.folder.name, PARTICIPANTS_FILE)} and {Path(state.folder.name, CHANGES_FILE)}")
    if json_file:
        save_json(json_file, counts | {"same_eye": verdicts, "interrupted": summary.interrupted})
    return INTERRUPTED if summary.interrupted else 1 if summary.failures else 0


def dry_run(state: FolderState, settings: Settings, shard: Shard, json_file: Path | None) -> None:
    adopt_outputs(state, sorted(state.records))
    adopt_overrides(state)
    corrected = [task.record.image for task in tasks_for(state, corrected_photos(state))]
    summary = plan_study(state, settings, shard)
    steps = {
        "measure, and then compare": corrected,
        "compare": [
            f"{task.participant}, {task.side or 'either'} eye, {len(task.photos)} photos" for task in summary.tasks
        ],
        "set aside": state.folder.edited_tables(has_study=True),
    }
    for step, names in () if str(json_file) == STANDARD_OUTPUT else steps.items():
        say_files(f"Would {step}", names)
    _say_who_is_missed(summary.naming)
    _say_example(state)
    assert state.study
    say(f"Dry run: {len(state.study.images_of):,} participants, {len(summary.tasks):,} eyes to do; nothing was written")
    if json_file:
        steps["miss"] = summary.naming.missed
        save_json(json_file, {step: list(map(printable, names)) for step, names in steps.items() if names})


def _say_example(state: FolderState) -> None:
    """So that a pattern which is read otherwise than it was meant shows at once."""
    for image, (participant, eye, visit) in list(state.study.identifiers.items())[:1] if state.study else ():
        parts = (
            f"participant {participant}",
            eye and f"{eye} eye",
            f"visit {visit.label}" if visit.label else "with no visit",
        )
        say(f"For example, {image} is {', '.join(filter(None, parts))}")


def _say_who_is_missed(naming: Naming) -> None:
    cause = "the pattern misses it" if naming.settings.names else "the table lacks its participant or its visit"
    say_files("Taken for different participants", naming.alike)
    say_files(f"Left out, since {cause}", naming.missed)
    say_files("In the table, but no photo has that name", naming.unknown)
    say_files("Left out, as a withdrawn participant's; withdraw it too", naming.withdrawn)
