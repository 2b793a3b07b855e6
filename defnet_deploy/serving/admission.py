"""Bounds what clients can make the service hold. An upload takes memory as it comes, and a place only once whole."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus

from starlette.requests import Request

_FULL_BODIES_HELD = 8


class Refusal(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True, kw_only=True)
class Limits:
    body_mb: int
    queue: int
    upload_seconds: float


class Admission:
    """Only the event loop's thread may use this."""

    def __init__(self, limits: Limits, workers: int) -> None:
        self.requests = 0
        """The requests that wait for a worker, or have one."""
        self._limits, self._places = limits, workers + limits.queue
        self._largest = limits.body_mb * 10**6
        self._free_bytes = _FULL_BODIES_HELD * self._largest
        self._workers = asyncio.Semaphore(workers)

    @asynccontextmanager
    async def turn(self, request: Request) -> AsyncIterator[bytes]:
        """Gives the body once a worker is free. Raises `Refusal`."""
        self._require_size(int(request.headers.get("content-length", 0)))
        self._require_place()
        chunks: list[bytes] = []
        held = 0
        try:
            async with asyncio.timeout(self._limits.upload_seconds):
                async for chunk in request.stream():
                    held, self._free_bytes = held + len(chunk), self._free_bytes - len(chunk)
                    self._require_size(held)
                    if self._free_bytes < 0:
                        raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "busy: too much is being uploaded")
                    chunks.append(chunk)
            chunks = [b"".join(chunks)]
            async with self._worker():
                yield chunks[0]
        except TimeoutError:
            seconds = self._limits.upload_seconds
            raise Refusal(HTTPStatus.REQUEST_TIMEOUT, f"too slow: the upload took over {seconds:g} seconds") from None
        finally:
            self._free_bytes += held

    @asynccontextmanager
    async def _worker(self) -> AsyncIterator[None]:
        self._require_place()
        self.requests += 1
        try:
            async with self._workers:
                yield
        finally:
            self.requests -= 1

    def _require_size(self, size: int) -> None:
        if size > self._largest:
            raise Refusal(HTTPStatus(413), f"too large: the limit is {self._limits.body_mb} MB")

    def _require_place(self) -> None:
        if self.requests >= self._places:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "busy: the queue is full")
