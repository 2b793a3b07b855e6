import json
from pathlib import Path

import numpy as np
import pytest
from support import defnet

from defnet_deploy.backends.onnx_sessions import checked_graph
from defnet_deploy.benchmarking.latency import measure_latencies
from defnet_deploy.model.folder import load_model
from defnet_deploy.model.precisions import FP32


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
    assert figures["machine"]["processor"] in output


def test_percentiles_are_of_the_timings(monkeypatch):
    monkeypatch.setattr("defnet_deploy.benchmarking.latency.timings", lambda *_: np.arange(101)[::-1] / 1000)
    latencies = measure_latencies(load_model(), "cpu", 0, lambda *progress: None)
    np.testing.assert_allclose([(row.p50_ms, row.p95_ms, row.p99_ms) for row in latencies], [(50, 95, 99)] * 14)
    assert {row.precision for row in latencies} == {"fp32", "int8"}


def test_each_row_times_its_own_batch(monkeypatch):
    """A clock that counts pixels, since a real one depends on what else the machine is doing."""
    monkeypatch.setattr("defnet_deploy.backends.onnx_cpu.CpuBackend.run", lambda _, tiles: tiles)
    monkeypatch.setattr("defnet_deploy.backends.selection.check_probe", lambda *_: None)
    monkeypatch.setattr("defnet_deploy.benchmarking.latency.timings", lambda run, _: np.array([run().size / 1000]))
    latencies = measure_latencies(load_model(), "cpu", 0, lambda *progress: None)
    assert len(latencies) == 14
    assert [row.p50_ms for row in latencies] == pytest.approx([row.batch * row.side**2 for row in latencies])
