"""From labelled photos to a finished model folder."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import torch

from defnet_deploy.backends.pytorch_device import why_gpu_is_unused
from defnet_deploy.errors import CheckError, DefnetError, DeviceMemoryError
from defnet_deploy.hardware import available_cores
from defnet_deploy.locks import LockedError, holding
from defnet_deploy.model.description import USABLE_F1
from defnet_deploy.model.folder import Model, load_model
from defnet_deploy.model.kinds import VESSELS
from defnet_deploy.training.baseline import score_bundled_model
from defnet_deploy.training.corpus import load_corpus
from defnet_deploy.training.learner import Learner
from defnet_deploy.training.loop import Diverged, OnStep, fit, record_start
from defnet_deploy.training.position import Position
from defnet_deploy.training.publishing import publish, stage_model
from defnet_deploy.training.recipe import Recipe
from defnet_deploy.training.workspace import Workspace

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    start: Model | None = None
    lesions: Path | None = None
    minutes: float | None = None
    threads: int | None = None
    resume: bool = False
    overwrite: bool = False
    started: float = field(default_factory=time.monotonic)
    """The moment from which `minutes` count."""


def train(
    data: Sequence[Path], folder: Path, recipe: Recipe, options: TrainingOptions, on_step: OnStep
) -> tuple[Model, Position]:
    """Work happens in a subfolder; an older model in `folder` stays usable until the new one is complete."""
    workspace = Workspace(folder)
    resuming = options.resume and workspace.checkpoint.exists()
    workspace.require_free(overwrite=resuming or options.overwrite)
    if options.resume and not resuming:
        logger.warning("%s holds no checkpoint, so training starts from the beginning", folder)
    cv2.setNumThreads(0)
    torch.set_num_threads(options.threads or min(torch.get_num_threads(), available_cores()))
    if reason := why_gpu_is_unused():
        logger.warning("Training on the CPU, and leaving the GPU unused: %s", reason)

    corpus = load_corpus(data, recipe, options.lesions, options.start)
    validation_samples = [sample for sample, is_held_out in corpus.held_out.items() if is_held_out]
    bundled_f1 = score_bundled_model(validation_samples) if recipe.kind == VESSELS else None
    learner = Learner(recipe)
    position = Position(recipe, corpus.fingerprint(), options.minutes, options.start.hash if options.start else "")
    workspace.create()
    mismatch = None
    try:
        with holding(workspace.lock, wait=False):
            if resuming:
                position = learner.restore(workspace.checkpoint, like=position)
                position.minutes = options.minutes or position.minutes
            else:
                workspace.clear()
                if options.start:
                    record_start(learner, corpus, position, options.start)
            position.seconds += time.monotonic() - options.started
            fit(learner, corpus, position, workspace.path, on_step, fixed_threads=bool(options.threads))
            has_failed = position.best.validation_f1 < USABLE_F1
            keeps_older = has_failed and (workspace.model_f1() or 0) >= USABLE_F1
            if not keeps_older:
                mismatch = stage_model(workspace.path, learner, corpus, position, options.start, bundled_f1)
                publish(workspace.path, folder)
    except LockedError:
        raise DefnetError(f"another run is training in {folder}") from None
    except (torch.OutOfMemoryError, DeviceMemoryError):
        raise DefnetError(
            "out of GPU memory; free the GPU and --resume, or start again with a lower `schedule.batch_size`"
        ) from None
    except Diverged as evidence:
        remedy = _after_divergence(learner, position, workspace)
        raise CheckError(f"training diverged by step {position.step:,}: {evidence}. {remedy}") from None
    workspace.remove()
    if has_failed:
        fate = "The earlier model is kept" if keeps_older else f"{folder} is used only when named"
        raise CheckError(
            f"training has failed: validation F1 is {position.best.validation_f1:.3f} after {position.step:,} steps,"
            f" below {USABLE_F1}. {fate}. Check the labels, or train for longer with --overwrite"
        )
    if mismatch:
        raise CheckError(f"the model is saved in {folder}, but {mismatch}")
    return load_model(folder), position


def _after_divergence(learner: Learner, position: Position, workspace: Workspace) -> str:
    """Resuming would only diverge again, so the run is either closed with what it had, or cleared away."""
    again = "Train again with a lower `schedule.learning_rate` in the recipe"
    if not position.log or position.best.validation_f1 < USABLE_F1 or position.best.step == 0:
        workspace.remove()
        return again
    position.has_diverged = True
    learner.save(workspace.checkpoint, position)
    best = f"step {position.best.step:,}, with a validation F1 of {position.best.validation_f1:.3f}"
    return f"{again} and --overwrite; or --resume makes a model of the weights at {best}"
