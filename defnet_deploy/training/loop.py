"""Steps through the schedule, validating and checkpointing on the way."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch.utils.data import DataLoader

from defnet_deploy.files import write_atomically
from defnet_deploy.hardware import available_cores
from defnet_deploy.training.corpus import Corpus
from defnet_deploy.training.learner import Learner, LogEntry, Position
from defnet_deploy.training.patches import Batches
from defnet_deploy.training.validation import validate

CHECKPOINT_FILE = "checkpoint.safetensors"
LOG_FILE = "metrics.csv"
_CHECKPOINT_SECONDS = 30
_EXPORT_SECONDS = 20
_MAX_SAMPLING_PROCESSES = 12

OnStep = Callable[[float, Position], None]
"""Takes the share of the schedule that is done."""


def fit(learner: Learner, corpus: Corpus, position: Position, folder: Path, on_step: OnStep) -> None:
    recipe = learner.recipe
    started = time.monotonic() - position.seconds
    saved_at = position.seconds
    losses: list[torch.Tensor] = []

    def progress() -> float:
        if position.minutes is None:
            return position.step / recipe.schedule.steps
        budget = position.minutes * 60
        return position.seconds / (budget - min(_EXPORT_SECONDS, budget / 2))

    # A GPU outruns one sampling process many times over; on a CPU the cores are better spent on the network.
    on_gpu = learner.device.type == "cuda"
    batches = DataLoader(
        Batches(corpus.training, recipe),
        batch_size=None,
        sampler=range(position.step, sys.maxsize),
        num_workers=min(available_cores() - 1, _MAX_SAMPLING_PROCESSES) if on_gpu else 0,
        pin_memory=on_gpu,
    )
    for batch in batches:
        if len(position.log) >= recipe.data.validations or (position.log and not losses and progress() >= 1):
            break
        losses.append(learner.learn(batch, position.step, progress()))
        position.step += 1
        position.seconds = time.monotonic() - started

        is_due = progress() * recipe.data.validations >= len(position.log) + 1
        if is_due:
            _validate(learner, corpus, position, float(torch.stack(losses).mean()))
            write_atomically(folder / LOG_FILE, _log_table(position.log).encode())
            losses.clear()
        if is_due or position.seconds - saved_at > _CHECKPOINT_SECONDS:
            learner.save(folder / CHECKPOINT_FILE, position)
            saved_at = position.seconds
        on_step(min(progress(), 1), position)


def _validate(learner: Learner, corpus: Corpus, position: Position, loss: float) -> None:
    f1, threshold = validate(learner.candidate, corpus.validation, learner.device)
    position.log.append(LogEntry(position.step, round(position.seconds, 1), round(loss, 5), round(f1, 5), threshold))
    if position.best is position.log[-1]:
        learner.keep_candidate()


def _log_table(log: list[LogEntry]) -> str:
    columns = LogEntry.__struct_fields__
    rows = [columns, *([str(getattr(entry, column)) for column in columns] for entry in log)]
    return "".join(",".join(row) + "\n" for row in rows)
