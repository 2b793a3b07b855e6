"""The `defnet` command on a simulated GPU that takes no time: it replays the CPU's first answer to each tile.

It is run as a script, and uses only what earlier releases have too, so that they can be timed with it.
"""

import os
import runpy
from typing import Any

_SAMPLED = 16  # Every so many pixels tell a tile from the others.


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does, before NumPy is imported
    from defnet_deploy.backends import onnx_cpu

    answers: dict[bytes, Any] = {}

    class Replayed(onnx_cpu.CpuBackend):
        on_gpu, lanes = True, 1

        def run(self, tiles: Any) -> Any:
            if (key := tiles[..., ::_SAMPLED, ::_SAMPLED].tobytes()) not in answers:
                answers[key] = super().run(tiles)
            return answers[key]

    onnx_cpu.CpuBackend = Replayed  # type: ignore[misc]
    runpy.run_module("defnet_deploy", run_name="__main__")


if __name__ == "__main__":
    main()
