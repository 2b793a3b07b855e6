"""What every user of ONNX Runtime shares: quiet sessions, and graphs that belong to their weights."""

from typing import Any

import onnxruntime as ort

from defnet_deploy.errors import FormatError
from defnet_deploy.model.folder import Model
from defnet_deploy.model.precisions import Precision

ort.disable_telemetry_events()

CPU_PROVIDER = "CPUExecutionProvider"
ONLY_FATAL = 4


def session_options(*, optimise: bool = True) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = ONLY_FATAL
    options.intra_op_num_threads = 1
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def checked_graph(model: Model, precision: Precision) -> tuple[bytes, dict[str, str]]:
    """A model's graph and its metadata, once they are known to belong to its weights."""
    graph = model.read_graph(precision)
    try:
        session = ort.InferenceSession(graph, session_options(optimise=False), [CPU_PROVIDER])
    except Exception:  # ONNX Runtime's errors share no base class.
        raise FormatError(f"{model.graph_path(precision)} is damaged; run {model.export_command(precision)}") from None
    metadata = session.get_modelmeta().custom_metadata_map
    model.check_graph(metadata, precision)
    return graph, metadata
