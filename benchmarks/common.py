"""What the benchmark scripts share."""

import argparse
import http.client
import json
import os
import re
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import filelock

from defnet_deploy.benchmarking.machine import describe_machine

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benchmarks" / "results"


def argument_parser(description, *, needs_data=True):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    data = os.environ.get("DEFNET_DATA")
    parser.add_argument(
        "--data", type=Path, default=data, required=needs_data and not data, help="default: $DEFNET_DATA"
    )
    return parser


def defnet(*arguments):
    subprocess.run([sys.executable, "-m", "defnet_deploy", *map(str, arguments)], check=True)


@contextmanager
def service(*options):
    """Yields the process of `defnet serve`, and its port on the loopback address."""
    command = [sys.executable, "-m", "defnet_deploy", "serve", "--port", "0", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            ports = (int(found[1]) for line in server.stdout if (found := re.match(r"Serving at .*:(\d+)", line)))
            if not (port := next(ports, None)):
                raise subprocess.CalledProcessError(server.wait(), command)
            yield server, port
        finally:
            server.terminate()


def post(port, body, query=""):
    """The status, the answer and the seconds that it took."""
    started = time.perf_counter()
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", f"/segment{query}", body)
        response = connection.getresponse()
        return response.status, json.loads(response.read()), time.perf_counter() - started


def rounded(value):
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [rounded(item) for item in value]
    return float(f"{value:.5g}") if isinstance(value, float) else value


def record(name, figures, *, keep_others=True):
    """Print figures and merge them into results/NAME.json; several scripts may run at once."""
    path, figures = RESULTS / f"{name}.json", rounded(figures)
    print(json.dumps(figures, indent=2))
    RESULTS.mkdir(exist_ok=True)
    with filelock.FileLock(path.with_suffix(".lock")):
        earlier = json.loads(path.read_text()) if keep_others and path.exists() else {}
        path.write_text(json.dumps(earlier | figures | {"machine": describe_machine()}, indent=2) + "\n")
