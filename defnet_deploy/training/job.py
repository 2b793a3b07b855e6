"""From labelled photos to a finished model folder."""

import logging
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import filelock
import torch

from defnet_deploy.backends.pytorch import why_not_on_gpu
from defnet_deploy.errors import CheckError, DefnetError
from defnet_deploy.files import sha256
from defnet_deploy.hardware import available_cores, has_gpu
from defnet_deploy.model.description import DESCRIPTION_FILE, USABLE_F1
from defnet_deploy.model.folder import UNFINISHED_FOLDER, Model, load_model
from defnet_deploy.training.corpus import load_corpus
from defnet_deploy.training.learner import Learner
from defnet_deploy.training.loop import CHECKPOINT_FILE, Diverged, OnStep, fit
from defnet_deploy.training.position import Position
from defnet_deploy.training.publishing import MODEL_FILES, publish, stage_model
from defnet_deploy.training.recipe import Recipe

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    minutes: float | None = None
    threads: int | None = None
    resume: bool = False
    overwrite: bool = False
    started: float = field(default_factory=time.monotonic)
    """From when `minutes` count."""


def train(data: Sequence[Path], folder: Path, recipe: Recipe, options: TrainingOptions, on_step: OnStep) -> Model:
    """Work happens in a subfolder; an older model in `folder` stays usable until the new one is complete."""
    unfinished = folder / UNFINISHED_FOLDER
    checkpoint = unfinished / CHECKPOINT_FILE
    resuming = options.resume and checkpoint.exists()
    if not (resuming or options.overwrite):
        _require_empty(folder)
    cv2.setNumThreads(0)
    torch.set_num_threads(options.threads or min(torch.get_num_threads(), available_cores()))
    if has_gpu() and not torch.cuda.is_available():
        logger.warning("Training on the CPU, and leaving the GPU unused: %s", why_not_on_gpu())

    corpus = load_corpus(data, recipe)
    learner = Learner(recipe)
    position = Position(recipe, sha256(corpus.split_table().encode()), options.minutes)
    unfinished.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(unfinished / "lock", timeout=0):
            if resuming:
                position = learner.restore(checkpoint, like=position)
                position.minutes = options.minutes or position.minutes
            else:
                checkpoint.unlink(missing_ok=True)
            position.seconds += time.monotonic() - options.started
            fit(learner, corpus, position, unfinished, on_step, fixed_threads=bool(options.threads))
            mismatch = stage_model(unfinished, learner, corpus, position)
            publish(unfinished, folder)
    except filelock.Timeout:
        raise DefnetError(f"another run is training in {folder}") from None
    except torch.OutOfMemoryError:
        raise DefnetError("out of GPU memory; lower `schedule.batch_size` in the recipe, and use --overwrite") from None
    except Diverged as evidence:
        remedy = _after_divergence(learner, position, unfinished)
        raise CheckError(f"training diverged by step {position.step:,}: {evidence}. {remedy}") from None
    shutil.rmtree(unfinished)
    if mismatch:
        raise CheckError(f"the model is saved in {folder}, but {mismatch}")
    return load_model(folder)


def _require_empty(folder: Path) -> None:
    if (folder / DESCRIPTION_FILE).exists():
        raise DefnetError(f"{folder} holds a finished model; choose another folder with -o, or use --overwrite")
    if (folder / UNFINISHED_FOLDER / CHECKPOINT_FILE).exists():
        raise DefnetError(f"{folder} holds an unfinished run; use --resume, or --overwrite to start again")
    if taken := [name for name in MODEL_FILES if (folder / name).exists()]:
        raise DefnetError(f"{folder / taken[0]} exists; choose another folder with -o, or use --overwrite")


def _after_divergence(learner: Learner, position: Position, unfinished: Path) -> str:
    """Resuming would only diverge again, so the run is either closed with what it had, or cleared away."""
    again = "Train again with a lower `schedule.learning_rate` in the recipe"
    if not position.log or position.best.validation_f1 < USABLE_F1:
        shutil.rmtree(unfinished)
        return again
    position.has_diverged = True
    learner.save(unfinished / CHECKPOINT_FILE, position)
    best = f"step {position.best.step:,}, with a validation F1 of {position.best.validation_f1:.3f}"
    return f"{again} and --overwrite; or --resume makes a model of the weights at {best}"
