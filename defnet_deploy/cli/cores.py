"""How a command that works on several photos at once shares the cores."""

import os


def leave_cores_to_photos() -> None:
    """Idle BLAS threads spin. This has no effect once NumPy is imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
