"""What `defnet export` makes, keeps or leaves out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from defnet_deploy.backends.onnx_sessions import checked_graph
from defnet_deploy.backends.options import Options
from defnet_deploy.backends.tensorrt.library import load_library
from defnet_deploy.errors import BackendError, DefnetError
from defnet_deploy.export.engines import OnProgress, export_engine
from defnet_deploy.extras import has_extra, require_extra
from defnet_deploy.hardware import has_gpu
from defnet_deploy.imaging.canvases.frame import Frame
from defnet_deploy.model.folder import Model
from defnet_deploy.model.precisions import FP16, INT8, Precision
from defnet_deploy.model.profile import Shapes, Sizing, Tolerances

if TYPE_CHECKING:
    from defnet_deploy.export.parity import Parity


@dataclass(frozen=True)
class Engine:
    path: Path
    library: str
    target: str


@dataclass(frozen=True)
class Order:
    """What one model needs."""

    model: Model
    reduced: Sequence[Precision]
    """Each gets a graph, beside the FP32 one, and an engine."""
    sizing: Sizing

    @property
    def shapes(self) -> Shapes:
        return self.sizing.for_tiles(Options().longest_tile_side(self.model.description.preprocessing))


def plan(model: Model, anatomy: Sequence[Model], reduced: Sequence[Precision], sizing: Sizing) -> list[Order]:
    if INT8 in reduced and not model.marks_vessels:
        raise DefnetError(f"{INT8} is for vessel models only; run {model.export_command(FP16)}")
    beside = (Order(each, each.precisions_for(reduced), sizing.memory_limits()) for each in anatomy)
    return [Order(model, reduced, sizing), *beside]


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
    order: Order, precision: Precision, folder: Path, on_progress: OnProgress, *, shared: bool
) -> Engine | str:
    """The engine, or why a machine without a GPU can build none. With a GPU, and in a build, a failure raises."""
    try:
        library = load_library()
        target = library.target()
    except BackendError as error:
        if has_gpu():
            raise BackendError(f"the graphs are ready, but no engine was built for this GPU: {error}") from None
        return str(error)
    path = export_engine(library, order.model, precision, order.shapes, folder, on_progress, shared=shared)
    return Engine(path, library.version, target)
