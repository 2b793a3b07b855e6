"""A worker process. It takes photos from file to bytes, and asks its parent for the network and for memory."""

import gc
import os
import pickle
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

from defnet_deploy.arrays import Mask, Pixels
from defnet_deploy.backends.answers import answer
from defnet_deploy.errors import DefnetError, blaming_the_photo
from defnet_deploy.execution.shared_memory import SharedMemory
from defnet_deploy.execution.tuning import tune_for_many_photos
from defnet_deploy.imaging.decoding.limits import reserving
from defnet_deploy.model.kinds import Kind
from defnet_deploy.pipeline import Pipeline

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
class _ParentsNetworks:
    """The networks as a child uses them: it does all but run the backend."""

    link: Link
    memory: SharedMemory
    flips: bool

    def infer(self, kind: Kind, pixels: Pixels, inside: Mask) -> Pixels:
        return answer(partial(self._levels, kind), pixels, inside, flips=self.flips)

    def _levels(self, kind: Kind, whole: Pixels) -> Pixels:
        (parcel,) = self.link.ask(NETWORK, kind, self.memory.put(whole))
        return self.memory.get(parcel).copy()


def serve() -> None:
    """Until the parent closes the pipes, or dies."""
    # systemd and Slurm signal every process of a job. The parent decides what is still to be finished.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    link = Link(sys.stdin.buffer, os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # What a library prints must not enter the pipe.
    tune_for_many_photos()
    with suppress(EOFError), reserving(partial(link.ask, RESERVE)):
        models, options, descriptor = pickle.load(link.incoming)
        pipeline = Pipeline(models, options, _ParentsNetworks(link, SharedMemory(descriptor), options.flips).infer)
        gc.freeze()  # The collector need not walk the imported modules again.
        (job,) = link.ask(DONE)
        while True:
            try:
                with blaming_the_photo():
                    outcome = DONE, job(pipeline)
            except DefnetError as error:
                outcome = FAILED, error
            (job,) = link.ask(*outcome)


if __name__ == "__main__":
    serve()
