"""Gives up threads on a busy machine.

A step has hundreds of small operations, and each waits for its slowest thread. One thread that has to queue for a core
therefore slows the run many times over, where a single thread would slow only in proportion.
"""

import logging
import time

import torch

from defnet_deploy.training.learner import Learner
from defnet_deploy.training.patches import Batches

logger = logging.getLogger(__name__)

_WINDOW_SECONDS = 1.5
_STALLED = 1.4  # times a single thread's step
_RETRY_SECONDS = 30


class ThreadGovernor:
    def __init__(self, most: int, single_thread_seconds: float) -> None:
        self._most = self.threads = most
        self._single_thread_seconds = single_thread_seconds
        self._window: list[float] = []
        self._until_retry = 0.0
        torch.set_num_threads(most)

    def observe(self, step_seconds: float) -> None:
        self._window.append(step_seconds)
        if (seconds := sum(self._window)) < _WINDOW_SECONDS:
            return
        self._until_retry -= seconds
        if self.threads > 1 and seconds / len(self._window) > _STALLED * self._single_thread_seconds:
            self._use(self.threads // 2)
            self._until_retry = _RETRY_SECONDS
        elif self.threads < self._most and self._until_retry <= 0:
            self._use(min(self._most, 2 * self.threads))
        self._window.clear()

    def _use(self, threads: int) -> None:
        logger.info("Training on %d of %d threads", threads, self._most)
        torch.set_num_threads(threads)
        self.threads = threads


def govern_threads(batches: Batches) -> ThreadGovernor:
    """Times a single thread on a scratch network, so that the run itself is not touched."""
    most, scratch = torch.get_num_threads(), Learner(batches.recipe)
    torch.set_num_threads(1)
    times = []
    for step in range(4):
        started = time.monotonic()
        scratch.learn(batches[step], step, 0)
        times.append(time.monotonic() - started)
        if sum(times) > _WINDOW_SECONDS:
            break
    return ThreadGovernor(most, min(times))
