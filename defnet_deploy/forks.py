"""A forked child inherits objects whose threads did not come along. Using or freeing one waits for them for ever."""

import ctypes
import os
import sys
from typing import Protocol
from weakref import WeakSet


class ForkAware(Protocol):
    def after_fork(self) -> None:
        """Runs in the child."""


_watched: WeakSet[ForkAware] = WeakSet()


def watch_forks(owner: ForkAware) -> None:
    _watched.add(owner)


def never_free(inherited: object) -> None:
    """A reference that nothing holds outlasts even the interpreter's shutdown."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def _tell_all() -> None:
    for owner in list(_watched):
        owner.after_fork()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_tell_all)
