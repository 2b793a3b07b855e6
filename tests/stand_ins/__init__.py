"""Stand-ins for NVIDIA's libraries, under the real PyCUDA and ONNX Runtime. No kernel runs, so they prove no GPU."""

import ctypes
import os
from pathlib import Path

import pytest

_INSIDE = "STAND_IN"


def is_inside():
    return _INSIDE in os.environ


def environment(cudnn=True, **settings):
    """For a process that sees a stand-in GPU. `settings` are the STAND_IN_ variables of driver.c and runtime.c."""
    if not (folder := os.environ.get("DEFNET_STAND_INS")):
        pytest.skip("DEFNET_STAND_INS does not name what tests/stand_ins/build made")
    libraries = [Path(folder, "lib"), *([Path(folder, "cudnn")] if cudnn else [])]
    return os.environ | {
        _INSIDE: "1",
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)),
        "PYTHONPATH": os.pathsep.join((str(Path(folder, "python")), *map(str, Path(__file__).parents[1:3]))),
        **{f"STAND_IN_{name.upper()}": str(value) for name, value in settings.items()},
    }


class Variables:
    """A stand-in library's faults and counts, as attributes."""

    def __init__(self, library):
        vars(self)["library"] = ctypes.CDLL(library)

    def __getattr__(self, name):
        return ctypes.c_long.in_dll(self.library, name).value

    def __setattr__(self, name, value):
        ctypes.c_long.in_dll(self.library, name).value = value
