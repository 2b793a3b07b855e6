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


@pytest.mark.parametrize("name", ["results-1", "results-2", "results-3-before-anatomy"])
def test_older_results_are_never_mixed_with_new_ones(name, photos):
    shutil.copytree(STORED / name, "out")
    defnet("report", "out")
    assert not Path("out/set-aside").exists()
    command = ("segment", photos, "-o", "out", "--model", STORED / "model-1")
    assert "an earlier release of defnet; choose a new folder" in refusal(*command)
    assert all(row.items() <= rows("out")[image].items() for image, row in rows(STORED / name).items())
    defnet(*command, "--overwrite")
    assert "retina.jpg" not in rows("out")
    assert not list(Path("out").rglob("retina*"))


def test_stored_results_resume_from_a_moved_folder():
    shutil.copytree(STORED / "results-3", "out")
    Path("moved/visit").mkdir(parents=True)
    Path("moved/empty.jpg").touch()
    for name in ("retina.jpg", "visit/copy.jpg"):
        shutil.copy(ROOT / "examples" / "retina.jpg", Path("moved", name))
    assert "0 done, 2 resumed" in defnet("segment", "moved", "-o", "out", "--model", STORED / "model-1", status=1)
    assert rows("out") == rows(STORED / "results-3")


def test_an_older_table_does_not_shrink_with_its_journal():
    shutil.copytree(STORED / "results-2", "out")
    journal = Path("out/journal/1-of-1.jsonl")
    journal.write_bytes(journal.read_bytes()[:-50])
    defnet("report", "out", status=1)
    assert rows("out")["retina.jpg"]["error"].startswith("not processed")
    assert rows(next(Path("out/set-aside").iterdir())) == rows(STORED / "results-2")
