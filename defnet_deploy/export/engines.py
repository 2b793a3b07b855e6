"""Builds strongly typed TensorRT engines: the graph's own types decide the precision. Needs no PyTorch or PyCUDA."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from defnet_deploy.backends.onnx_runtime import checked_graph
from defnet_deploy.backends.tensorrt.library import Library
from defnet_deploy.backends.tensorrt.store import Origin, engine_key, receipts, save_engine
from defnet_deploy.files import sha256, write_atomically
from defnet_deploy.model import GRAPH_INPUT, Model
from defnet_deploy.profile import Shapes
from defnet_deploy.settings import MIN_TILE

OnProgress = Callable[[str, float], None]
"""Takes the builder's outermost phase and the share of it that is done."""


def export_engine(library: Library, model: Model, shapes: Shapes, folder: Path, on_progress: OnProgress) -> Path:
    """An intact engine with the same key is kept."""
    graph, _ = checked_graph(model, "fp16")
    origin = Origin(sha256(graph), library.version, library.target)
    path = folder / f"defnet-{model.hash[:8]}-{engine_key(origin, shapes)}.engine"
    if not any(Path(receipt.path) == path.resolve() and receipt.read() for receipt in receipts(origin)):
        timings = folder / f"timings-{sha256(f'{origin.library} {origin.gpu}'.encode())[:8]}.cache"
        save_engine(path, build_engine(library, graph, str(origin), shapes, timings, on_progress), origin, shapes)
    return path


def build_engine(
    library: Library, graph: bytes, name: str, shapes: Shapes, timings: Path, on_progress: OnProgress
) -> bytes:
    trt, require = library.api, library.require
    builder = library.start("Builder")
    # The flag's number differs between releases.
    flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = require(builder.create_network(flags), "create a network")
    parser = trt.OnnxParser(network, library.logger)
    if not parser.parse(graph):
        library.errors.extend(parser.get_error(index).desc() for index in range(parser.num_errors))
        raise library.failure("parse the graph")
    network.name = name

    config = require(builder.create_builder_config(), "create a configuration")
    if shapes.workspace_mib:
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, shapes.workspace_mib << 20)
    profile = require(builder.create_optimization_profile(), "create a profile")
    corners = (1, MIN_TILE), (shapes.batch, shapes.side), (shapes.max_batch, shapes.max_side)
    profile.set_shape(GRAPH_INPUT, *((batch, 1, side, side) for batch, side in corners))
    require(config.add_optimization_profile(profile) >= 0, "accept the profile")
    # TensorRT-RTX times no kernels while it builds.
    cache = None if library.is_rtx else _attach_timing_cache(library, config, timings)
    config.progress_monitor = monitor = _monitor(trt, on_progress)

    engine = builder.build_serialized_network(network, config)
    if monitor.interrupted:
        raise KeyboardInterrupt
    content = bytes(require(engine, "build the engine"))
    if cache is not None:
        write_atomically(timings, bytes(require(cache.serialize(), "save its timings")))
    return content


def _attach_timing_cache(library: Library, config: Any, path: Path) -> Any:
    """A damaged cache only costs time, so it is replaced by an empty one."""
    for content in (path.read_bytes(), b"") if path.exists() else (b"",):
        cache = config.create_timing_cache(content)
        if cache is not None and config.set_timing_cache(cache, False):
            library.errors.clear()
            return cache
    raise library.failure("create a timing cache")


def _monitor(trt: Any, on_progress: OnProgress) -> Any:
    class Monitor(trt.IProgressMonitor):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.steps: dict[str, int] = {}
            self.interrupted = False

        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            if parent_phase is None:
                self.steps[phase_name] = max(1, num_steps)

        def step_complete(self, phase_name: str, step: int) -> bool:
            try:
                if phase_name in self.steps:
                    on_progress(phase_name, (step + 1) / self.steps[phase_name])
            except KeyboardInterrupt:
                self.interrupted = True
            return not self.interrupted

        def phase_finish(self, phase_name: str) -> None:
            self.steps.pop(phase_name, None)

    return Monitor()
