"""The `defnet` command, and its exit status."""

import logging
import os
import signal
import sys
import warnings
from typing import Annotated

import typer

from defnet_deploy.cli import bench, evaluate, export, info, report, segment, train, verify
from defnet_deploy.cli.terminal import WarningHandler, say, warn
from defnet_deploy.errors import CheckError, DefnetError

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    *(segment.segment, report.report, train.train, export.export),
    *(verify.verify, evaluate.evaluate, bench.bench, info.info),
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"defnet {version('defnet-deploy')}")
        raise typer.Exit


@app.callback()
def _root(version: Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True)] = False) -> None:
    """Retinal vessel segmentation with DEF-Net. Not a medical device."""


def main() -> None:
    # A scheduler's SIGTERM ends a run as tidily as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Decoders' remarks may quote a patient's tags; what matters of them reaches the photo's row.
    warnings.filterwarnings("ignore", module="PIL|pydicom|tifffile")
    logging.getLogger("tifffile").disabled = True
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    # By default an idle OpenMP thread spins for milliseconds, on the very core that a busy machine owes its partner.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    os.environ.setdefault("KMP_BLOCKTIME", "0")
    logging.getLogger("defnet_deploy").addHandler(WarningHandler())
    logging.getLogger("defnet_deploy").propagate = False
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="defnet")
    except DefnetError as error:
        warn(f"Error: {error}")
        sys.exit(1 if isinstance(error, CheckError) else 2)
    except OSError as error:
        warn(f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}")
        sys.exit(2)
