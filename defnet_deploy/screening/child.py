"""A worker process. It takes photos from file to bytes, and asks its parent for the network and for memory."""

import os
import pickle
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import cv2

from defnet_deploy.backends.options import Options
from defnet_deploy.errors import DefnetError
from defnet_deploy.imaging.canvas import Canvas, Source, prepare
from defnet_deploy.imaging.limits import reserving
from defnet_deploy.model.description import Description
from defnet_deploy.screening.worker import compute
from defnet_deploy.segmenter import Segmentation

RESERVE, NETWORK, DONE, FAILED = "reserve", "network", "done", "failed"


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


@dataclass(frozen=True)
class _ParentsSegmenter:
    link: Link
    about: Description
    options: Options

    def prepare(self, photo: Source) -> Canvas:
        return prepare(photo, self.about.preprocessing)

    def predict(self, canvas: Canvas) -> Segmentation:
        (vessels,) = self.link.ask(NETWORK, canvas.channels(self.about.inputs), canvas.inside)
        return Segmentation(canvas, vessels, self.about.threshold, self.options)


def serve() -> None:
    """Until the parent closes the pipes, or dies."""
    link = Link(sys.stdin.buffer, os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # What a library prints must not enter the pipe.
    cv2.setNumThreads(0)
    with suppress(EOFError), reserving(partial(link.ask, RESERVE)):
        segmenter = _ParentsSegmenter(link, *pickle.load(link.incoming))
        task, destination = link.ask(DONE)
        while True:
            try:
                answer: tuple[object, ...] = DONE, *compute(task, destination, segmenter)
            except DefnetError as error:
                answer = FAILED, error
            task, destination = link.ask(*answer)


if __name__ == "__main__":
    serve()
