"""`python -m defnet_deploy.training.grade`: from folders of photos to the grade's folder."""

import argparse
import csv
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import cv2
import msgspec
import numpy as np
import safetensors.torch
import torch

from defnet_deploy.backends.runtimes import CPU
from defnet_deploy.datasets.catalogue import Sample, find_datasets
from defnet_deploy.datasets.landmark_sets import CENTRES_FILE, find_landmark_sets
from defnet_deploy.errors import PhotoError
from defnet_deploy.export.graphs import onnx_graph
from defnet_deploy.files import file_digest
from defnet_deploy.grading.features import GRID, PLANES
from defnet_deploy.hardware import available_cores, processor_name
from defnet_deploy.imaging.canvases.canvas import prepare
from defnet_deploy.model.description import DESCRIPTION_FILE
from defnet_deploy.model.folder import BUNDLED_MODELS, SPLIT_FILE, WEIGHTS_FILE
from defnet_deploy.model.precisions import FP32
from defnet_deploy.network.weights import snapshot
from defnet_deploy.segmenter import Segmenter
from defnet_deploy.settings import Preprocessing, read_toml
from defnet_deploy.training.grade.copies import Example, examples_of
from defnet_deploy.training.grade.examples import Examples
from defnet_deploy.training.grade.fitting import fit
from defnet_deploy.training.grade.loss import Clarity
from defnet_deploy.training.grade.recipe import GradeRecipe
from defnet_deploy.training.grade.variety import retaken

_SHARPEST = 1700  # pixels across, so that a narrow field is still sharp


def find_photos(folders: list[Path]) -> list[Sample]:
    """Those of each set's training split. Their labels are not used."""
    finders = [(find_landmark_sets if any(each.rglob(CENTRES_FILE)) else find_datasets, each) for each in folders]
    return [sample for find, each in finders for dataset in find([each], "train") for sample in dataset.samples]


def examples_from(sample: Sample, number: int, recipe: GradeRecipe, models: list[Segmenter]) -> list[Example]:
    """`models` are the default and `accurate`."""
    random = np.random.default_rng((recipe.seed, number))
    canvas = prepare(sample.photo, Preprocessing(diameter="native", channel="colour"))
    if canvas.retina.diameter > _SHARPEST:
        canvas = prepare(sample.photo, Preprocessing(diameter=_SHARPEST, channel="colour"))
    examples: list[Example] = []
    for _ in range(recipe.copies.retakes[sample.dataset]):
        # Users' own models draw vessels wider or narrower than ours, as other thresholds do.
        pipeline = models[random.random() < recipe.copies.accurate].pipeline
        pipeline = replace(pipeline, options=replace(pipeline.options, threshold=random.uniform(0.35, 0.7)))
        with suppress(PhotoError):
            examples += examples_of(retaken(canvas, random), pipeline, recipe.copies, random)
    return examples


def make_examples(samples: list[Sample], recipe: GradeRecipe, threads: int) -> Examples:
    with ExitStack() as held, ThreadPoolExecutor(threads) as pool:
        models = [held.enter_context(Segmenter(each, CPU.name, threads=1)) for each in BUNDLED_MODELS.values()]
        return Examples.of(pool.map(partial(examples_from, recipe=recipe, models=models), samples, count()))


def train(samples: list[Sample], examples: Examples, recipe: GradeRecipe, folder: Path) -> None:
    """Writes the weights, their graph, a description and the list of photos."""
    subjects = sorted({(sample.dataset, sample.subject) for sample in samples})
    order = np.random.default_rng(recipe.seed).permutation(len(subjects))
    chosen = {subjects[each] for each in order[: int(recipe.validation_share * len(order)) + 1]}
    is_held_out, started = [(sample.dataset, sample.subject) in chosen for sample in samples], time.monotonic()
    stems = [sample.photo.stem for sample in samples]
    clarity = Clarity(*(torch.from_numpy(np.isin(stems, names)) for names in (recipe.unclear, recipe.doubtful)))
    network, loss = fit(examples, clarity, torch.tensor(is_held_out), recipe)

    folder.mkdir(parents=True, exist_ok=True)
    safetensors.torch.save_file(snapshot(network.state_dict()), folder / WEIGHTS_FILE)
    graph = onnx_graph(network, torch.zeros(1, PLANES, GRID, GRID), input_names=["features"])
    (folder / FP32.graph_file).write_bytes(graph.SerializeToString())
    about = {"examples": len(examples.photo), "validation_loss": round(loss, 4), "device": processor_name()}
    about |= {"minutes": round((time.monotonic() - started) / 60, 1), "recipe": recipe}
    (folder / DESCRIPTION_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(about)) + b"\n")
    with (folder / SPLIT_FILE).open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(("set", "photo", "role", "digest"))
        for number, sample in enumerate(samples):
            role = "validation" if is_held_out[number] else "training"
            table.writerow((sample.dataset, sample.name, role, file_digest(sample.photo)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--recipe", type=Path, required=True)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=available_cores())
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    cv2.setNumThreads(0)
    torch.set_num_threads(options.threads)
    recipe, samples = read_toml(options.recipe, GradeRecipe), find_photos(options.data)
    train(samples, make_examples(samples, recipe, options.threads), recipe, options.output)


if __name__ == "__main__":
    main()
