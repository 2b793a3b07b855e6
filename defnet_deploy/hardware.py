"""What this machine offers, found without importing any framework."""

import ctypes
import math
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

_CONTROL_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_COMPUTE_CAPABILITY_MAJOR, _COMPUTE_CAPABILITY_MINOR = 75, 76  # CUdevice_attribute
_OUT_OF_MEMORY, _STUB_LIBRARY, _NO_DEVICE, _DRIVER_MISMATCH = 2, 34, 100, 803  # CUresult
_NO_GPU = "no NVIDIA GPU with a working driver was found"
_DRIVER_FAULTS = {
    _STUB_LIBRARY: _NO_GPU,
    _NO_DEVICE: _NO_GPU,
    _OUT_OF_MEMORY: "the NVIDIA driver ran out of memory while starting; free the GPU, or raise the memory limit",
    _DRIVER_MISMATCH: "the NVIDIA driver's library and kernel module differ in version; restart the machine",
}


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: int
    """86 for compute capability 8.6."""
    driver_cuda: tuple[int, int]
    """The newest CUDA that its driver supports."""

    def __str__(self) -> str:
        return f"{self.name} (sm_{self.capability})"


def available_cores() -> int:
    """The cores that this process may use, within its affinity mask and its job's or container's quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quotas = *_group_limits("cpu", "cpu.max"), *_group_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])


def memory_limit() -> int:
    """In bytes: the tightest limit of the machine, the job or container, and this process. Known on Linux only."""
    limits = [sys.maxsize]
    if sys.platform == "linux":
        import resource

        limits += [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += [limit for (limit,) in _group_limits("memory", name)]
    return min(limit for limit in limits if limit > 0)


def _group_limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for each control group that has them and does not say "max"."""
    for group in _enclosing_groups(controller):
        with suppress(OSError, ValueError):
            yield [int(word) for name in files for word in (group / name).read_text().split(" ")]


def _enclosing_groups(controller: str) -> Iterator[Path]:
    """This process's control group and all above it, since Slurm limits the job and runs the process further down."""
    with suppress(OSError):
        for line in os.fsdecode(_OWN_GROUPS.read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                root = _CONTROL_GROUPS / controller if controllers else _CONTROL_GROUPS  # Version 2 names none.
                own = Path(path.lstrip("/"))
                yield from (root / group for group in (own, *own.parents))


def processor_name() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


@cache
def ask_driver() -> Gpu | str:
    """The first visible NVIDIA GPU, or why there is none."""
    try:
        driver = _driver()
    except OSError:
        return _NO_GPU
    device, major, minor, version = (ctypes.c_int() for _ in range(4))
    name = ctypes.create_string_buffer(256)
    error = (
        driver.cuInit(0)
        or driver.cuDriverGetVersion(ctypes.byref(version))
        or driver.cuDeviceGet(ctypes.byref(device), 0)
        or driver.cuDeviceGetName(name, len(name), device)
        or driver.cuDeviceGetAttribute(ctypes.byref(major), _COMPUTE_CAPABILITY_MAJOR, device)
        or driver.cuDeviceGetAttribute(ctypes.byref(minor), _COMPUTE_CAPABILITY_MINOR, device)
    )
    if error:
        return _DRIVER_FAULTS.get(
            error, f"the NVIDIA driver could not start (CUDA error {error}); see what nvidia-smi says"
        )
    return Gpu(name.value.decode(), 10 * major.value + minor.value, (version.value // 1000, version.value % 1000 // 10))


def has_gpu() -> bool:
    """Also where its driver is there but cannot start, which the user should hear of."""
    return ask_driver() != _NO_GPU


def pop_context(handle: int) -> None:
    """Take this CUDA context off the calling thread's stack, if it is on top."""
    current = ctypes.c_void_p()
    if not _driver().cuCtxGetCurrent(ctypes.byref(current)) and current.value == handle:
        _driver().cuCtxPopCurrent_v2(ctypes.byref(current))
