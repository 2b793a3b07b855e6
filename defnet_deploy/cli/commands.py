"""The list of commands."""

from typing import Annotated

import typer

from defnet_deploy import __version__
from defnet_deploy.cli import (
    bench,
    evaluate,
    export,
    info,
    measure,
    redo,
    report,
    review,
    segment,
    serve,
    study,
    train,
    verify,
    withdraw,
)
from defnet_deploy.cli.terminal import say

app = typer.Typer(
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
# Each summary fits one line of an 80-column terminal. A command's own --help shows its docstring.
for command, summary in (
    (segment.segment, "Segment photos to vessel masks, and measure them if asked."),
    (measure.measure, "Measure a results folder's masks, with your corrections."),
    (study.study, "Write tables of participants, and of change between visits."),
    (review.review, "Check and correct a results folder, on a local page."),
    (report.report, "Rebuild results.csv, and write report.html."),
    (withdraw.withdraw, "Erase some photos from a results folder, for good."),
    (redo.redo, "Make an earlier release's results again, keeping your work."),
    (serve.serve, "Segment photos that are posted over HTTP."),
    (train.train, "Train a model on labelled photos."),
    (export.export, "Write ONNX graphs, and build TensorRT engines."),
    (verify.verify, "Check that every usable backend matches PyTorch."),
    (evaluate.evaluate, "Score a model or given masks against labels."),
    (bench.bench, "Measure latency and throughput on this machine."),
    (info.info, "Show the model in use, and whether each backend can run."),
):
    app.command(short_help=summary)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"defnet {__version__}")
        raise typer.Exit


@app.callback()
def _root(version: Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True)] = False) -> None:
    """Retinal vessel segmentation with DEF-Net. Not a medical device."""
