"""`defnet redo`."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from defnet_deploy.cli import options as shared
from defnet_deploy.cli.cores import leave_cores_to_photos
from defnet_deploy.cli.terminal import be_quiet, say


def redo(
    output: shared.Results = Path("defnet-out"),
    moved_to: Annotated[
        Path | None,
        Option("--input", metavar="DIR", exists=True, file_okay=False, help="Where the photos are now, if moved."),
    ] = None,
    dry_run: shared.DryRun = False,
    anatomy_folders: shared.AnatomyModels = None,
    model_folder: shared.MovedModel = None,
    backend: shared.BackendName = "auto",
    workers: shared.Workers = None,
    shard: shared.ShardText = "1/1",
    ray: shared.Ray = None,
    quiet: shared.Quiet = False,
    json_file: shared.JsonFile = None,
) -> None:
    """Make an earlier release's results again with this one's bundled models, and the folder's own settings.

    It keeps your corrections and exclusions, sets the old table aside, and neither adds nor erases a photo.
    The same command resumes an unfinished run.
    """
    started = time.monotonic()
    leave_cores_to_photos()
    import msgspec

    from defnet_deploy.cli import running
    from defnet_deploy.results.folder import ResultsFolder
    from defnet_deploy.results.plan import RunOptions
    from defnet_deploy.results.shards import Shard
    from defnet_deploy.screening.measuring import Remeasuring

    if quiet:
        be_quiet()
    folder = ResultsFolder(output)
    again = Remeasuring(folder, model_folder, anatomy_folders or (), redo=True)
    run = msgspec.structs.replace(again.run, input=str(moved_to.resolve())) if moved_to else again.run
    say(f"Model: {run.model_name}, threshold {run.threshold}")
    request = replace(again.request(RunOptions(run, adds_photos=False, redo=True)), shard=Shard.parse(shard))
    machines = running.Machines(again.models, workers, ray)
    raise Exit(running.remake(request, folder, again, machines, backend, dry_run, json_file, started))
