"""Model folders and results of every released format still open, whole."""

import shutil
from pathlib import Path

import pytest
from support import ROOT, defnet, refusal, rows

from defnet_deploy import Segmenter
from defnet_deploy.evaluation.metrics import dice

STORED = ROOT / "tests" / "stored"


@pytest.mark.parametrize("backend", ["cpu", "torch"])
@pytest.mark.parametrize("folder", sorted(STORED.glob("model-*")), ids=lambda path: path.name)
def test_a_stored_model_segments(folder, backend, rgb, clean):
    with Segmenter(folder, backend) as segmenter:
        assert dice(segmenter.segment(rgb).mask, clean.mask) > 0.7


@pytest.mark.parametrize("folder", sorted(STORED.glob("results-*")), ids=lambda path: path.name)
def test_stored_results_rebuild_their_table(folder):
    shutil.copytree(folder, "out")
    Path("out/results.csv").unlink()
    defnet("report", "out")
    rebuilt = rows("out")
    for image, row in rows(folder).items():
        assert row.items() <= rebuilt[image].items()


def test_results_of_format_1_are_never_mixed_with_new_ones(photos):
    shutil.copytree(STORED / "results-1", "out")
    command = ("segment", photos, "-o", "out", "--model", STORED / "model-1")
    assert "an earlier release" in refusal(*command)
    assert rows("out") == rows(STORED / "results-1")
    defnet(*command, "--overwrite")
    assert "retina.jpg" not in rows("out")
