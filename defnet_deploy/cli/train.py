"""`defnet train`."""

import math
import shlex
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from defnet_deploy.cli.terminal import progress_bar, say, warn
from defnet_deploy.errors import DefnetError
from defnet_deploy.extras import require_extra


def train(
    data: Annotated[list[Path] | None, Argument(help="Labelled sets, or folders of them. Default: data.")] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="DIR",
            help="Default: defnet-model; for anatomy, defnet-arteries or defnet-landmarks.",
        ),
    ] = None,
    recipe_file: Annotated[Path | None, Option("--recipe", metavar="FILE", help="Settings (TOML).")] = None,
    start_folder: Annotated[
        Path | None,
        Option("--from", metavar="MODEL", help="Adapt this model to your photos: a folder, or a bundled one's name."),
    ] = None,
    lesions: Annotated[
        Path | None, Option(metavar="DIR", help="Photos with outlined haemorrhages, to learn that they are no vessels.")
    ] = None,
    minutes: Annotated[
        float | None, Option(help="Fit the whole schedule to this time, not the recipe's steps.")
    ] = None,
    threads: Annotated[
        int | None, Option(min=1, help="Cores to train on. Default: all, or fewer while others need them.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the last checkpoint.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the model or unfinished run in DIR.")] = False,
) -> None:
    """Train a model on labelled photos."""
    started = time.monotonic()
    from defnet_deploy.datasets.anatomy_labels import find_sets
    from defnet_deploy.model.folder import DEFAULT_FOLDER, load_model
    from defnet_deploy.model.kinds import VESSELS
    from defnet_deploy.settings import read_toml
    from defnet_deploy.training.adaptation import adaptation_recipe
    from defnet_deploy.training.recipe import Recipe

    if minutes is not None and not 0 < minutes < math.inf:
        raise DefnetError(f"--minutes must be above 0, not {minutes}")
    data, start = data or [Path("data")], load_model(start_folder) if start_folder else None
    if start:
        say(f"From: {start}")
        photos = sum(len(dataset.samples) for dataset in find_sets(start.description.kind, data, "train"))
        recipe = adaptation_recipe(start, photos, recipe_file)
    else:
        recipe = read_toml(recipe_file, Recipe) if recipe_file else Recipe()
    output = output or (DEFAULT_FOLDER if recipe.kind == VESSELS else Path(f"defnet-{recipe.learn}"))
    require_extra("train", "training")
    from defnet_deploy.training import job
    from defnet_deploy.training.position import Position

    options = job.TrainingOptions(
        start=start,
        lesions=lesions,
        minutes=minutes,
        threads=threads,
        resume=resume,
        overwrite=overwrite,
        started=started,
    )
    with progress_bar("Training") as advance:

        def show(position: Position) -> None:
            best = f", best validation F1 {position.best.validation_f1:.4f}" if position.log else ""
            advance(position.progress, f"step {position.step:,}{best}")

        model, position = job.train(data, output, recipe, options, show)

    provenance = model.description.provenance
    for name, count in provenance.training_photos.items():
        say(f"{name}: {count} training and {provenance.validation_photos.get(name, 0)} validation photos")
    if lesions:
        say(f"Lesions from {sum(row['role'] == 'lesions' for row in model.read_split())} photos")
    say(f"{provenance.steps:,} steps in {provenance.minutes} minutes on {provenance.device}")
    if start:
        say(f"Validation F1: {position.log[0].validation_f1:.4f} before, {position.best.validation_f1:.4f} after")
        if position.best.step == 0:
            say("Training did not improve on the start, so the model has its weights and threshold")
    say(f"Model: {model}, threshold {model.description.threshold}")
    if recipe.kind != VESSELS:
        say(f"`defnet segment` uses it when given --anatomy {shlex.quote(str(output))}")
    elif not model.is_fit_for_default:
        warn(f"This model is clearly worse than the bundled one: {model.comparison}")
        warn("It is used only when named. Train for longer with --overwrite, or adapt with --from bundled")
    elif output.resolve() == DEFAULT_FOLDER.resolve():
        say(f"Commands that are run here take it unasked: {model.comparison}")
    else:
        say(f"`--model {shlex.quote(str(output))}` uses it: {model.comparison}")
