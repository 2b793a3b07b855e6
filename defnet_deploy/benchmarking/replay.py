"""The `defnet` command on a simulated GPU that takes no time: it replays the CPU's first answer to each tile.

It is run as a script, and uses only what earlier releases have too, so that they can be timed with it.
"""

import os
from typing import Any

_SAMPLED = 16  # Every so many pixels tell a tile from the others.


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does, before NumPy is imported
    from defnet_deploy.backends import onnx_cpu
    from defnet_deploy.cli import app

    answers: dict[bytes, Any] = {}

    class Replayed(onnx_cpu.CpuBackend):
        on_gpu, lanes = True, 1

        def run(self, tiles: Any) -> Any:
            if (key := tiles[..., ::_SAMPLED, ::_SAMPLED].tobytes()) not in answers:
                answers[key] = super().run(tiles)
            return answers[key]

    onnx_cpu.CpuBackend = Replayed  # type: ignore[misc]
    app.main()


if __name__ == "__main__":
    main()
