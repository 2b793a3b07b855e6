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
for command in (
    *(segment.segment, measure.measure, review.review, report.report, withdraw.withdraw, redo.redo, serve.serve),
    *(train.train, export.export, verify.verify, evaluate.evaluate, bench.bench, info.info),
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"defnet {__version__}")
        raise typer.Exit


@app.callback()
def _root(version: Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True)] = False) -> None:
    """Retinal vessel segmentation with DEF-Net. Not a medical device."""
