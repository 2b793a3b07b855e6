"""Ctrl-C ends any command but `serve` within two seconds.

It first unwinds as usual. But a decoder or a kernel cannot be interrupted, so the process then leaves without waiting
for it. That is safe, since all that defnet writes survives a kill.
"""

import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

INTERRUPTED = 130
_GRACE_SECONDS = 1.5
_STOPS = (signal.SIGINT, signal.SIGTERM)  # A scheduler sends the second.
_SHOW_CURSOR = "\x1b[?25h\n"

_interrupted = threading.Event()


def watch_interrupts() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Handlers wait for the main thread; this socket hears of a signal at once.
    heard, told = socket.socketpair()
    told.setblocking(False)
    signal.set_wakeup_fd(told.detach())
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
    threading.Thread(target=_leave_after_grace, args=(heard,), daemon=True).start()


def stop_watching_interrupts() -> None:
    """A command calls this if it must finish its work first."""
    signal.set_wakeup_fd(-1)


def exit_if_interrupted() -> None:
    """Skips the interpreter's shutdown, which aborts if a thread is still inside a library."""
    if _interrupted.is_set() or isinstance(sys.exception(), KeyboardInterrupt):
        _leave()


def _leave_after_grace(heard: socket.socket) -> None:
    while heard.recv(1)[0] not in _STOPS:
        pass
    _interrupted.set()
    time.sleep(_GRACE_SECONDS)
    if sys.stderr.isatty():
        os.write(2, _SHOW_CURSOR.encode())  # A progress bar has hidden it.
    _leave()


def _leave() -> NoReturn:
    with suppress(OSError, RuntimeError):
        sys.stdout.flush()
    os._exit(INTERRUPTED)
