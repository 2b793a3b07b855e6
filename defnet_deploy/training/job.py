"""From labelled photos to a finished model folder."""

import shutil
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import cv2
import filelock
import msgspec
import safetensors.torch
import torch

from defnet_deploy.errors import DefnetError
from defnet_deploy.export.graphs import export_graph
from defnet_deploy.files import sha256
from defnet_deploy.hardware import available_cores, processor_name
from defnet_deploy.model import (
    DESCRIPTION_FILE,
    FORMAT,
    GRAPH_FILES,
    PROBE_FILE,
    SPLIT_FILE,
    UNFINISHED_FOLDER,
    WEIGHTS_FILE,
    Description,
    Model,
    Provenance,
    load_model,
)
from defnet_deploy.training.corpus import Corpus, load_corpus
from defnet_deploy.training.learner import Learner, Position
from defnet_deploy.training.loop import CHECKPOINT_FILE, LOG_FILE, OnStep, fit
from defnet_deploy.training.recipe import Recipe


def train(
    data: Sequence[Path],
    folder: Path,
    recipe: Recipe,
    *,
    minutes: float | None = None,
    resume: bool = False,
    overwrite: bool = False,
    on_step: OnStep = lambda done, position: None,
) -> Model:
    """Work happens in a subfolder; an older model in `folder` stays usable until the new one is complete."""
    started = time.monotonic()
    workshop = folder / UNFINISHED_FOLDER
    checkpoint = workshop / CHECKPOINT_FILE
    resuming = resume and checkpoint.exists()
    if not (resuming or overwrite):
        if (folder / DESCRIPTION_FILE).exists():
            raise DefnetError(f"{folder} holds a finished model; choose another folder with -o, or use --overwrite")
        if checkpoint.exists():
            raise DefnetError(f"{folder} holds an unfinished run; use --resume, or --overwrite to start again")
        if taken := [name for name in _MODEL_FILES if (folder / name).exists()]:
            raise DefnetError(f"{folder / taken[0]} exists; choose another folder with -o, or use --overwrite")

    cv2.setNumThreads(0)
    torch.set_num_threads(min(torch.get_num_threads(), available_cores()))
    corpus = load_corpus(data, recipe)
    learner = Learner(recipe)
    fingerprint = sha256(msgspec.json.encode((recipe, corpus.split_table())))

    workshop.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(workshop / "lock", timeout=0):
            position = learner.restore(checkpoint, fingerprint) if resuming else Position(fingerprint, minutes)
            position.minutes = minutes or position.minutes
            position.seconds += time.monotonic() - started
            fit(learner, corpus, position, workshop, on_step)
            _write_model(workshop, learner, corpus, position)
            _publish(workshop, folder)
    except filelock.Timeout:
        raise DefnetError(f"another run is training in {folder}") from None
    except torch.OutOfMemoryError:
        raise DefnetError("out of GPU memory; lower `schedule.batch_size` in the recipe") from None
    shutil.rmtree(workshop)
    return load_model(folder)


# The description comes last, since it is what makes the folder a model.
_MODEL_FILES = (WEIGHTS_FILE, *GRAPH_FILES.values(), PROBE_FILE, SPLIT_FILE, LOG_FILE, DESCRIPTION_FILE)


def _write_model(folder: Path, learner: Learner, corpus: Corpus, position: Position) -> None:
    recipe, weights = learner.recipe, safetensors.torch.save(learner.best)
    on_gpu = learner.device.type == "cuda"
    provenance = Provenance(
        validation_f1=position.best.validation_f1,
        training_photos=corpus.counts(held_out=False),
        validation_photos=corpus.counts(held_out=True),
        steps=position.step,
        minutes=round(position.seconds / 60, 1),
        device=torch.cuda.get_device_name() if on_gpu else f"{processor_name()}, threads: {torch.get_num_threads()}",
        versions={name: version(name) for name in ("defnet-deploy", "torch")},
        recipe=msgspec.to_builtins(recipe),
    )
    description = Description(
        format=FORMAT,
        architecture=recipe.architecture,
        preprocessing=recipe.preprocessing,
        threshold=position.best.threshold,
        weights_sha256=sha256(weights),
        provenance=provenance,
    )
    (folder / WEIGHTS_FILE).write_bytes(weights)
    (folder / SPLIT_FILE).write_text(corpus.split_table(), encoding="utf-8")
    description.save(folder)
    export_graph(Model(folder, description), "fp32")


def _publish(workshop: Path, folder: Path) -> None:
    """Copy rather than move, so that `--resume` can repeat this after a kill."""
    for name in reversed(_MODEL_FILES):
        (folder / name).unlink(missing_ok=True)
    for name in _MODEL_FILES:
        if (workshop / name).exists():
            shutil.copyfile(workshop / name, folder / name)
