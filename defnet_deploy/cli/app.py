"""The `defnet` process: its settings, and its exit status."""

import gc
import logging
import os
import sys
import warnings
from itertools import pairwise

from defnet_deploy.cli.interrupts import exit_if_interrupted, watch_interrupts
from defnet_deploy.cli.terminal import STANDARD_OUTPUT, WarningHandler, warn
from defnet_deploy.errors import CheckError, DefnetError

_OBJECTS_PER_COLLECTION = 200_000  # At the usual 700, the collector walks the imported modules again and again.


def main() -> None:
    watch_interrupts()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        _configure_libraries()
        from defnet_deploy.cli.commands import app

        app(_with_json_target(sys.argv[1:]), prog_name="defnet")
    except BaseException as error:
        exit_if_interrupted()  # Libraries turn Ctrl-C into errors of any kind.
        if isinstance(error, DefnetError):
            warn(f"Error: {error}")
            sys.exit(1 if isinstance(error, CheckError) else 2)
        if isinstance(error, OSError):
            warn(f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}")
            sys.exit(2)
        raise
    finally:
        gc.freeze()  # spares the interpreter a last walk


def _with_json_target(arguments: list[str]) -> list[str]:
    """A bare --json means standard output. Typer has no options whose value may be left out."""
    return [
        f"--json={STANDARD_OUTPUT}"
        if word == "--json" and following.startswith("-") and following != STANDARD_OUTPUT
        else word
        for word, following in pairwise([*arguments, "--"])
    ]


def _configure_libraries() -> None:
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
