"""The processor time and memory that a command and its workers have used. Only Linux tells them."""

import ctypes
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    parent_seconds: float
    workers_seconds: float
    memory_mb: float
    """The sum of the processes' peaks. What a worker shares with its parent, such as libraries, counts once."""


def usage_of(parent: int) -> Usage | None:
    """None on other systems, and once one of the processes has ended."""
    if sys.platform == "linux":
        with suppress(OSError, KeyError):
            lists = Path(f"/proc/{parent}/task").glob("*/children")
            workers = [int(child) for path in lists for child in path.read_text().split()]
            kib = _memory_kib(parent)["VmHWM"]
            for memory in map(_memory_kib, workers):
                kib += memory["VmHWM"] - memory.get("RssFile", 0) - memory.get("RssShmem", 0)
            return Usage(_processor_seconds(parent), sum(map(_processor_seconds, workers)), kib * 1024 / 1e6)
    return None


def _memory_kib(process: int) -> dict[str, int]:
    lines = (line.split() for line in Path(f"/proc/{process}/status").read_text().splitlines() if line.endswith(" kB"))
    sizes = {name.rstrip(":"): int(size) for name, size, _ in lines}
    return {"VmHWM": sizes["VmRSS"]} | sizes  # Some sandboxes keep no peak.


def _processor_seconds(process: int) -> float:
    """/proc counts in steps of 10 ms, which is ten photos' work for a parent."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(process, ctypes.byref(clock)):
        raise ProcessLookupError(process)
    return time.clock_gettime(clock.value)
