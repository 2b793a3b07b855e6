"""Parallel maps for any number of items."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def bounded_map(
    function: Callable[[T], R], items: Iterable[T], workers: int, abort: Callable[[], None] = lambda: None
) -> Generator[R, None, None]:
    """Results as they finish. Only a few items are queued, so memory does not grow with their number.

    If the map ends early, `abort` is called to hurry the work that is under way.
    """
    items, pool = iter(items), ThreadPoolExecutor(workers)
    try:
        pending = {pool.submit(function, item) for item in islice(items, 2 * workers)}
        while pending:
            done, pending = wait(pending, return_when=FIRST_COMPLETED)
            pending |= {pool.submit(function, item) for item in islice(items, len(done))}
            yield from (future.result() for future in done)
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        abort()
        raise
    finally:
        pool.shutdown()


def ordered_map(function: Callable[[T], R], items: Iterable[T], workers: int) -> Generator[R, None, None]:
    """Results in the items' order. Items are drawn in the caller's thread, and only a few ahead."""
    pool, pending = ThreadPoolExecutor(workers), deque[Future[R]]()
    items, failure = iter(items), None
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
