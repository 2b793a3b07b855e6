"""`defnet export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from defnet_deploy.cli.options import MODEL_HELP, ProfileFile, announced_model, read_profile, sample_canvases
from defnet_deploy.cli.terminal import progress_bar, say, warn
from defnet_deploy.errors import DefnetError
from defnet_deploy.model.precisions import FP16, FP32, INT8


def export(
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help=MODEL_HELP)] = None,
    model_folder: Annotated[Path | None, Option("--model", metavar="DIR", help="The same as DIR.")] = None,
    fp16: Annotated[bool, Option("--fp16", help="Also write the FP16 graph, and build a TensorRT engine.")] = False,
    int8: Annotated[bool, Option("--int8", help="Also write the INT8 graph, and build a TensorRT engine.")] = False,
    calibrate: Annotated[
        list[Path] | None, Option(metavar="DIR", help="A folder of photos, for --int8. Default: the sample photo.")
    ] = None,
    photos: Annotated[int, Option(min=1, help="Calibrate on at most this many photos.")] = 16,
    profile_file: ProfileFile = None,
    engines: Annotated[Path, Option(metavar="DIR", help="Where engines go.")] = Path("engines"),
) -> None:
    """Write ONNX graphs that match PyTorch, and with --fp16 or --int8 a TensorRT engine."""
    from defnet_deploy.export.job import Engine, provide_engine, provide_graph

    if calibrate and not int8:
        raise DefnetError("--calibrate needs --int8")
    if folder and model_folder:
        raise DefnetError("give the model once, as DIR or as --model")
    profile = read_profile(profile_file)
    model = announced_model(folder or model_folder)
    if not model.is_bundled and model.description != model.description.shareable():
        warn(f"{model.folder}/model.json names photos; delete the recipe's `validation_photos` there before sharing it")
    canvases = sample_canvases(calibrate, photos, model) if calibrate else []
    reduced = [precision for precision, wanted in ((FP16, fp16), (INT8, int8)) if wanted]
    for precision in (FP32, *reduced):
        path = model.graph_path(precision)
        if parity := provide_graph(model, precision, profile.tolerances, canvases if precision == INT8 else ()):
            dice = parity.pooled_dice
            say(f"Wrote {path}: against PyTorch, largest error {parity.max_error:.1e} and mask Dice {dice:.5f}")
        else:
            say(f"Kept {path}, which belongs to these weights")
    for precision in reduced:
        with progress_bar("Building") as advance:
            engine = provide_engine(model, precision, profile.shapes, engines, lambda phase, done: advance(done, phase))
        if isinstance(engine, Engine):
            say(f"Engine: {engine.path} ({engine.library}, for {engine.target}); `defnet verify` proves it on a GPU")
        else:
            say(f"No engine was built: {engine}")
            break
