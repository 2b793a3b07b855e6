"""The `cpu` backend."""

import threading
from functools import cache, lru_cache
from typing import Any

import numpy as np
import onnxruntime as ort

from defnet_deploy.arrays import Floats, Pixels
from defnet_deploy.backends.onnx_sessions import CPU_PROVIDER, checked_graph, session_options
from defnet_deploy.backends.options import Options
from defnet_deploy.backends.runtimes import CPU
from defnet_deploy.extras import require_extra
from defnet_deploy.forks import never_free, watch_forks
from defnet_deploy.hardware import available_cores, processor_name
from defnet_deploy.model import zero_points
from defnet_deploy.model.folder import GRAPH_AXES, GRAPH_INPUT, GRAPH_OUTPUT, Model
from defnet_deploy.model.precisions import INT8
from defnet_deploy.parallel import photos_at_once

_SHAPES_KEPT = 16


@cache
def _share_one_arena() -> None:
    memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg({}))


class CpuBackend:
    name = CPU.name
    on_gpu = False
    lanes = 0

    def __init__(self, model: Model, options: Options) -> None:
        self.precision = options.precision_or(CPU.precisions[0])
        self.device = processor_name()
        self.batch_limit = options.batch_limit(model.description.preprocessing, on_gpu=False)
        self._threads, self._cores = options.threads, available_cores()
        self._graph, _ = checked_graph(model, self.precision)
        if self.precision == INT8:
            self._graph = zero_points.unsigned(self._graph)
        if self.precision in CPU.simulates:
            require_extra("train", f"simulating {self.precision} on the CPU")
            from defnet_deploy.backends.simulated_fp16 import with_fp16_rounding

            self._graph = with_fp16_rounding(self._graph)
            self.device += f" (simulated {self.precision})"
        self._start_afresh()
        _share_one_arena()
        watch_forks(self)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._session_for = lru_cache(_SHAPES_KEPT)(self._open)

    def _open(self, shape: tuple[int, ...], threads: int) -> Any:
        # Only with fixed sizes does ONNX Runtime keep its blocked layout through the additions and products.
        options = session_options(optimise=self.precision not in CPU.simulates)
        for axis, name in GRAPH_AXES.items():
            options.add_free_dimension_override_by_name(name, shape[axis])
        options.intra_op_num_threads = threads
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return ort.InferenceSession(self._graph, options, [CPU_PROVIDER])

    def run(self, tiles: Pixels) -> Floats:
        with self._lock:
            session = self._session_for(tiles.shape, self._threads or max(1, self._cores // photos_at_once.get()))
        (probabilities,) = session.run([GRAPH_OUTPUT], {GRAPH_INPUT: np.ascontiguousarray(tiles)})
        return np.asarray(probabilities, np.float32)

    def close(self) -> None:
        self._session_for.cache_clear()

    def after_fork(self) -> None:
        never_free(self._session_for)
        self._start_afresh()
