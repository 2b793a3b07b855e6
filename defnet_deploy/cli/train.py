"""`defnet train`."""

import math
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from defnet_deploy.cli.terminal import progress_bar, say
from defnet_deploy.errors import DefnetError
from defnet_deploy.extras import require_extra


def train(
    data: Annotated[list[Path] | None, Argument(help="Labelled sets, or folders of them. Default: data.")] = None,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Model folder.")] = Path("defnet-model"),
    recipe_file: Annotated[Path | None, Option("--recipe", metavar="FILE", help="Settings (TOML).")] = None,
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
    from defnet_deploy.settings import read_toml
    from defnet_deploy.training.recipe import Recipe

    if minutes is not None and not 0 < minutes < math.inf:
        raise DefnetError(f"--minutes must be above 0, not {minutes}")
    recipe = read_toml(recipe_file, Recipe) if recipe_file else Recipe()
    require_extra("train", "training")
    from defnet_deploy.training import job
    from defnet_deploy.training.position import Position

    options = job.TrainingOptions(minutes=minutes, threads=threads, resume=resume, overwrite=overwrite, started=started)
    with progress_bar("Training") as advance:

        def show(position: Position) -> None:
            best = f", best validation F1 {position.best.validation_f1:.4f}" if position.log else ""
            advance(position.progress, f"step {position.step:,}{best}")

        model = job.train(data or [Path("data")], output, recipe, options, show)

    provenance = model.description.provenance
    for name, count in provenance.training_photos.items():
        say(f"{name}: {count} training and {provenance.validation_photos.get(name, 0)} validation photos")
    say(f"{provenance.steps:,} steps in {provenance.minutes} minutes on {provenance.device}")
    say(f"Model: {model}, threshold {model.description.threshold}")
