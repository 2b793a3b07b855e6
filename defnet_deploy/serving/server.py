"""Runs the routes until a signal, and then finishes the requests in flight."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import Callable
from types import FrameType

import h11
import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from defnet_deploy.serving.app import Failed

_SECONDS_TO_FINISH = 120  # A client that never reads its answer must not keep the process for ever.
_NOT_HTTP = b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\nconnection: close\r\n\r\n" + (
    Failed(error="the request is not valid HTTP").model_dump_json().encode()
)


class _Connection(H11Protocol):
    """uvicorn would wait for ever for a request's headers, and answer twice where a body turns out malformed."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def send_400_response(self, msg: str) -> None:
        if self.cycle:
            self.cycle.disconnected = True  # Drops whatever its route still sends.
        if self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            self.transport.write(_NOT_HTTP)
        self.transport.close()

    def _watch(self, was_idle: bool = False, last_request: object = None) -> None:
        is_idle = self.cycle is None or self.cycle.response_complete
        if is_idle and was_idle and self.cycle is last_request:
            self.transport.close()
        else:
            self._timer = self.loop.call_later(self.config.timeout_keep_alive, self._watch, is_idle, self.cycle)


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self.should_exit and sig == signal.SIGINT:
            os._exit(128 + sig)
        self.should_exit = True


def run_server(app: FastAPI, listener: socket.socket, idle_seconds: int, on_ready: Callable[[], None]) -> None:
    # Its log would hold addresses and URLs, into which clients put names.
    logging.getLogger("uvicorn").setLevel(logging.ERROR)
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        http=_Connection,
        timeout_keep_alive=idle_seconds,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    server = _Server(config)
    for stop in (signal.SIGINT, signal.SIGTERM):  # A signal may come before uvicorn listens for it.
        signal.signal(stop, server.handle_exit)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # `nohup` ignores it.
        signal.signal(signal.SIGHUP, server.handle_exit)
    on_ready()
    server.run([listener])
