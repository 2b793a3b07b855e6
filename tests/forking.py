"""Runs the command in a fork of a process that has imported its libraries. That takes seconds off each call."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

CAN_FORK = sys.platform == "linux"
_IMPORTED = [
    "defnet_deploy.screening.job",
    "defnet_deploy.reporting.page",
    "defnet_deploy.export.graphs",
    "torch._dynamo",
    "torch.onnx._internal.exporter._compat",
    "typer",
]


def run_forked(arguments, prelude="", cwd="."):
    """Gives the exit status, and all that was printed."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_IMPORTED)
    with tempfile.TemporaryDirectory() as name:
        streams = Path(name, "stdout"), Path(name, "stderr")
        process = context.Process(target=_run, args=(arguments, prelude, cwd, dict(os.environ), streams))
        process.start()
        process.join()
        return process.exitcode, "".join(each.read_text() for each in streams)


def _run(arguments, prelude, cwd, environment, streams):
    for number, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["defnet", *arguments]
    exec(f"{prelude}\nfrom defnet_deploy.cli.app import main\nmain()", {})
