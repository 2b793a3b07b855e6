"""Builds strongly typed TensorRT engines: the graph's own types decide the precision. Needs no PyTorch or PyCUDA."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from defnet_deploy.backends.onnx_sessions import checked_graph
from defnet_deploy.backends.tensorrt.library import Library
from defnet_deploy.backends.tensorrt.store import Origin, engine_key, has_receipt, save_engine
from defnet_deploy.files import sha256, write_atomically
from defnet_deploy.hardware import has_gpu
from defnet_deploy.model.folder import GRAPH_INPUT, Model
from defnet_deploy.model.precisions import Precision
from defnet_deploy.model.profile import Shapes
from defnet_deploy.settings import MIN_TILE

OnProgress = Callable[[str, float], None]
"""Takes the builder's outermost phase and the share of it that is done."""


def export_engine(
    library: Library,
    model: Model,
    precision: Precision,
    shapes: Shapes,
    folder: Path,
    on_progress: OnProgress,
    *,
    shared: bool = False,
) -> Path:
    """An intact engine with the same key is kept. The receipt of a `shared` one counts for every user."""
    graph, _ = checked_graph(model, precision)
    origin = Origin(sha256(graph), library.version, library.target())
    path = folder / f"defnet-{model.hash[:8]}-{engine_key(origin, shapes)}.engine"
    if not has_receipt(path, shared=shared):
        timings = folder / f"timings-{sha256(f'{origin.library} {origin.gpu}'.encode())[:8]}.cache"
        content = build_engine(library, graph, str(origin), shapes, timings, on_progress)
        save_engine(path, content, origin, shapes, shared=shared)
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
    channels = network.get_input(0).shape[1]
    profile.set_shape(GRAPH_INPUT, *((batch, channels, side, side) for batch, side in corners))
    require(config.add_optimization_profile(profile) >= 0, "accept the profile")
    if library.is_rtx and has_gpu():
        config.num_compute_capabilities = 1
        require(config.set_compute_capability(library.rtx_capability(), 0), "build for this GPU")
    # TensorRT-RTX times no kernels while it builds.
    cache = None if library.is_rtx else _attach_timing_cache(library, config, timings)

    with _deferred_interrupt() as interrupted:
        config.progress_monitor = _monitor(trt, on_progress, interrupted)
        engine = builder.build_serialized_network(network, config)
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


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """TensorRT swallows what its callbacks raise, so Ctrl-C only sets a flag until the block ends."""
    interrupted = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    signals = [each for each in signal.Signals if is_main and signal.getsignal(each) is signal.default_int_handler]
    for each in signals:
        signal.signal(each, lambda *_: interrupted.set())
    try:
        yield interrupted
    finally:
        for each in signals:
            signal.signal(each, signal.default_int_handler)
    if interrupted.is_set():
        raise KeyboardInterrupt


def _monitor(trt: Any, on_progress: OnProgress, interrupted: threading.Event) -> Any:
    class Monitor(trt.IProgressMonitor):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.steps: dict[str, int] = {}

        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            if parent_phase is None:
                self.steps[phase_name] = max(1, num_steps)

        def step_complete(self, phase_name: str, step: int) -> bool:
            if phase_name in self.steps:
                on_progress(phase_name, (step + 1) / self.steps[phase_name])
            return not interrupted.is_set()

        def phase_finish(self, phase_name: str) -> None:
            self.steps.pop(phase_name, None)

    return Monitor()
