"""Compares the photos of one eye after another, wherever the networks run."""

import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from defnet_deploy.analysis.landmarks import Detection
from defnet_deploy.comparing.comparison import Comparison, SameEye
from defnet_deploy.comparing.vessel_map import VesselMap
from defnet_deploy.errors import PhotoError, blaming_the_photo
from defnet_deploy.execution.executor import Execute, Executor
from defnet_deploy.imaging.outline.rim import Circle
from defnet_deploy.pipeline import Pipeline
from defnet_deploy.results.corrections import Corrections
from defnet_deploy.results.identities import read_recorded
from defnet_deploy.results.photo_work import PhotoWork
from defnet_deploy.results.records import Record
from defnet_deploy.results.runs import Run
from defnet_deploy.results.shards import Shard
from defnet_deploy.results.stages import Stages, comparison_stage
from defnet_deploy.results.state import FolderState
from defnet_deploy.results.study.eyes import EyePhoto, arrange
from defnet_deploy.results.study.filing import Participant
from defnet_deploy.results.study.store import Pair


class EyeTask(NamedTuple):
    participant: str
    side: str
    photos: dict[EyePhoto, tuple[Record, Corrections]]
    has_visits: bool


class Compared(NamedTuple):
    pairs: list[Pair]
    failures: dict[str, str]
    """Why a photo could not be read, by its name."""


def eye_tasks(participants: Iterable[Participant]) -> list[EyeTask]:
    """One for each eye that lacks a comparison, and whose photos are all measured."""
    return [
        EyeTask(
            each.id, eye.side, {photo: (row.record, row.corrections) for photo, row in eye.rows.items()}, eye.has_visits
        )
        for each in participants
        for eye in each.eyes
        if not eye.is_current and all(row.result and not row.stale.measurements for row in eye.rows.values())
    ]


def run_comparisons(
    tasks: Sequence[EyeTask], state: FolderState, shard: Shard, executor: Executor
) -> Generator[Compared, None, None]:
    """Keeps each eye's pairs as they come. The shard must be reserved."""
    assert state.study
    known = state.study.pairs
    with (
        state.folder.study.appending(shard) as append,
        closing(executor.run(_Worker(state.run, state.folder.path), tasks)) as answers,
    ):
        for compared in answers:
            for pair in compared.pairs:
                if pair.made_from or (pair.first, pair.second) not in known:  # A lost photo undoes no verdict.
                    append(pair)
            yield compared


@dataclass(frozen=True)
class _Worker:
    run: Run
    folder: Path

    def __call__(self, task: EyeTask, execute: Execute) -> Compared:
        try:
            compared: Compared = execute(partial(self._compare, task))
        except PhotoError as error:
            return Compared([], {next(iter(task.photos)).image: str(error)})
        return compared

    def _compare(self, task: EyeTask, pipeline: Pipeline) -> Compared:
        compared, stages = Compared([], {}), Stages(self.run)
        graphs = {photo: stages.of(*inputs) for photo, inputs in task.photos.items()}
        maps = {photo: graph.vessel_map(photo.is_clear, task.has_visits) for photo, graph in graphs.items()}

        @cache
        def map_of(photo: EyePhoto) -> VesselMap | None:
            record = task.photos[photo][0]
            try:
                with blaming_the_photo():
                    values = PhotoWork(read_recorded(record, self.run.input), self.run, pipeline).evaluator(
                        graphs[photo], record, self.folder
                    )
                    values.supply(graphs[photo].detection, partial(_stored_detection, record))
                    return values[maps[photo]]
            except PhotoError as error:
                if not photo.is_excluded:
                    compared.failures[photo.image] = str(error)
                return None

        @cache
        def in_order(first: EyePhoto, second: EyePhoto) -> SameEye:
            comparison, made_from = Comparison("unknown", note="a photo could not be read"), ""
            if (one := map_of(first)) and (other := map_of(second)):
                stage = comparison_stage(self.run, maps[first], maps[second])
                comparison, made_from = stage.run(one, other), stage.fingerprint
            compared.pairs.append(Pair(first.pixels, second.pixels, made_from, comparison, time.time()))
            return comparison.same_eye

        def same_eye(first: EyePhoto, second: EyePhoto) -> SameEye:
            return in_order(second, first) if second.pixels < first.pixels else in_order(first, second)

        arrange(list(task.photos), same_eye, is_one_eye=bool(task.side))
        return compared


def _stored_detection(record: Record) -> Detection:
    """The disc as it was measured, which spares its network."""
    assert record.result
    values = record.result.values
    if "disc_x" not in values:
        return Detection(None, None, None)
    x, y, diameter = (float(values[f"disc_{name}"]) for name in ("x", "y", "diameter"))
    return Detection(Circle(x, y, diameter / 2), None, None)
