"""Retinal vessel segmentation with DEF-Net."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from defnet_deploy.errors import DefnetError, PhotoError

if TYPE_CHECKING:
    from defnet_deploy.backends.options import Options
    from defnet_deploy.comparing.comparison import Comparison, compare
    from defnet_deploy.segmentation import Segmentation
    from defnet_deploy.segmenter import Segmenter

__version__ = "0.5.0"
__all__ = ["Comparison", "DefnetError", "Options", "PhotoError", "Segmentation", "Segmenter", "compare"]

# ONNX Runtime reads this when it is imported; its API switch can come too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def __getattr__(name: str) -> object:
    # On demand, so that `defnet --help` need not load NumPy and OpenCV.
    if name in __all__:
        module = "comparing.comparison" if name in ("Comparison", "compare") else "segmenter"
        return getattr(import_module(f"defnet_deploy.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
