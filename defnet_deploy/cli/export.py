"""`defnet export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from defnet_deploy.cli.options import MODEL_HELP, ProfileFile, announced_model, read_profile
from defnet_deploy.cli.terminal import progress_bar, say
from defnet_deploy.model.precisions import FP16, FP32


def export(
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help=MODEL_HELP)] = None,
    fp16: Annotated[bool, Option("--fp16", help="Also write the FP16 graph, and build a TensorRT engine.")] = False,
    profile_file: ProfileFile = None,
    engines: Annotated[Path, Option(metavar="DIR", help="Where engines go.")] = Path("engines"),
) -> None:
    """Write ONNX graphs that match PyTorch, and with --fp16 a TensorRT engine."""
    from defnet_deploy.export.job import Engine, provide_engine, provide_graph

    profile = read_profile(profile_file)
    model = announced_model(folder)
    for precision in (FP32, FP16) if fp16 else (FP32,):
        path = model.graph_path(precision)
        if parity := provide_graph(model, precision, profile.tolerances):
            say(f"Wrote {path}: against PyTorch, largest error {parity.max_error:.1e} and mask Dice {parity.dice:.5f}")
        else:
            say(f"Kept {path}, which belongs to these weights")
    if fp16:
        with progress_bar("Building") as advance:
            engine = provide_engine(model, profile.shapes, engines, lambda phase, done: advance(done, phase))
        if isinstance(engine, Engine):
            say(f"Engine: {engine.path} ({engine.library}, for {engine.target}); `defnet verify` proves it on a GPU")
        else:
            say(f"No engine was built: {engine}")
