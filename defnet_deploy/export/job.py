"""What `defnet export` makes, keeps or leaves out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from defnet_deploy.backends.onnx_sessions import checked_graph
from defnet_deploy.backends.tensorrt.library import load_library
from defnet_deploy.errors import BackendError, DefnetError
from defnet_deploy.export.engines import OnProgress, export_engine
from defnet_deploy.extras import has_extra, require_extra
from defnet_deploy.imaging.frame import Frame
from defnet_deploy.model.folder import Model
from defnet_deploy.model.precisions import Precision
from defnet_deploy.model.profile import Shapes, Tolerances

if TYPE_CHECKING:
    from defnet_deploy.export.parity import Parity


@dataclass(frozen=True)
class Engine:
    path: Path
    library: str
    target: str


def provide_graph(
    model: Model, precision: Precision, tolerances: Tolerances, photos: Sequence[Frame] = ()
) -> "Parity | None":
    """None if the graph was kept: a bundled one always is, and any other where PyTorch is missing."""
    if model.is_bundled and photos:
        raise DefnetError(f"a bundled model is never changed; copy {model.folder}, and export the copy")
    if model.is_bundled or (model.graph_path(precision).exists() and not (photos or has_extra("train"))):
        checked_graph(model, precision)
        return None
    require_extra("train", "exporting a graph")
    from defnet_deploy.export.graphs import export_graph

    return export_graph(model, precision, tolerances, photos)


def provide_engine(
    model: Model, precision: Precision, shapes: Shapes, folder: Path, on_progress: OnProgress
) -> Engine | str:
    """The engine, or why this machine can build none. A build that fails raises."""
    try:
        library = load_library()
        target = library.target()
    except BackendError as error:
        return str(error)
    return Engine(export_engine(library, model, precision, shapes, folder, on_progress), library.version, target)
