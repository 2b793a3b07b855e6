"""A worker process. It takes photos from file to bytes, and asks its parent for the network and for memory."""

import os
import pickle
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import cv2

from defnet_deploy.errors import DefnetError, blaming_the_photo
from defnet_deploy.imaging.decoding.limits import reserving
from defnet_deploy.pipeline import Pipeline

RESERVE, NETWORK, DONE, FAILED = "reserve", "network", "done", "failed"
_PIPE_BYTES = 2**19


@dataclass(frozen=True)
class Link:
    """One end of the private pipes between a parent and its child."""

    incoming: IO[bytes]
    outgoing: IO[bytes]

    def send(self, *message: object) -> None:
        pickle.dump(message, self.outgoing, protocol=5)  # which writes arrays without copying them
        self.outgoing.flush()

    def ask(self, *message: object) -> Any:
        self.send(*message)
        return pickle.load(self.incoming)


def _widen(link: Link) -> None:
    """Megabytes pass for each photo, and by default a pipe holds 64 KiB. A user's quota of such memory may run out."""
    if sys.platform == "linux":
        import fcntl

        for pipe in (link.incoming, link.outgoing):
            with suppress(PermissionError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def serve() -> None:
    """Until the parent closes the pipes, or dies."""
    # systemd and Slurm signal every process of a job. The parent decides what is still to be finished.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    link = Link(sys.stdin.buffer, os.fdopen(os.dup(1), "wb"))
    _widen(link)
    os.dup2(2, 1)  # What a library prints must not enter the pipe.
    cv2.setNumThreads(0)
    with suppress(EOFError), reserving(partial(link.ask, RESERVE)):
        models, options = pickle.load(link.incoming)
        pipeline = Pipeline(models, options, lambda *question: link.ask(NETWORK, *question)[0])
        (job,) = link.ask(DONE)
        while True:
            try:
                with blaming_the_photo():
                    answer = DONE, job(pipeline)
            except DefnetError as error:
                answer = FAILED, error
            (job,) = link.ask(*answer)


if __name__ == "__main__":
    serve()
