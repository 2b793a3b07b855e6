"""`defnet segment`."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from defnet_deploy.cli import options as shared
from defnet_deploy.cli.cores import leave_cores_to_photos
from defnet_deploy.cli.terminal import be_quiet, say, warn
from defnet_deploy.errors import DefnetError


def segment(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Photos, or folders to search recursively.")],
    output: Annotated[Path, Option("--output", "-o", metavar="OUT", help="Results folder.")] = Path("defnet-out"),
    model_folder: shared.ModelFolder = None,
    anatomy_folders: shared.AnatomyModels = None,
    backend: shared.BackendName = "auto",
    save: shared.Save = "mask",
    measure: Annotated[bool, Option("--measure", help="Add the disc, calibres, density, tortuosity and more.")] = False,
    pixel_size: shared.PixelSizeText = None,
    regions: shared.Regions = False,
    vessels: Annotated[
        Path | None,
        Option(metavar="DIR", exists=True, file_okay=False, help="Measure these masks, named like the photos."),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Redo these inputs, and drop the rows of photos that have left them.")
    ] = False,
    dry_run: shared.DryRun = False,
    include: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Take only names like this, such as '*.jpg'. May be repeated.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Leave out names like this. May be repeated.")
    ] = None,
    threshold: shared.Threshold = None,
    flips: shared.Flips = False,
    tile: shared.Tile = None,
    stride: shared.Stride = None,
    precision: shared.PrecisionName = None,
    batch_size: Annotated[int | None, Option(min=1, help="Tiles per call to the backend.")] = None,
    workers: shared.Workers = None,
    engine: shared.Engine = None,
    shard: shared.ShardText = "1/1",
    ray: shared.Ray = None,
    quiet: shared.Quiet = False,
    json_file: shared.JsonFile = None,
) -> None:
    """Segment photos to vessel masks. The same command resumes an unfinished run."""
    started = time.monotonic()
    leave_cores_to_photos()
    from msgspec.structs import replace

    from defnet_deploy.analysis.scale import parse_pixel_size
    from defnet_deploy.backends.options import Options
    from defnet_deploy.cli import running
    from defnet_deploy.model.folder import BUNDLED_FOLDER
    from defnet_deploy.model.model_set import load_model_set
    from defnet_deploy.results.folder import ResultsFolder
    from defnet_deploy.results.naming import parse_outputs
    from defnet_deploy.results.plan import RunOptions
    from defnet_deploy.results.runs import describe_run
    from defnet_deploy.results.shards import Shard
    from defnet_deploy.screening.joining import list_for, list_masks
    from defnet_deploy.screening.pixel_size import check_pixel_size
    from defnet_deploy.screening.request import Request
    from defnet_deploy.screening.selection import Selection

    options = Options(
        backend=backend,
        precision=precision,
        tile=tile,
        stride=stride,
        flips=flips,
        threshold=threshold,
        batch_size=batch_size,
        engine=engine,
    )
    part, outputs = Shard.parse(shard), parse_outputs(save)
    size = None if pixel_size is None else parse_pixel_size(pixel_size)
    if quiet:
        be_quiet()
    if vessels and (model_folder or threshold):
        raise DefnetError("with --vessels no model draws the masks, so leave out --model and --threshold")
    models = load_model_set(BUNDLED_FOLDER if vessels else shared.announced_model(model_folder), anatomy_folders or ())
    folder = ResultsFolder(output)
    listing = list_for(folder, inputs, Selection(tuple(include or ()), tuple(exclude or ())))
    masks = list_masks(vessels, folder, listing) if vessels else None
    if isinstance(size, float):
        check_pixel_size(size, listing)
    run = replace(
        describe_run(models, options),
        input=str(listing.root),
        masks_are_given=bool(vessels),
        save=outputs,
        measure=bool(measure or size or regions or vessels),
        regions=regions,
    )
    if masks:
        run = replace(run, model_name="none: the masks were given")
        say(f"Masks: {vessels}")
    request = Request(listing, RunOptions(run, overwrite, size), part, masks)
    if dry_run:
        running.dry_run(request, folder, json_file)
        return

    with running.saying_what_is_set_aside(folder), ExitStack() as held:
        executor = running.Machines(models, workers, ray).open(options, held, anatomy=run.has_anatomy)
        summary = running.run_request(
            request, folder, lambda plan: running.opened_for(plan, run, executor), "Segmenting"
        )
    if anatomy_folders and not summary.plan.run.has_anatomy:
        warn("--anatomy was not used: that needs --measure, or --save arteries, veins, disc or segments")
    raise Exit(running.conclude(summary, request, folder, started, json_file))
