"""`defnet measure`."""

import time
from dataclasses import replace
from pathlib import Path

from typer import Exit

from defnet_deploy.cli import options as shared
from defnet_deploy.cli.cores import leave_cores_to_photos
from defnet_deploy.cli.terminal import be_quiet


def measure(
    output: shared.Results = Path("defnet-out"),
    save: shared.Save = "mask",
    pixel_size: shared.PixelSizeText = None,
    regions: shared.Regions = False,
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
    """Measure a results folder's masks, and bring all that follows from them up to date with your corrections."""
    started = time.monotonic()
    leave_cores_to_photos()
    import msgspec

    from defnet_deploy.analysis.scale import parse_pixel_size
    from defnet_deploy.cli import running
    from defnet_deploy.results.folder import ResultsFolder
    from defnet_deploy.results.naming import parse_outputs
    from defnet_deploy.results.plan import RunOptions
    from defnet_deploy.results.shards import Shard
    from defnet_deploy.screening.measuring import Remeasuring
    from defnet_deploy.screening.pixel_size import check_pixel_size

    size = None if pixel_size is None else parse_pixel_size(pixel_size)
    if quiet:
        be_quiet()
    folder = ResultsFolder(output)
    again = Remeasuring(folder, model_folder, anatomy_folders or ())
    run = msgspec.structs.replace(again.run, measure=True, regions=regions, save=parse_outputs(save))
    request = replace(again.request(RunOptions(run, pixel_size=size, adds_photos=False)), shard=Shard.parse(shard))
    if isinstance(size, float):
        check_pixel_size(size, request.listing)
    machines = running.Machines(again.models, workers, ray)
    raise Exit(running.remake(request, folder, again, machines, backend, dry_run, json_file, started))
