"""What every way of running photos offers."""

from collections.abc import Callable, Generator, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

from defnet_deploy.pipeline import Pipeline

Item = TypeVar("Item")
Answer = TypeVar("Answer")

Job: TypeAlias = Callable[[Pipeline], Answer]
"""A photo's work with the networks. It may be sent to a child process, so it may write only to scratch."""
Execute: TypeAlias = Callable[[Job[Any]], Any]
Work: TypeAlias = Callable[[Item, Execute], Answer]
"""All of a photo's work. It may be sent to another machine."""


class Executor(Protocol):
    def open(self, *, anatomy: bool) -> None:
        """Opens the networks, so that one which cannot run stops a command before it has changed anything."""

    def run(self, work: Work[Item, Answer], items: Sequence[Item]) -> Generator[Answer, None, None]:
        """Yields the answers as they come."""

    def close(self) -> None: ...
