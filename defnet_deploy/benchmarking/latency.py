"""Warm latency of each backend. `Backend.run` returns host memory, so the device is synchronised in every timing."""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from defnet_deploy.arrays import Pixels
from defnet_deploy.backends.networks import Networks
from defnet_deploy.backends.onnx_sessions import checked_graph
from defnet_deploy.backends.options import Options
from defnet_deploy.backends.probe import load_probe
from defnet_deploy.backends.protocol import Backend, LevelsBackend
from defnet_deploy.backends.runtimes import AUTO, RUNTIMES
from defnet_deploy.backends.selection import open_backend
from defnet_deploy.benchmarking.machine import matmul_gflops, timings
from defnet_deploy.errors import DefnetError, DeviceMemoryError
from defnet_deploy.model.folder import GRAPH_FLOPS_KEY, Model
from defnet_deploy.model.kinds import ARTERIES, LANDMARKS, VESSELS
from defnet_deploy.model.model_set import ModelSet
from defnet_deploy.model.precisions import FP32

_PATCH_SIDE = 64
_PATCH_BATCHES, _PHOTO_BATCHES = (1, 4, 16, 64), (1, 2, 4)


@dataclass(frozen=True)
class Latency:
    backend: str
    precision: str
    side: int
    batch: int
    runs: int
    p50_ms: float
    p95_ms: float | None
    p99_ms: float | None
    """Each is None if there were too few runs for one to lie beyond it."""
    gflops: float
    matmul_gflops: float | None


def measure_latencies(
    model: Model, wanted: str, seconds: float, on_progress: Callable[[float, str], None]
) -> list[Latency]:
    """On every usable backend if `wanted` is auto. Simulated FP16 on the CPU is not a way to run, and is left out."""
    whole_photo = Options().longest_tile_side(model.description.preprocessing)
    cases = [
        (runtime.name, precision.name, side, batches)
        for runtime in reversed(RUNTIMES.values())
        for precision in runtime.precisions
        for side, batches in ((_PATCH_SIDE, _PATCH_BATCHES), (whole_photo, _PHOTO_BATCHES))
        if wanted in (AUTO, runtime.name) and precision not in runtime.simulates
    ]
    latencies: list[Latency] = []
    for index, (name, precision, side, batches) in enumerate(cases):
        on_progress(index / len(cases), f"{name} {precision}")
        try:
            options = Options(backend=name, precision=precision, tile=side, batch_size=max(batches))
            backend = open_backend(model, options)
        except DefnetError:
            continue
        with closing(backend), suppress(DeviceMemoryError):
            latencies.extend(_measure(model, backend, side, batches, seconds))
    return latencies


def photos_per_second_on_gpu(models: ModelSet, options: Options, seconds: float) -> dict[str, float]:
    """What the networks alone could take in full batches, in a "plain" run and to "measure". Empty without a GPU."""
    rates, total = dict[str, float](), 0.0
    with suppress(DefnetError), closing(Networks(models, options)) as networks:
        for name, kinds in (("plain", [VESSELS]), ("measure", [LANDMARKS, ARTERIES])):
            for kind in kinds:
                if not (backend := networks.open(kind).backend).on_gpu:
                    return rates
                side = options.longest_tile_side(models[kind].description.preprocessing)
                tiles = _tiles(models[kind], backend.batch_limit, side)
                run = (
                    partial(backend.levels, batch_size=len(tiles))
                    if isinstance(backend, LevelsBackend)
                    else backend.run
                )
                views = 2 if kind.marks_spots else 1
                total += views * float(np.median(timings(partial(run, tiles), seconds))) / len(tiles)
            rates[name] = 1 / total
    return rates


def _tiles(model: Model, count: int, side: int) -> Pixels:
    return np.resize(load_probe(model)[0], (count, len(model.description.inputs), side, side))


def _percentile_ms(times: list[float], percent: int) -> float | None:
    return 1000 * float(np.percentile(times, percent)) if len(times) * (100 - percent) >= 100 else None


def _measure(model: Model, backend: Backend, side: int, batches: tuple[int, ...], seconds: float) -> Iterator[Latency]:
    flops_per_pixel = float(checked_graph(model, FP32)[1][GRAPH_FLOPS_KEY])
    for batch in (batch for batch in batches if batch <= backend.batch_limit):
        times = timings(partial(backend.run, _tiles(model, batch, side)), seconds)
        p50, p95, p99 = 1000 * float(np.median(times)), _percentile_ms(times, 95), _percentile_ms(times, 99)
        gflops = flops_per_pixel * batch * side**2 / p50 / 1e6
        rate = matmul_gflops(backend.precision, on_gpu=backend.on_gpu)
        yield Latency(backend.name, backend.precision.name, side, batch, len(times), p50, p95, p99, gflops, rate)
