"""`defnet verify`."""

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from defnet_deploy.backends.runtimes import TENSORRT
from defnet_deploy.cli import options
from defnet_deploy.cli.terminal import save_json, say, table, warn
from defnet_deploy.errors import DefnetError
from defnet_deploy.model.precisions import FP16, INT8, PRECISIONS

if TYPE_CHECKING:
    from defnet_deploy.export.parity import Reference
    from defnet_deploy.export.verification import Verdict, Verification

_PHOTOS_TO_POOL = 4


def verify(
    inputs: options.SamplePhotos = None,
    model_folder: options.ModelFolder = None,
    anatomy_folders: options.AnatomyModels = None,
    precision: Annotated[
        str | None, Option(metavar="|".join(PRECISIONS), help="Check only this precision. Default: all.")
    ] = None,
    photos: Annotated[int, Option(min=1, help="Compare on at most this many photos.")] = 16,
    tile: options.Tile = None,
    stride: options.Stride = None,
    engine: options.Engine = None,
    profile_file: options.ProfileFile = None,
    json_file: options.JsonFile = None,
) -> None:
    """Compare every usable backend and precision with PyTorch FP32, or without it with the bundled FP32 graphs."""
    from defnet_deploy.backends.options import Options
    from defnet_deploy.export import verification
    from defnet_deploy.export.references import open_reference, require_references

    tolerances = options.read_profile(profile_file).tolerances
    asked = Options(precision=precision, tile=tile, stride=stride)
    precisions = [PRECISIONS[precision]] if precision else list(PRECISIONS.values())
    if engine and not set(precisions) & set(TENSORRT.precisions):
        raise DefnetError(f"no engine runs in {precision}; leave out --engine or --precision")
    model = options.announced_model(model_folder)
    anatomy = options.announced_anatomy(model, anatomy_folders)
    require_references([model, *anatomy])
    canvases = options.readable_canvases(options.sample_photos(inputs, photos), model)

    reference = open_reference(model, list(canvases.values()), asked)
    found = verification.verify(reference, precisions, tolerances, engine)
    report = _report(reference, found, len(canvases))
    # Plain segmentation needs no anatomy engine, so one that is missing fails nothing.
    passed, beside = not (found.has_failure or found.missing_proof), {}
    for each in anatomy:
        colours = options.readable_canvases(canvases, each)
        reference = open_reference(each, list(colours.values()), Options())
        also = verification.verify(reference, precisions, tolerances)
        beside[each.description.kind.name] = _report(reference, also, len(colours))
        passed &= not also.has_failure
    if found.missing_proof:
        warn(f"FAIL: {found.missing_proof}")
    if json_file:
        save_json(json_file, {"passed": passed, **report, "anatomy": beside})
    raise Exit(0 if passed else 1)


def _report(reference: "Reference", found: "Verification", photos: int) -> dict[str, object]:
    """Prints one model's table, and returns the same for JSON."""
    model, tolerances = reference.model, found.tolerances
    title = f"Against {reference.title} on {reference.device}; photos: {photos}; model: {model.name}"
    measures = "Largest error", "Mean error", "Flipped pixels", "Lowest Dice", "Pooled Dice"
    table(("Backend", *measures, "Result", "Device or cause"), map(_row, found.verdicts), title)
    dice = (
        f"{each} {'pooled' if reference.pools(each) else 'lowest'} Dice at least {tolerances.lowest_dice(each):g}"
        for each in model.precisions_for((FP16, INT8))
    )
    say(f"Tolerances: FP32 error at most {tolerances.fp32_error:.2g}; {'; '.join(dice)}")
    if photos < _PHOTOS_TO_POOL and any(
        each.passed is False and each.parity and reference.pools(PRECISIONS[each.precision]) for each in found.verdicts
    ):
        warn(f"A pooled Dice is unsteady on fewer than {_PHOTOS_TO_POOL} photos; verify on more of them")
    return {
        "model": model.hash,
        "photos": photos,
        "reference": reference.device,
        "reference_backend": reference.options.backend,
        "tolerances": tolerances,
        "backends": found.verdicts,
    }


def _row(verdict: "Verdict") -> list[str]:
    figures = [""] * 5
    if found := verdict.parity:
        figures = [
            f"{found.max_error:.1e}",
            f"{found.mean_error:.1e}",
            f"{found.flipped_pixels:,}",
            f"{found.dice:.5f}",
            f"{found.pooled_dice:.5f}" if found.vessel_pixels else "",
        ]
    result = {True: "pass", False: "FAIL", None: "not run"}[verdict.passed]
    return [f"{verdict.backend} {verdict.precision}", *figures, result, verdict.note or verdict.device]
