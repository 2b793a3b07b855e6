import json
from pathlib import Path

from support import defnet


def test_reports_latency_and_throughput(photos):
    output = defnet("bench", photos, "--backend", "cpu", "--photos", 4, "--seconds", 0, "--json", "bench.json")
    figures = json.loads(Path("bench.json").read_text())
    assert {(row["side"], row["batch"]) for row in figures["latency"]} > {(64, 1), (64, 64), (896, 1), (896, 4)}
    assert all(0 < row["p50_ms"] <= row["p95_ms"] <= row["p99_ms"] and row["gflops"] > 0 for row in figures["latency"])
    throughput = figures["throughput"]
    assert throughput["photos"] == 4
    assert 0 < throughput["first_mask_seconds"] < 4 / throughput["photos_per_second"]
    assert {"read and enhance", "network", "write"} < throughput["stage_ms"].keys()
    assert figures["machine"]["processor"] in output
