"""`defnet bench`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from defnet_deploy.cli.options import (
    BackendName,
    JsonFile,
    ModelFolder,
    PrecisionName,
    SamplePhotos,
    announced_model,
    sample_photos,
)
from defnet_deploy.cli.terminal import progress_bar, save_json, say, table

if TYPE_CHECKING:
    from defnet_deploy.benchmarking.ceiling import Ceiling
    from defnet_deploy.benchmarking.latency import Latency
    from defnet_deploy.benchmarking.throughput import Throughput

_PHOTOS_PER_CORE, _PHOTOS_PER_CORE_WITH_GPU = 24, 200
_MOST_REPLAYED = 120
_RUNS = {"plain": (), "measure": ("--measure",)}


def bench(
    inputs: SamplePhotos = None,
    model_folder: ModelFolder = None,
    backend: BackendName = "auto",
    precision: PrecisionName = None,
    photos: Annotated[
        int | None,
        Option(min=1, help="Photos in the file-to-file run; fewer inputs are repeated. Default: enough for the cores."),
    ] = None,
    seconds: Annotated[float, Option(min=0, help="Time spent on each latency figure.")] = 1.0,
    json_file: JsonFile = None,
) -> None:
    """Measure latency on each usable backend, and throughput from files to masks."""
    from defnet_deploy.backends.options import Options
    from defnet_deploy.benchmarking.ceiling import measure_ceiling
    from defnet_deploy.benchmarking.latency import measure_latencies, photos_per_second_on_gpu
    from defnet_deploy.benchmarking.machine import describe_machine
    from defnet_deploy.benchmarking.throughput import measure_throughput
    from defnet_deploy.hardware import available_cores, has_gpu
    from defnet_deploy.model.model_set import load_model_set

    options = Options(backend=backend, precision=precision)
    model = announced_model(model_folder)
    may_use_gpu = has_gpu() and backend != "cpu"
    photos = photos or available_cores() * (_PHOTOS_PER_CORE_WITH_GPU if may_use_gpu else _PHOTOS_PER_CORE)
    paths = sample_photos(inputs, photos)
    with progress_bar("Measuring") as advance:
        advance(0, "file to file")
        throughput = measure_throughput(model, options, paths, photos)
        advance(0, "the host's ceiling")
        ceilings = {
            name: measure_ceiling(paths, min(photos, _MOST_REPLAYED), "--model", model.folder, *flags)
            for name, flags in _RUNS.items()
        }
        rates = photos_per_second_on_gpu(load_model_set(model), options, seconds) if may_use_gpu else {}
        latencies = measure_latencies(model, backend, seconds, advance)
    machine = describe_machine()

    say("\n".join(f"{name}: {value}" for name, value in machine.items() if value))
    header = "Backend", "Input", "Batch", "Runs", "p50 ms", "p95 ms", "p99 ms", "GFLOP/s", "Share of matmul rate"
    table(header, map(_latency_row, latencies), "Warm latency of the network, from host memory to host memory")
    table(("Figure", "Value"), _throughput_rows(throughput), f"File to file with {throughput.backend}")
    if (plain := ceilings["plain"]) and (measured := ceilings["measure"]):
        columns = _ceiling_column(plain, rates.get("plain")), _ceiling_column(measured, rates.get("measure"))
        rows = [(name, *(column.get(name, "") for column in columns)) for name in columns[0]]
        table(
            ("Figure", "Plain", "With --measure"), rows, "The host's ceiling, with a simulated GPU that takes no time"
        )
    if json_file:
        figures = {"latency": latencies, "throughput": throughput, "ceiling": ceilings, "gpu_photos_per_second": rates}
        save_json(json_file, {"model": model.hash, "machine": machine, **figures})


def _latency_row(latency: "Latency") -> list[object]:
    times = ("" if time is None else f"{time:.2f}" for time in (latency.p50_ms, latency.p95_ms, latency.p99_ms))
    share = f"{latency.gflops / rate:.0%} of {rate:,.0f}" if (rate := latency.matmul_gflops) else ""
    name, size = f"{latency.backend} {latency.precision}", f"{latency.side} x {latency.side}"
    return [name, size, latency.batch, latency.runs, *times, f"{latency.gflops:,.0f}", share]


def _ceiling_column(ceiling: "Ceiling", gpu_rate: float | None) -> dict[str, str]:
    column = {
        "Processor time per photo: workers": f"{ceiling.workers_ms:.1f} ms",
        "Processor time per photo: their parent": f"{ceiling.parent_ms:.1f} ms",
        "Photos per second that these cores can feed": f"{ceiling.photos_per_second:.0f}",
        "Photos per second of one command, at most": f"{1000 / ceiling.parent_ms:.0f}",
        "Cores for each 100 photos per second": f"{ceiling.cores_for(100):.1f}",
    }
    if gpu_rate:
        column["Photos per second that this GPU can take"] = f"{gpu_rate:.0f}"
        column["Cores to keep it busy"] = f"{ceiling.cores_for(gpu_rate):.1f}"
    return column


def _throughput_rows(throughput: "Throughput") -> list[tuple[str, object]]:
    steady = throughput.steady
    return [
        ("Photos", throughput.photos),
        ("Photos per second, once under way", f"{steady.photos_per_second:.1f}" if steady else "too few photos"),
        ("Photos per second, start-up included", f"{throughput.photos_per_second:.1f}"),
        ("Hours per 100,000 photos", f"{throughput.hours_per_100k:.2f}"),
        ("Start-up to the first mask", f"{throughput.first_mask_seconds:.2f} s"),
        (
            "Peak memory, workers included",
            f"{throughput.peak_memory_mb:.0f} MB" if throughput.peak_memory_mb else "unknown",
        ),
        *((f"Per photo and core: {stage}", f"{time:.1f} ms") for stage, time in throughput.stage_ms.items()),
    ]
