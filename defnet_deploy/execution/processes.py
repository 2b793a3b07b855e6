"""Moves each photo's Python work into a child process, since threads that share one GIL cannot fill many cores.

The network and the memory budget stay in the parent: there is one copy of the model on a GPU, and its batches take
tiles from every child. The parent also puts files in their places, so a child that outlives it can change no result.
"""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any, cast

from defnet_deploy.errors import DefnetError, NoWorker, WorkerLost, blaming_the_photo
from defnet_deploy.execution import child
from defnet_deploy.execution.executor import Answer, Job
from defnet_deploy.execution.shared_memory import Parcel, SharedMemory
from defnet_deploy.imaging.decoding.limits import admit
from defnet_deploy.segmenter import Segmenter


class _Gone(Exception):
    """The child has ended."""


class _Child:
    def __init__(self, memory: SharedMemory) -> None:
        self.memory = memory
        settings = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", child.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # Decoders' remarks may quote a patient's tags.
            pass_fds=() if memory.descriptor is None else (memory.descriptor,),
            env=os.environ | settings,
            process_group=0,  # Ctrl-C is for the parent.
        )
        assert self._process.stdout and self._process.stdin  # noqa: PT018
        self._link = child.Link(self._process.stdout, self._process.stdin)

    def ask(self, *message: object) -> Any:
        try:
            return self._link.ask(*message)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise _Gone from None

    def end(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:  # closes the pipes, and waits
            pass


class Processes:
    """Starts one child for each thread that calls `execute` while all others are busy."""

    def __init__(self, segmenter: Segmenter) -> None:
        self._pipeline, self._networks = segmenter.pipeline, segmenter.networks
        self._lock = threading.Lock()
        self._idle: list[_Child] = []
        self._all: set[_Child] = set()
        self._is_closed = False

    def execute(self, job: Job[Answer]) -> Answer:
        """A child that has died, while idle or at work, is not the photo's fault: a new one tries again."""
        with suppress(_Gone, NoWorker):
            return self._execute_in(self._take_idle() or self._start(), job)
        try:
            return self._execute_in(self._start(), job)
        except _Gone:
            raise WorkerLost from None

    def _execute_in(self, worker: _Child, job: Job[Answer]) -> Answer:
        try:
            kind, *content = worker.ask(job)
            while kind not in (child.DONE, child.FAILED):
                kind, *content = worker.ask(self._answer(kind, content, worker.memory))
        except BaseException:
            self._end(worker)
            raise
        with self._lock:
            self._idle.append(worker)
        if kind == child.FAILED:
            raise content[0]
        return cast(Answer, content[0])

    def _answer(self, kind: str, content: list[Any], memory: SharedMemory) -> Parcel | None:
        if kind == child.RESERVE:
            admit(content[0], 1)
            return None
        network, parcel = content
        with blaming_the_photo():
            return memory.put(self._networks.levels(network, memory.get(parcel)))

    def _take_idle(self) -> _Child | None:
        with self._lock:
            return self._idle.pop() if self._idle else None

    def _start(self) -> _Child:
        with self._lock:
            if self._is_closed:
                raise DefnetError("the run has ended")
            try:
                self._all.add(worker := _Child(SharedMemory.create()))
            except OSError as error:
                raise NoWorker(f"a worker process could not start: {error.strerror}; lower --workers") from None
        try:
            worker.ask(self._pipeline.models, self._pipeline.options, worker.memory.descriptor)
        except _Gone:
            self._end(worker)
            raise NoWorker("a worker process could not start; lower --workers") from None
        return worker

    def _end(self, worker: _Child) -> None:
        worker.end()
        with self._lock:
            self._all.discard(worker)

    def close(self) -> None:
        with self._lock:
            self._is_closed, workers = True, list(self._all)
        for worker in workers:
            self._end(worker)
