"""Joins a Ray cluster, or starts one that talks to nothing beyond this machine."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from defnet_deploy.errors import DefnetError
from defnet_deploy.hardware import available_cores

_OBJECT_STORE_BYTES = 200 * 2**20  # Only names and rows pass through it.


def connect(address: str) -> Any:
    """Returns the `ray` module, which must first be imported here: it reads these variables on import."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    if address == "local":
        # Despite its name, this works on Linux too. Without it, Ray swaps 127.0.0.1 for the machine's public address.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray

    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if address != "local":
            ray.init(address, **quiet)
            return ray
        with _without_api_server():
            cores = available_cores()
            ray.init("local", num_cpus=cores, object_store_memory=_OBJECT_STORE_BYTES, include_dashboard=False, **quiet)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise DefnetError(f"cannot start Ray at {address}: {error}") from None
    return ray


@contextmanager
def _without_api_server() -> Iterator[None]:
    """Even with the dashboard and statistics off, it asks cloud metadata services where it runs.

    Ray has no switch for it, so this replaces a private method; that is why pyproject.toml caps Ray's version.
    """
    from ray._private.node import Node

    def skip(node: Any, **options: object) -> None:
        node._webui_url = ""

    start = Node.start_api_server
    Node.start_api_server = skip  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        Node.start_api_server = start  # type: ignore[method-assign]
