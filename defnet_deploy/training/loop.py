"""Steps through the schedule, validating and checkpointing on the way."""

import logging
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from msgspec.structs import astuple
from torch.utils.data import DataLoader

from defnet_deploy.errors import NotANumberError
from defnet_deploy.files import write_atomically
from defnet_deploy.hardware import available_cores
from defnet_deploy.model.folder import CHECKPOINT_FILE, Model
from defnet_deploy.model.kinds import VESSELS
from defnet_deploy.network.weights import load_network
from defnet_deploy.training.corpus import Corpus
from defnet_deploy.training.learner import Learner
from defnet_deploy.training.patches import Batches
from defnet_deploy.training.position import LogEntry, Position
from defnet_deploy.training.threads import govern_threads
from defnet_deploy.training.validation import validate

logger = logging.getLogger(__name__)

LOG_FILE = "metrics.csv"
_ANATOMY_THRESHOLD = 0.5
_CHECKPOINT_SECONDS = 30
_MAX_SAMPLING_PROCESSES = 12
_STEPS_PER_LOSS_CHECK = 16  # Reading a loss makes the host wait for a GPU.
_DIVERGED_LOSS = 10  # times the untrained network's

OnStep = Callable[[Position], None]


class Diverged(Exception):
    """Training has diverged; the message is the evidence."""


def fit(
    learner: Learner, corpus: Corpus, position: Position, folder: Path, on_step: OnStep, *, fixed_threads: bool
) -> None:
    """Raises `Diverged`."""
    if position.progress >= 1 or position.has_diverged:
        return
    batches = Batches(corpus.training, list(corpus.lesions.values()), learner.recipe)
    is_governed = not fixed_threads and learner.device.type == "cpu" and torch.get_num_threads() > 1
    started = time.monotonic()
    governor = govern_threads(batches) if is_governed else None
    position.seconds += time.monotonic() - started
    validations = learner.recipe.data.validations
    saved_at, last = position.seconds, time.monotonic()
    step_started = last
    losses: list[torch.Tensor] = []
    for batch in _loader(batches, position.step, on_gpu=learner.device.type == "cuda"):
        losses.append(learner.learn(batch, position.step, position.progress))
        periods_done = int(position.progress * validations + 1e-9)
        position.advance((now := time.monotonic()) - last)
        last = now
        if governor:
            governor.observe(now - step_started)

        is_due = int(position.progress * validations + 1e-9) > periods_done
        if is_due or position.first_loss is None or len(losses) % _STEPS_PER_LOSS_CHECK == 0:
            _check_loss(position, float(torch.stack(losses[-_STEPS_PER_LOSS_CHECK:]).median()))
        if is_due:
            _validate(learner, corpus, position, float(torch.stack(losses).mean()))
            write_atomically(folder / LOG_FILE, _log_table(position.log).encode())
            losses.clear()
        if is_due or position.seconds - saved_at > _CHECKPOINT_SECONDS:
            learner.save(folder / CHECKPOINT_FILE, position)
            saved_at = position.seconds
        on_step(position)
        if position.progress >= 1:
            return
        step_started = time.monotonic()


def record_start(learner: Learner, corpus: Corpus, position: Position, start: Model) -> None:
    """The starting model, with its own threshold, is the first candidate. So the result is never worse."""
    learner.start_from(load_network(start))
    about = start.description
    f1, threshold = validate(learner.candidate, about.preprocessing, corpus.validation, about.threshold)
    position.log.append(LogEntry(0, 0, None, round(f1, 5), threshold))


def _loader(batches: Batches, first_step: int, *, on_gpu: bool) -> DataLoader[torch.Tensor]:
    # A GPU outruns one sampling process many times over; on a CPU the cores are better spent on the network.
    return DataLoader(
        batches,
        batch_size=None,
        sampler=range(first_step, sys.maxsize),
        num_workers=min(available_cores() - 1, _MAX_SAMPLING_PROCESSES) if on_gpu else 0,
        pin_memory=on_gpu,
    )


def _check_loss(position: Position, loss: float) -> None:
    position.first_loss = position.first_loss or loss
    if not loss <= _DIVERGED_LOSS * position.first_loss:  # written so that NaN fails
        raise Diverged(f"the loss went from {position.first_loss:.3g} to {loss:.3g}")


def _validate(learner: Learner, corpus: Corpus, position: Position, loss: float) -> None:
    try:
        fixed = None if learner.recipe.kind == VESSELS else _ANATOMY_THRESHOLD
        f1, threshold = validate(learner.candidate, learner.recipe.preprocessing, corpus.validation, fixed)
    except NotANumberError:
        raise Diverged("the network's output is NaN") from None
    logger.info("Step %d: loss %.4f, validation F1 %.4f", position.step, loss, f1)
    position.log.append(LogEntry(position.step, round(position.seconds, 1), round(loss, 5), round(f1, 5), threshold))
    if position.best is position.log[-1]:
        learner.keep_candidate()


def _log_table(log: list[LogEntry]) -> str:
    columns = LogEntry.__struct_fields__
    rows = [columns, *(["" if value is None else str(value) for value in astuple(entry)] for entry in log)]
    return "".join(",".join(row) + "\n" for row in rows)
