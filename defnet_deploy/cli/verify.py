"""`defnet verify`."""

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from defnet_deploy.cli import options
from defnet_deploy.cli.terminal import save_json, say, table, warn
from defnet_deploy.extras import require_extra

if TYPE_CHECKING:
    from defnet_deploy.export.verification import Verdict


def verify(
    inputs: options.SamplePhotos = None,
    model_folder: options.ModelFolder = None,
    photos: Annotated[int, Option(min=1, help="Compare on at most this many photos.")] = 16,
    tile: options.Tile = None,
    stride: options.Stride = None,
    engine: options.Engine = None,
    profile_file: options.ProfileFile = None,
    json_file: options.JsonFile = None,
) -> None:
    """Compare every usable backend and precision with PyTorch FP32."""
    require_extra("train", "verifying")
    from defnet_deploy.backends.options import Options
    from defnet_deploy.export import parity, verification

    tolerances, tiling = options.read_profile(profile_file).tolerances, Options(tile=tile, stride=stride)
    model = options.announced_model(model_folder)
    canvases = options.sample_canvases(inputs, photos, model)
    reference = parity.Reference(model, canvases, tiling, use_gpu=True)
    found = verification.verify(reference, tolerances, engine)
    verdicts, tolerances, passed = found.verdicts, found.tolerances, found.passed
    title = f"Against PyTorch FP32 on {reference.device}; photos: {len(canvases)}"
    measures = "Largest error", "Mean error", "Flipped pixels", "Lowest Dice", "Pooled Dice"
    header = "Backend", *measures, "Result", "Device or cause"
    table(header, map(_row, verdicts), title)
    dice = f"Dice at least {tolerances.fp16_dice:g} in FP16 and, pooled, {tolerances.int8_dice:g} in INT8"
    say(f"Tolerances: FP32 error at most {tolerances.fp32_error:.2g}; {dice}")
    if found.leaves_gpu_unproven:
        warn("FAIL: this machine has a GPU, and no backend passed on it")
    if json_file:
        about = {"model": model.hash, "photos": len(canvases), "reference": reference.device, "tolerances": tolerances}
        save_json(json_file, {"passed": passed, **about, "backends": verdicts})
    raise Exit(0 if passed else 1)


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
