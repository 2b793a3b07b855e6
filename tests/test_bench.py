import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from stand_ins import environment
from support import defnet

from defnet_deploy.backends.onnx_sessions import checked_graph
from defnet_deploy.benchmarking.latency import measure_latencies
from defnet_deploy.benchmarking.timed_run import time_segment
from defnet_deploy.model.folder import load_model
from defnet_deploy.model.precisions import FP32

# Its worker holds 200 MB, computes for 300 ms to start, and then for 5 ms on each photo.
COMMAND_WITH_A_WORKER = """
import os, time
def compute(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end: pass
if os.fork():
    os.wait()
else:
    held = b"x" * 200_000_000
    compute(0.3)
    os.makedirs("out/journal")
    with open("out/journal/1-of-1.jsonl", "wb", buffering=0) as journal:
        for _ in range(60):
            compute(0.005)
            journal.write(b"{}\\n")
"""
# Each batch of the GPU takes a millisecond for each tile, and the host 20 ms for each photo.
WITHOUT_TIMED_RUNS = """
from defnet_deploy.benchmarking import ceiling, latency, throughput
latency.timings, latency.measure_latencies = lambda run, _: [len(run.args[0]) / 1000], lambda *_: []
ceiling.measure_ceiling = lambda *_: ceiling.Ceiling(1, 19, 100)
throughput.measure_throughput = lambda *_: throughput.Throughput("", 1, 1, None, 1, 1, None, {})
"""


def test_reports_latency_and_throughput(photos):
    output = defnet("bench", photos, "--backend", "cpu", "--photos", 4, "--seconds", 0, "--json", "bench.json")
    figures = json.loads(Path("bench.json").read_text())
    assert {(row["side"], row["batch"]) for row in figures["latency"]} > {(64, 1), (64, 64), (896, 1), (896, 4)}
    whole = {row["batch"]: row for row in figures["latency"] if row["side"] == 896}
    flops_per_pixel = float(checked_graph(load_model(), FP32)[1]["flops_per_pixel"])
    assert whole[4]["gflops"] * whole[4]["p50_ms"] * 1e6 == pytest.approx(4 * 896**2 * flops_per_pixel)
    throughput = figures["throughput"]
    assert throughput["photos"] == 4
    assert 0 < throughput["first_mask_seconds"] < 4 / throughput["photos_per_second"]
    assert {"read and enhance", "network", "write"} < throughput["stage_ms"].keys()
    for ceiling in figures["ceiling"].values():
        cores = ceiling["photos_per_second"] * (ceiling["parent_ms"] + ceiling["workers_ms"]) / 1000
        assert 0 < ceiling["parent_ms"] < ceiling["workers_ms"]
        assert cores <= figures["machine"]["cores"] * 1.001
    assert figures["ceiling"].keys() == {"plain", "measure"}
    assert "Cores for each 100 photos per second" in output
    assert figures["machine"]["processor"] in output


def test_percentiles_are_of_the_timings(monkeypatch):
    monkeypatch.setattr("defnet_deploy.benchmarking.latency.timings", lambda *_: np.arange(101)[::-1] / 1000)
    latencies = measure_latencies(load_model(), "cpu", 0, lambda *progress: None)
    np.testing.assert_allclose([(row.p50_ms, row.p95_ms, row.p99_ms) for row in latencies], [(50, 95, 99)] * 14)
    assert {row.precision for row in latencies} == {"fp32", "int8"}


@pytest.mark.parametrize(("runs", "told"), [(5, (False, False)), (20, (True, False)), (100, (True, True))])
def test_a_percentile_needs_a_run_beyond_it(runs, told, monkeypatch):
    monkeypatch.setattr("defnet_deploy.benchmarking.latency.timings", lambda *_: [0.001] * runs)
    monkeypatch.setattr("defnet_deploy.benchmarking.latency.matmul_gflops", lambda *_, **__: None)
    latencies = measure_latencies(load_model(), "cpu", 0, lambda *progress: None)
    assert {(row.p95_ms is not None, row.p99_ms is not None) for row in latencies} == {told}


def test_the_workers_memory_and_time_count_and_their_start_up_does_not():
    Path("command.py").write_text(COMMAND_WITH_A_WORKER)
    timed = time_segment(Path("photos"), Path("out"), program=(sys.executable, "command.py"))
    assert 200 < timed.peak_memory_mb < 250
    assert timed.steady.workers_ms == pytest.approx(5, abs=2)
    assert timed.steady.parent_ms < 1


def test_the_cores_that_a_simulated_gpu_needs_are_told():
    pytest.importorskip("tensorrt_rtx")
    from stand_ins.engine import PRELUDE

    defnet("export", "--fp16", env=environment(cudnn=False))
    prelude = PRELUDE + WITHOUT_TIMED_RUNS
    output = defnet("bench", "--json", "bench.json", prelude=prelude, env=environment(cudnn=False))
    assert json.loads(Path("bench.json").read_text())["gpu_photos_per_second"] == {"plain": 1000, "measure": 250}
    assert re.search(r"Cores to keep it busy +20\.0 +5\.0", output)


def test_each_row_times_its_own_batch(monkeypatch):
    """A clock that counts pixels, since a real one depends on what else the machine is doing."""
    monkeypatch.setattr("defnet_deploy.backends.onnx_cpu.CpuBackend.run", lambda _, tiles: tiles)
    monkeypatch.setattr("defnet_deploy.backends.selection.check_probe", lambda *_: None)
    monkeypatch.setattr("defnet_deploy.benchmarking.latency.timings", lambda run, _: np.array([run().size / 1000]))
    latencies = measure_latencies(load_model(), "cpu", 0, lambda *progress: None)
    assert len(latencies) == 14
    assert [row.p50_ms for row in latencies] == pytest.approx([row.batch * 3 * row.side**2 for row in latencies])
