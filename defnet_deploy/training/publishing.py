"""Turns a run's best weights into a model folder."""

import logging
import shutil
import time
from pathlib import Path

import msgspec
import safetensors.torch
import torch

from defnet_deploy import __version__
from defnet_deploy.errors import CheckError
from defnet_deploy.export.graphs import export_graph
from defnet_deploy.files import sha256
from defnet_deploy.hardware import processor_name
from defnet_deploy.model.description import DESCRIPTION_FILE, FORMAT, Description, Provenance, without_photo_names
from defnet_deploy.model.folder import PROBE_FILE, SPLIT_FILE, WEIGHTS_FILE, Model
from defnet_deploy.model.precisions import FP32, PRECISIONS
from defnet_deploy.training.corpus import Corpus
from defnet_deploy.training.learner import Learner
from defnet_deploy.training.loop import LOG_FILE
from defnet_deploy.training.position import Position

logger = logging.getLogger(__name__)

_GRAPH_FILES = (precision.graph_file for precision in PRECISIONS.values())
# The description comes last, since it is what makes the folder a model.
MODEL_FILES = (WEIGHTS_FILE, *_GRAPH_FILES, PROBE_FILE, SPLIT_FILE, LOG_FILE, DESCRIPTION_FILE)


def stage_model(
    folder: Path, learner: Learner, corpus: Corpus, position: Position, start: Model | None, bundled_f1: float | None
) -> CheckError | None:
    """A graph that fails its check is left out, and the failure returned: it must not cost the weights."""
    recipe, weights = learner.recipe, safetensors.torch.save(learner.best)
    on_gpu = learner.device.type == "cuda"
    provenance = Provenance(
        validation_f1=position.best.validation_f1,
        training_photos=corpus.counts(held_out=False),
        validation_photos=corpus.counts(held_out=True),
        steps=position.step,
        minutes=round(position.seconds / 60, 1),
        device=torch.cuda.get_device_name() if on_gpu else f"{processor_name()}, threads: {torch.get_num_threads()}",
        versions={"defnet-deploy": __version__, "torch": str(torch.__version__)},
        recipe=without_photo_names(msgspec.to_builtins(recipe)) | ({"from": start.hash} if start else {}),
        bundled_f1=bundled_f1,
    )
    description = Description(
        format=FORMAT,
        architecture=recipe.architecture,
        preprocessing=recipe.preprocessing,
        threshold=position.best.threshold,
        weights_sha256=sha256(weights),
        provenance=provenance,
        inputs=recipe.inputs,
        outputs=recipe.kind.outputs,
    )
    (folder / WEIGHTS_FILE).write_bytes(weights)
    (folder / SPLIT_FILE).write_text(corpus.split_table(start), encoding="utf-8")
    (folder / FP32.graph_file).unlink(missing_ok=True)
    description.save(folder)
    try:
        export_graph(Model(folder, description), FP32)
    except CheckError as error:
        return error
    return None


def _set_aside_edited_tables(folder: Path) -> None:
    """They were written before the description, so a later time means that someone has changed them."""
    if not (description := folder / DESCRIPTION_FILE).exists():
        return
    for path in (folder / SPLIT_FILE, folder / LOG_FILE):
        if path.exists() and path.stat().st_mtime_ns > description.stat().st_mtime_ns:
            kept = path.rename(path.with_stem(f"{path.stem}-{time.strftime('%Y-%m-%dT%H%M%S')}"))
            logger.warning("Set aside rather than replaced: %s", kept)


def publish(staged: Path, folder: Path) -> None:
    """Copy rather than move, so that `--resume` can repeat this after a kill."""
    _set_aside_edited_tables(folder)
    for name in reversed(MODEL_FILES):
        (folder / name).unlink(missing_ok=True)
    for name in MODEL_FILES:
        if (staged / name).exists():
            shutil.copyfile(staged / name, folder / name)
