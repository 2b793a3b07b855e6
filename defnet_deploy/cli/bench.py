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
    from defnet_deploy.benchmarking.latency import Latency
    from defnet_deploy.benchmarking.throughput import Throughput


def bench(
    inputs: SamplePhotos = None,
    model_folder: ModelFolder = None,
    backend: BackendName = "auto",
    precision: PrecisionName = None,
    photos: Annotated[int, Option(min=1, help="Photos in the file-to-file run; fewer inputs are repeated.")] = 48,
    seconds: Annotated[float, Option(min=0, help="Time spent on each latency figure.")] = 1.0,
    json_file: JsonFile = None,
) -> None:
    """Measure latency on each usable backend, and throughput from files to masks."""
    from defnet_deploy.backends.options import Options
    from defnet_deploy.benchmarking.latency import measure_latencies
    from defnet_deploy.benchmarking.machine import describe_machine
    from defnet_deploy.benchmarking.throughput import measure_throughput

    options = Options(backend=backend, precision=precision)
    model = announced_model(model_folder)
    paths = sample_photos(inputs, photos)
    with progress_bar("Measuring") as advance:
        advance(0, "file to file")
        throughput = measure_throughput(model, options, paths, photos)
        latencies = measure_latencies(model, backend, seconds, advance)
    machine = describe_machine()

    say("\n".join(f"{name}: {value}" for name, value in machine.items() if value))
    header = "Backend", "Input", "Batch", "Runs", "p50 ms", "p95 ms", "p99 ms", "GFLOP/s", "Share of matmul rate"
    table(header, map(_latency_row, latencies), "Warm latency of the network, from host memory to host memory")
    table(("Figure", "Value"), _throughput_rows(throughput), f"File to file with {throughput.backend}")
    if json_file:
        save_json(json_file, {"model": model.hash, "machine": machine, "latency": latencies, "throughput": throughput})


def _latency_row(latency: "Latency") -> list[object]:
    times = (f"{time:.2f}" for time in (latency.p50_ms, latency.p95_ms, latency.p99_ms))
    share = f"{latency.gflops / rate:.0%} of {rate:,.0f}" if (rate := latency.matmul_gflops) else ""
    name, size = f"{latency.backend} {latency.precision}", f"{latency.side} x {latency.side}"
    return [name, size, latency.batch, latency.runs, *times, f"{latency.gflops:,.0f}", share]


def _throughput_rows(throughput: "Throughput") -> list[tuple[str, object]]:
    return [
        ("Photos", throughput.photos),
        ("Photos per second, start-up included", f"{throughput.photos_per_second:.1f}"),
        ("Hours per 100,000 photos", f"{throughput.hours_per_100k:.2f}"),
        ("Start-up to the first mask", f"{throughput.first_mask_seconds:.2f} s"),
        ("Peak memory", f"{throughput.peak_memory_mb:.0f} MB" if throughput.peak_memory_mb else "unknown"),
        *((f"Per photo and core: {stage}", f"{time:.1f} ms") for stage, time in throughput.stage_ms.items()),
    ]
