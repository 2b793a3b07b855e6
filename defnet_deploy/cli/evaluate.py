"""`defnet evaluate`."""

import math
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from defnet_deploy.cli.options import (
    BackendName,
    Flips,
    JsonFile,
    ModelFolder,
    PrecisionName,
    Stride,
    Threshold,
    Tile,
    announced_model,
)
from defnet_deploy.cli.terminal import progress_bar, save_json, say, table, warn
from defnet_deploy.errors import DefnetError
from defnet_deploy.text import printable

if TYPE_CHECKING:
    from defnet_deploy.evaluation.job import Evaluation


def evaluate(
    data: Annotated[list[Path], Argument(help="Labelled sets, or folders of them.")],
    model_folder: ModelFolder = None,
    backend: BackendName = "auto",
    split: Annotated[Literal["test", "train", "all"], Option(help="Of sets that have a split.")] = "test",
    masks: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="Field-of-view masks for sets that have none.")
    ] = None,
    errors: Annotated[Path | None, Option(metavar="DIR", help="Draw missed and false vessels here.")] = None,
    predictions: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="Score these masks, named like the photos, not a model.")
    ] = None,
    precision: PrecisionName = None,
    threshold: Threshold = None,
    flips: Flips = False,
    tile: Tile = None,
    stride: Stride = None,
    json_file: JsonFile = None,
) -> None:
    """Score a model or given masks against labels. `--model arteries` and `--model landmarks` score anatomy."""
    from defnet_deploy.backends.options import Options
    from defnet_deploy.backends.protocol import describe
    from defnet_deploy.datasets.anatomy_labels import find_sets
    from defnet_deploy.evaluation import anatomy, job
    from defnet_deploy.evaluation.pairing import find_predictions, with_masks
    from defnet_deploy.evaluation.scores import METRICS
    from defnet_deploy.model.kinds import VESSELS
    from defnet_deploy.segmenter import Segmenter

    options = Options(backend=backend, precision=precision, tile=tile, stride=stride, flips=flips, threshold=threshold)
    if predictions and (model_folder or options != Options()):
        raise DefnetError("--predictions scores masks as they are, so it takes no option that runs a model")
    model = None if predictions else announced_model(model_folder)
    kind = model.description.kind if model else VESSELS
    if kind != VESSELS and (masks or errors):
        raise DefnetError("--masks and --errors are for vessel models only")
    datasets = find_sets(kind, data, None if split == "all" else split)
    for sentence in (sentence for dataset in datasets for sentence in dataset.unpaired):
        warn(f"Left out: {sentence}")
    if masks:
        datasets = with_masks(datasets, masks)

    total, done = sum(len(dataset.samples) for dataset in datasets), count(1)
    about: dict[str, object]
    with ExitStack() as opened:
        if predictions:
            judged: job.Judged = find_predictions(datasets, predictions)
            about = {"predictions": printable(str(predictions))}
        else:
            vessels, others = (model, []) if kind == VESSELS else (announced_model(None, "Vessels by"), [model])
            judged = opened.enter_context(Segmenter(vessels, anatomy_models=filter(None, others), options=options))
            say(f"Backend: {describe(judged.backend)}")
            about = {"model": judged.models[kind].hash, "threshold": threshold or judged.model.description.threshold}
            about |= {"tiling": options.tiling, "flips": flips, "precision": judged.options.precision}
        advance = opened.enter_context(progress_bar("Evaluating"))

        def on_photo() -> None:
            advance(next(done) / total, "")

        evaluations = {
            dataset.name: anatomy.evaluate_anatomy(dataset, kind, judged, on_photo)
            if kind != VESSELS and isinstance(judged, Segmenter)
            else job.evaluate(dataset, judged, errors, on_photo)
            for dataset in datasets
        }
    for name, evaluation in evaluations.items():
        _show(f"{name}, split: {split}", evaluation, anatomy.METRICS.get(kind, METRICS))
    if json_file:
        save_json(json_file, {**about, "split": split, "sets": evaluations})


def _show(title: str, evaluation: "Evaluation", metrics: dict[str, str]) -> None:
    def cells(scores: dict[str, float]) -> list[str]:
        return ["" if math.isnan(scores.get(metric, math.nan)) else f"{scores[metric]:.4f}" for metric in metrics]

    model, second = evaluation.model, evaluation.second_observer
    header = ["Photo", *metrics.values()]
    rows = [[name, *cells(scores)] for name, scores in (*model.photos.items(), ("Pooled", model.pooled))]
    if second:
        header.append("Second observer's F1")
        for row, scores in zip(rows, [*map(second.photos.get, model.photos), second.pooled], strict=True):
            row.append(f"{scores['f1']:.4f}" if scores else "")
    for side, name in enumerate(("95% from", "95% to") if model.intervals else ()):
        rows.append([name, *cells({metric: ends[side] for metric, ends in model.intervals.items()})])
    if second:
        rows.append(["Second observer", *cells(second.pooled)])
    table(header, rows, f"{title}, photos: {len(model.photos)}, scored inside {evaluation.fov}")
    if model.pooled.get("balanced_accuracy", 1) < 0.5:
        warn("That is worse than chance: are the labels' arteries red, and their veins blue?")
    if evaluation.seen_in_training:
        say(f"The model was trained or validated on {evaluation.seen_in_training} of these, so the scores flatter it")
