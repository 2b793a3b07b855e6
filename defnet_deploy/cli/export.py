"""`defnet export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from defnet_deploy.cli.options import MODEL_HELP, ProfileFile, announced_model, read_profile
from defnet_deploy.cli.terminal import progress_bar, say
from defnet_deploy.errors import BackendError
from defnet_deploy.extras import has_extra, require_extra

if TYPE_CHECKING:
    from defnet_deploy.model import Model, Precision
    from defnet_deploy.profile import Shapes, Tolerances


def export(
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help=MODEL_HELP)] = None,
    fp16: Annotated[bool, Option("--fp16", help="Also write the FP16 graph, and build a TensorRT engine.")] = False,
    profile_file: ProfileFile = None,
    engines: Annotated[Path, Option(metavar="DIR", help="Where engines go.")] = Path("engines"),
) -> None:
    """Write ONNX graphs that match PyTorch, and with --fp16 a TensorRT engine."""
    profile = read_profile(profile_file)
    model = announced_model(folder)
    _graph(model, "fp32", profile.tolerances)
    if fp16:
        _graph(model, "fp16", profile.tolerances)
        _engine(model, profile.shapes, engines)


def _graph(model: "Model", precision: "Precision", tolerances: "Tolerances") -> None:
    path = model.graph_path(precision)
    if model.is_bundled or (path.exists() and not has_extra("train")):
        from defnet_deploy.backends.onnx_runtime import checked_graph

        checked_graph(model, precision)
        say(f"Kept {path}, which belongs to these weights")
        return
    require_extra("train", "exporting a graph")
    from defnet_deploy.export.graphs import export_graph

    parity = export_graph(model, precision, tolerances)
    say(f"Wrote {path}: against PyTorch, largest error {parity.max_error:.1e} and mask Dice {parity.dice:.5f}")


def _engine(model: "Model", shapes: "Shapes", folder: Path) -> None:
    from defnet_deploy.backends.tensorrt.library import load_library
    from defnet_deploy.export.engines import export_engine

    try:
        library = load_library()
        target = library.target
    except BackendError as error:
        say(f"No engine was built: {error}")
        return
    with progress_bar("Building") as advance:
        path = export_engine(library, model, shapes, folder, lambda phase, done: advance(done, phase))
    say(f"Engine: {path} ({library.version}, for {target}); `defnet verify` proves it on a GPU")
