"""The number formats that a model runs in, and what each is held to."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Precision:
    name: str
    dtype: str
    """The name that NumPy and PyTorch give it."""
    graph_file: str
    export_flag: str
    """What makes `defnet export` write the graph, if it does not always."""
    probe_error: float
    """As a share of the probe's peak, so that a blank answer fails however faint the model is."""
    held_to: Literal["probabilities", "masks", "pooled masks"]
    """What must match PyTorch's; a profile says how closely."""
    probe_outliers: float = 0
    """The share of the probe's pixels that may be further off."""

    def __str__(self) -> str:
        return self.name.upper()


FP32 = Precision("fp32", "float32", "model.onnx", export_flag="", probe_error=1e-3, held_to="probabilities")
FP16 = Precision("fp16", "float16", "model.fp16.onnx", export_flag="--fp16", probe_error=0.05, held_to="masks")
# Pooled, since in a photo that shows hardly any vessels a few flipped pixels would decide.
INT8 = Precision(
    "int8",
    "int8",
    "model.int8.onnx",
    export_flag="--int8",
    probe_error=0.2,
    held_to="pooled masks",
    probe_outliers=0.02,
)
PRECISIONS = {precision.name: precision for precision in (FP32, FP16, INT8)}
