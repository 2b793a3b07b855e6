"""The `tensorrt` backend. While one lane computes, the other copies."""

from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.backends.diagnosis import require_gpu
from defnet_deploy.backends.onnx_sessions import checked_graph
from defnet_deploy.backends.options import Options
from defnet_deploy.backends.protocol import Tiles, refuse_nan
from defnet_deploy.backends.runtimes import TENSORRT
from defnet_deploy.backends.tensorrt.context import PrimaryContext
from defnet_deploy.backends.tensorrt.lane import Lane
from defnet_deploy.backends.tensorrt.library import load_library
from defnet_deploy.backends.tensorrt.store import Origin, Search
from defnet_deploy.errors import BackendError, BackendFault, DeviceMemoryError
from defnet_deploy.files import sha256
from defnet_deploy.imaging.canvases.tiling import DEFAULT_TILE
from defnet_deploy.imaging.levels import to_levels
from defnet_deploy.model.folder import GRAPH_INPUT, Model
from defnet_deploy.model.profile import PROBE_SIDE

_LANES = 2
_NO_ROOM = (
    "out of GPU memory; free the GPU, or build the engine with a lower `max_batch` or `max_side` in its --profile"
)


class TensorRTBackend:
    name = TENSORRT.name
    on_gpu = True

    def __init__(self, model: Model, options: Options) -> None:
        self.device = str(require_gpu())
        self.precision = options.precision_or(TENSORRT.precisions[0])
        self._library = load_library()
        self._library.require_driver()
        graph = sha256(checked_graph(model, self.precision)[0])
        origins = [Origin(graph, self._library.version, target) for target in self._library.runnable_targets()]
        preprocessing, export = model.description.preprocessing, model.export_command(self.precision)
        side = options.longest_tile_side(preprocessing)
        search = Search()
        engines = [_read(Path(options.engine))] if options.engine else search.engines(origins, side)
        if not engines and search.altered:
            raise BackendFault(f"the engine {search.altered[0]} has changed since it was built; run {export}")
        if not engines:
            obstacle = f". One may have been built for you, but {search.obstacles[-1]}" if search.obstacles else ""
            raise BackendError(
                f"you have built no engine for the model {model.name}, {self._library.version} and {side}-pixel tiles"
                f" on this GPU, or it has been moved or deleted; run {export}{_profile_hint(side)}{obstacle}"
            )

        self.lanes = 0
        self._idle: SimpleQueue[Lane] = SimpleQueue()
        self._engine: Any = None
        self._context: PrimaryContext | None = PrimaryContext()
        try:
            with self._context.current():
                self._runtime = self._library.start("Runtime")
                for content in engines:  # A smaller one may fit where the best does not.
                    self._engine = None
                    self.batch_limit = options.batch_limit(preprocessing, on_gpu=True)
                    with suppress(DeviceMemoryError):
                        self._load(content, origins, export)
                        self._open_lanes(self._context.cuda, side)
                        return
                raise DeviceMemoryError(_NO_ROOM)
        except BaseException:
            self.close()
            raise

    def _load(self, content: bytes, origins: list[Origin], export: str) -> None:
        self._engine = self._library.require(self._runtime.deserialize_cuda_engine(content), "load the engine")
        if self._engine.name not in map(str, origins):
            raise BackendError(
                f"the engine was built for another graph, TensorRT or GPU ({self._engine.name}), and this model and"
                f" precision need {origins[0]}; run {export}"
            )

    def _open_lanes(self, cuda: Any, side: int) -> None:
        max_batch, _, max_side, _ = self._engine.get_tensor_profile_shape(GRAPH_INPUT, 0)[-1]
        if side > max_side:
            raise BackendError(f"the engine takes tiles up to {max_side} pixels; lower --tile")
        self.batch_limit = min(self.batch_limit, max_batch)
        while self.lanes < _LANES:
            try:
                self._idle.put(Lane(cuda, self._library, self._engine, self.batch_limit * max(side, PROBE_SIDE) ** 2))
                self.lanes += 1
            except (cuda.MemoryError, DeviceMemoryError):
                if self.lanes:
                    return
                if self.batch_limit == 1:
                    raise DeviceMemoryError from None
                self.batch_limit //= 2

    def run(self, tiles: Pixels) -> Floats:
        return self._run(tiles, len(tiles))

    def levels(self, tiles: Tiles, batch_size: int) -> Pixels:
        probabilities = self._run(tiles, batch_size)
        refuse_nan(probabilities.max(), self)
        return to_levels(probabilities)

    def _run(self, tiles: Tiles, batch_size: int) -> Floats:
        if not self._context:
            raise BackendError("this backend is closed")
        lane = self._idle.get()
        try:
            with self._context.current():
                return lane.run(tiles, batch_size)
        finally:
            self._idle.put(lane)

    def close(self) -> None:
        if context := self._context:
            with context.current():
                for _ in range(self.lanes):
                    self._idle.get().close()
                self._context = self._engine = self._runtime = None
            context.release()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise BackendError(f"cannot read {path}: {error.strerror}") from None


def _profile_hint(side: int) -> str:
    return f" with a --profile whose `max_side` is {side}" if side > DEFAULT_TILE else ""
