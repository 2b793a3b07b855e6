"""`defnet study`."""

from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from defnet_deploy.cli import options as shared
from defnet_deploy.cli.cores import leave_cores_to_photos
from defnet_deploy.cli.terminal import be_quiet


class EyeChoice(StrEnum):
    BOTH = "both"
    RIGHT = "right"


def study(
    output: shared.Results = Path("defnet-out"),
    names: Annotated[
        str | None, Option(metavar="PATTERN", help="Read each photo's path, such as '{participant}_{eye}_{visit}'.")
    ] = None,
    ids: Annotated[
        Path | None,
        Option(metavar="FILE", exists=True, dir_okay=False, help="A table of image, participant, eye and visit."),
    ] = None,
    eyes: Annotated[
        EyeChoice | None, Option(help="Average both eyes (the default), or take the right one, or else the left.")
    ] = None,
    dry_run: shared.DryRun = False,
    anatomy_folders: shared.AnatomyModels = None,
    backend: shared.BackendName = "auto",
    workers: shared.Workers = None,
    shard: shared.ShardText = "1/1",
    ray: shared.Ray = None,
    quiet: shared.Quiet = False,
    json_file: shared.JsonFile = None,
) -> None:
    """Write participants.csv and changes.csv for a measured results folder, and check how its photos are filed.

    The folder remembers --names or --ids, and --eyes. The same command resumes an unfinished run.
    """
    leave_cores_to_photos()
    from defnet_deploy.cli import studying
    from defnet_deploy.cli.running import Machines, say_what_became_of_work, saying_what_is_set_aside
    from defnet_deploy.results.folder import ResultsFolder
    from defnet_deploy.results.shards import Shard
    from defnet_deploy.results.state import FolderState
    from defnet_deploy.studying.choices import chosen_settings, measured_models

    if quiet:
        be_quiet()
    folder, part = ResultsFolder(output), Shard.parse(shard)
    again = measured_models(folder, anatomy_folders or ())
    settings, state = chosen_settings(folder, names, ids, eyes and eyes.value), FolderState(folder)
    if dry_run:
        studying.dry_run(state, settings, part, json_file)
        return
    with saying_what_is_set_aside(folder), ExitStack() as held:
        open_executor = Machines(again.models, workers, ray).opener(again.options_if_possible(backend), held)
        summary = studying.run(state, settings, part, open_executor)
    say_what_became_of_work(state, is_running=part.total > 1)
    raise Exit(studying.conclude(summary, state, json_file))
