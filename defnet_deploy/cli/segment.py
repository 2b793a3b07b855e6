"""`defnet segment`."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from defnet_deploy.cli.interrupts import INTERRUPTED
from defnet_deploy.cli.options import (
    AnatomyModels,
    BackendName,
    Engine,
    Flips,
    JsonFile,
    ModelFolder,
    PrecisionName,
    Stride,
    Threshold,
    Tile,
    announced_model,
)
from defnet_deploy.cli.terminal import be_quiet, progress_bar, save_json, say, say_files, say_set_aside, warn
from defnet_deploy.extras import require_extra
from defnet_deploy.text import printable

if TYPE_CHECKING:
    from defnet_deploy.backends.options import Options
    from defnet_deploy.model.model_set import ModelSet
    from defnet_deploy.results.folder import ResultsFolder
    from defnet_deploy.results.records import Record, Run
    from defnet_deploy.screening.job import Executor, Summary

_FAILURES_SHOWN = 20


def segment(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Photos, or folders to search recursively.")],
    output: Annotated[Path, Option("--output", "-o", metavar="OUT", help="Results folder.")] = Path("defnet-out"),
    model_folder: ModelFolder = None,
    anatomy_folders: AnatomyModels = None,
    backend: BackendName = "auto",
    save: Annotated[
        str, Option(help="Any of probability,overlay,fov,arteries,veins,disc,dicom. Masks are always written.")
    ] = "mask",
    measure: Annotated[bool, Option("--measure", help="Add the disc, calibres, density, tortuosity and more.")] = False,
    pixel_size: Annotated[
        float | None, Option(metavar="UM", help="Micrometres per pixel of these inputs, for the _um columns.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Redo these inputs, and erase the results of photos that have left them.")
    ] = False,
    include: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Take only names like this, such as '*.jpg'. May be repeated.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Leave out names like this. May be repeated.")
    ] = None,
    threshold: Threshold = None,
    flips: Flips = False,
    tile: Tile = None,
    stride: Stride = None,
    precision: PrecisionName = None,
    batch_size: Annotated[int | None, Option(min=1, help="Tiles per call to the backend.")] = None,
    workers: Annotated[int | None, Option(min=1, help="Photos at once, or Ray actors. Default: by cores.")] = None,
    engine: Engine = None,
    shard: Annotated[str, Option(metavar="I/N", help="Do only the I-th of N parts of the input.")] = "1/1",
    ray: Annotated[str | None, Option(metavar="local|ADDRESS", help="Run on a Ray cluster.")] = None,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Print only failures and warnings.")] = False,
    json_file: JsonFile = None,
) -> None:
    """Segment photos to vessel masks. The same command resumes an unfinished run."""
    started = time.monotonic()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The photos run in parallel, and idle BLAS threads spin.
    from msgspec.structs import replace

    from defnet_deploy.backends.options import Options
    from defnet_deploy.model.model_set import load_model_set
    from defnet_deploy.results.folder import ResultsFolder
    from defnet_deploy.results.naming import TABLE_FILE, parse_outputs
    from defnet_deploy.results.shards import Shard
    from defnet_deploy.screening.job import screen
    from defnet_deploy.screening.joining import Request, list_for
    from defnet_deploy.screening.pixel_size import check_pixel_size
    from defnet_deploy.screening.runs import describe_run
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
    if quiet:
        be_quiet()
    model = announced_model(model_folder)
    models = load_model_set(model, anatomy_folders or ())
    folder = ResultsFolder(output)
    listing = list_for(folder, inputs, Selection(tuple(include or ()), tuple(exclude or ())))
    if pixel_size is not None:
        check_pixel_size(pixel_size, listing)
    measure = measure or pixel_size is not None
    run = replace(describe_run(models, options), input=str(listing.root), save=outputs, measure=measure)

    with closing(_executor(models, run, options, workers, ray)) as executor:
        say(f"Backend: {executor}")
        with _saying_what_is_set_aside(folder), progress_bar("Segmenting") as advance:

            def show(summary: "Summary", record: "Record | None") -> None:
                if record and (problem := record.problem) and summary.failed.total() <= _FAILURES_SHOWN:
                    warn(f"Failed: {record.image}: {problem.cause}: {problem.detail}")
                if summary.interrupted:
                    command = "the same command without --overwrite" if overwrite else "the same command"
                    say(f"Interrupted with {summary.total - summary.finished:,} to go; {command} resumes")
                advance(summary.finished / max(summary.total, 1), f"{summary.finished:,} of {summary.total:,}")

            summary = screen(Request(listing, run, part, overwrite, pixel_size), folder, executor, show)

        seconds = time.monotonic() - started
        if summary.plan.run.has_anatomy:
            say(f"Anatomy: {' and '.join(run.anatomy_names)}")
        elif anatomy_folders:
            warn("--anatomy was not used: that needs --measure, or --save arteries, veins or disc")
        _summarise(summary, listing.skipped, seconds)
        documents = folder.custody.set_aside.documents() if summary.plan.withdrawn else []
        say_files("Yours to clean, since it may hold withdrawn photos", documents + summary.plan.to_clean)
        if "dicom" in summary.plan.run.save:
            say("The DICOM results carry the patients' identifiers")
        say(f"Results: {output / TABLE_FILE}")
        if json_file:
            about = {
                "results": printable(str(output / TABLE_FILE)),
                "model": run.model,
                "version": run.version,
                "seconds": round(seconds, 2),
            }
            save_json(json_file, about | summary.counts() | {"skipped": listing.skipped})
    raise Exit(INTERRUPTED if summary.interrupted else 1 if summary.failed else 0)


@contextmanager
def _saying_what_is_set_aside(folder: "ResultsFolder") -> Iterator[None]:
    """Also if the run then fails."""
    try:
        yield
    finally:
        say_set_aside(folder.custody.set_aside.taken_now())


def _executor(models: "ModelSet", run: "Run", options: "Options", workers: int | None, ray: str | None) -> "Executor":
    if ray is None:
        from defnet_deploy.screening.threads import Threads

        model, *anatomy = models.values()
        threads = Threads(model, options, workers, anatomy=anatomy)
        threads.open(run)  # Already now, so that the backends can be named.
        return threads
    require_extra("ray", "--ray")
    from defnet_deploy.screening.cluster import Cluster

    return Cluster(ray, models, options, workers, lambda backend: say(f"Actors run {backend}"))


def _summarise(summary: "Summary", skipped: Counter[str], seconds: float) -> None:
    def itemised(counts: Counter[str]) -> str:
        return ", ".join(f"{name}: {count:,}" for name, count in counts.most_common())

    failed = f"{summary.failed.total():,} failed" + (f" ({itemised(summary.failed)})" if summary.failed else "")
    speed = f"{summary.done / seconds:.1f} photos per second"
    say(f"{summary.done:,} done, {summary.resumed:,} resumed, {failed} in {seconds:.1f} s; {speed}")
    if skipped:
        say(f"Skipped {itemised(skipped)}")
    remarks = (
        (summary.poor, "Poor quality: {:,}; `defnet report` shows them"),
        (summary.edited, "Edited masks, kept and measured: {:,}"),
        (summary.plan.renamed, "Recognised under a new name: {:,}"),
        (summary.plan.withdrawn, "Withdrawn, and erased: {:,}"),
        (
            summary.plan.other_pixel_size,
            "Finished rows that keep another pixel size: {:,}; --overwrite redoes the inputs",
        ),
        (summary.other_rows, "Rows of other shards or earlier inputs: {:,}"),
        (summary.unprocessed, "Rows that are not processed yet: {:,}"),
    )
    for count, remark in remarks:
        if count:
            say(remark.format(count))
