"""Runs the routes until a signal, and then finishes the requests in flight."""

import logging
import signal
import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

_SECONDS_TO_FINISH = 120  # A client that never reads its answer must not keep the process for ever.


def run_server(app: FastAPI, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    # Its log would hold addresses and URLs, into which clients put names.
    logging.getLogger("uvicorn").setLevel(logging.ERROR)
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        http="h11",
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    server = uvicorn.Server(config)
    for stop in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises the signal again when it has finished.
        signal.signal(stop, server.handle_exit)
    on_ready()
    server.run([listener])
