"""Parallel maps for any number of items."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from itertools import islice
from queue import SimpleQueue
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

photos_at_once = ContextVar("photos_at_once", default=1)
"""Within `ordered_map`, its number of workers. They share the cores, so each should not spread over all of them."""


def bounded_map(
    function: Callable[[T], R], items: Iterable[T], workers: int, abort: Callable[[], None] = lambda: None
) -> Generator[R, None, None]:
    """Results as they finish. Only a few items are queued, so memory does not grow with their number.

    If the map ends early, `abort` is called to hurry the work that is under way.
    """
    items, pool, finished = iter(items), ThreadPoolExecutor(workers), SimpleQueue[Future[R]]()

    def submit(most: int) -> int:
        taken = list(islice(items, most))
        for item in taken:
            pool.submit(function, item).add_done_callback(finished.put)
        return len(taken)

    try:
        pending = submit(2 * workers)
        while pending:
            future = finished.get()
            pending += submit(1) - 1
            yield future.result()
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        abort()
        raise
    finally:
        pool.shutdown()


def ordered_map(function: Callable[[T], R], items: Iterable[T], workers: int) -> Generator[R, None, None]:
    """Results in the items' order. Items are drawn in the caller's thread, and only a few ahead."""
    pool = ThreadPoolExecutor(workers, initializer=photos_at_once.set, initargs=(workers,))
    items, pending, failure = iter(items), deque[Future[R]](), None
    try:
        while True:
            try:
                pending.extend(
                    pool.submit(function, item) for item in islice(items, 0 if failure else 2 * workers - len(pending))
                )
            except Exception as error:  # Those already drawn come first.
                failure = error
            if not pending:
                break
            yield pending.popleft().result()
        if failure:
            raise failure
    finally:
        pool.shutdown(cancel_futures=True)
