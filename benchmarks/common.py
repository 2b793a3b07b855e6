"""What the benchmark scripts share."""

import argparse
import json
import os
import subprocess
import sys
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


def rounded(value):
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [rounded(item) for item in value]
    return float(f"{value:.5g}") if isinstance(value, float) else value


def record(name, figures):
    """Print figures and merge them into results/NAME.json; several scripts may run at once."""
    path, figures = RESULTS / f"{name}.json", rounded(figures)
    print(json.dumps(figures, indent=2))
    RESULTS.mkdir(exist_ok=True)
    with filelock.FileLock(path.with_suffix(".lock")):
        earlier = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps(earlier | figures | {"machine": describe_machine()}, indent=2) + "\n")
