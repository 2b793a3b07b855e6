"""What this release makes of a results folder that another one wrote."""

import os
import shlex
from pathlib import Path

from msgspec.structs import replace

from defnet_deploy.backends.options import Options
from defnet_deploy.errors import DefnetError
from defnet_deploy.model.folder import BUNDLED_MODELS
from defnet_deploy.model.model_set import load_model_set
from defnet_deploy.model.precisions import INT8
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.plan import Plan
from defnet_deploy.results.runs import DEFINITIONS, Run, describe_run

BUNDLED_THRESHOLDS = {
    "3f2e0a9a8abde02c": 0.53,
    "7c8d142ddee893c0": 0.54,
    "c313b7a40f186bb4": 0.51,
    "7a2f36e53d3060db": 0.54,
    "3e51da7b539d6bdd": 0.52,
}
"""The own threshold of each vessel model that was ever bundled, by its hash. Any other in a folder is the user's."""


def update_command(folder: ResultsFolder, run: Run, moved_to: str | None = None) -> str:
    """The command that brings the folder up to date, quoted for a shell."""
    words = ["defnet", run.updating_command, folder.name]
    if moved_to:
        words += ["--input", moved_to]
    return f"`{shlex.join(words)}`"


def superseded_error(folder: ResultsFolder, run: Run, moved_to: str | None = None) -> DefnetError:
    return DefnetError(
        f"an earlier release wrote {folder.name}, and this one would draw other masks."
        f" Run {update_command(folder, run, moved_to)}: it makes the results again, keeps all your corrections"
        " and exclusions, and sets the old table aside"
    )


def require_not_later(folder: ResultsFolder, run: Run) -> None:
    if run.is_from_later_release:
        raise DefnetError(f"defnet {run.version} wrote {folder.name}, with newer definitions; upgrade defnet")


def successor(run: Run) -> Run:
    """A superseded run as this release would make it, with the settings that its user chose."""
    if run.has_retired_model:
        is_users_threshold = run.threshold != BUNDLED_THRESHOLDS.get(run.model, run.threshold)
        options = Options(
            threshold=run.threshold if is_users_threshold else None, precision=INT8.name if run.int8_graph else None
        )
        new = describe_run(load_model_set(BUNDLED_MODELS[run.model_source]), options)
        name = run.model_name if run.masks_are_given else new.model_name
        run = replace(run, model=new.model, model_name=name, threshold=new.threshold, int8_graph=new.int8_graph)
    return replace(run, definitions=DEFINITIONS)


def require_photos(plan: Plan) -> None:
    """Without any of its photos, a redo would only empty the table."""
    paths = [Path(plan.run.input, task.record.image) for task in plan.tasks]
    if plan.replaces_table and paths and not any(map(os.path.exists, paths)):
        raise DefnetError(f"the photos are not in {plan.run.input}; connect its disk, or name their place with --input")
