"""`defnet export`."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from defnet_deploy.backends.tensorrt.sharing import closed_to_others, writing_for_everyone
from defnet_deploy.cli import options
from defnet_deploy.cli.terminal import progress_bar, say, warn
from defnet_deploy.errors import DefnetError
from defnet_deploy.model.precisions import FP16, FP32, INT8

if TYPE_CHECKING:
    from defnet_deploy.export.job import Order
    from defnet_deploy.imaging.canvases.frame import Frame
    from defnet_deploy.model.profile import Tolerances


def export(
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help=options.MODEL_HELP)] = None,
    model_folder: Annotated[Path | None, Option("--model", metavar="DIR", help="The same as DIR.")] = None,
    anatomy_folders: options.AnatomyModels = None,
    fp16: Annotated[bool, Option("--fp16", help="Also write FP16 graphs, and build TensorRT engines.")] = False,
    int8: Annotated[bool, Option("--int8", help="The same, with the vessel model in INT8.")] = False,
    calibrate: Annotated[
        list[Path] | None, Option(metavar="DIR", help="A folder of photos, for --int8. Default: the sample photo.")
    ] = None,
    photos: Annotated[int, Option(min=1, help="Calibrate on at most this many photos.")] = 16,
    profile_file: options.ProfileFile = None,
    engines: Annotated[
        Path | None, Option(metavar="DIR", help="Where engines go. Default: ./engines, or the shared folder.")
    ] = None,
    shared: Annotated[bool, Option("--shared", help="As an administrator, build for every user.")] = False,
) -> None:
    """Write ONNX graphs that match PyTorch, and with --fp16 or --int8 the TensorRT engines for vessels and anatomy."""
    from defnet_deploy.export.job import plan

    reduced = [precision for precision, wanted in ((FP16, fp16), (INT8, int8)) if wanted]
    if calibrate and not int8:
        raise DefnetError("--calibrate needs --int8")
    if shared and not reduced:
        raise DefnetError("--shared needs --fp16 or --int8")
    if folder and model_folder:
        raise DefnetError("give the model once, as DIR or as --model")
    profile = options.read_profile(profile_file)
    model = options.announced_model(folder or model_folder)
    anatomy = options.announced_anatomy(model, anatomy_folders) if reduced or anatomy_folders else []
    orders = plan(model, anatomy, reduced, profile.shapes)
    canvases = options.readable_canvases(options.sample_photos(calibrate, photos), model) if calibrate else {}
    with writing_for_everyone() if shared else nullcontext() as shared_folder:
        for order in orders:
            _provide_graphs(order, profile.tolerances, list(canvases.values()))
        built = _provide_engines(orders, engines or shared_folder or Path("engines"), shared=shared)
    if shared_folder and built:
        say(f"Receipts for every user are in {shared_folder}")
        for closed in sorted(set(filter(None, map(closed_to_others, (shared_folder, *built))))):
            warn(f"Other users cannot reach the engines: {closed} is closed to them. Open it, or use another folder")


def _provide_graphs(order: "Order", tolerances: "Tolerances", calibration: "Sequence[Frame]") -> None:
    from defnet_deploy.export.job import provide_graph

    model = order.model
    if not model.is_bundled and model.description != model.description.shareable():
        warn(f"{model.folder}/model.json names photos; delete the recipe's `validation_photos` there before sharing it")
    for precision in (FP32, *order.reduced):
        path = model.graph_path(precision)
        if parity := provide_graph(model, precision, tolerances, calibration if precision == INT8 else ()):
            dice = parity.pooled_dice
            say(f"Wrote {path}: against PyTorch, largest error {parity.max_error:.1e} and mask Dice {dice:.5f}")
        else:
            say(f"Kept {path}, which belongs to these weights")


def _provide_engines(orders: "Sequence[Order]", folder: Path, *, shared: bool) -> list[Path]:
    from defnet_deploy.export.job import Engine, provide_engine

    built: list[Path] = []
    for order in orders:
        for precision in order.reduced:
            purpose = f"{order.model.description.kind.name} in {precision}, {order.shapes.side}-pixel tiles"
            with progress_bar(f"Building for {purpose}") as advance:
                engine = provide_engine(
                    order, precision, folder, lambda phase, done: advance(done, phase), shared=shared
                )
            if not isinstance(engine, Engine):
                say(f"No engine was built: {engine}")
                return built
            say(f"Engine: {engine.path} ({purpose}; {engine.library}, for {engine.target})")
            built.append(engine.path)
    if built:
        say("`defnet verify` proves engines on a GPU")
    return built
