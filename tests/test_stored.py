"""Model folders and results of every released format still open, whole."""

import json
import shutil
from pathlib import Path

import pytest
from support import ROOT, defnet, masks, refusal, rows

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
    assert rows("out") == rows(folder)


def test_a_stored_study_rebuilds_its_tables():
    shutil.copytree(STORED / "results-5", "out", ignore=shutil.ignore_patterns("participants.csv", "changes.csv"))
    defnet("report", "out")
    for name in ("participants.csv", "changes.csv"):
        assert Path("out", name).read_bytes() == (STORED / "results-5" / name).read_bytes()


@pytest.mark.parametrize("name", ["results-1", "results-2"])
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
    corrected, before = masks("out"), rows("out")
    assert "2 done" in defnet("segment", "moved", "-o", "out", "--model", STORED / "model-1", status=1)
    assert masks("out") == corrected
    (kept,) = Path("out").glob("set-aside/*/*")
    assert rows(kept.parent) == before
    for image in ("retina.jpg", "visit/copy.jpg"):
        row = rows("out")[image]
        assert list(row)[: len(before[image])] == list(before[image])
        assert (row["mask_source"], row["pixel_size_um"]) == (before[image]["mask_source"], "9.5")
        assert float(row["vessel_density"]) == pytest.approx(float(before[image]["vessel_density"]), rel=0.01)
        assert row["vein_curvature"]
    assert "0 done, 2 resumed" in defnet("segment", "moved", "-o", "out", "--model", STORED / "model-1", status=1)


def test_a_part_of_an_upgraded_folder_never_shares_the_table_with_older_values():
    shutil.copytree(STORED / "results-3", "out")
    Path("moved/visit").mkdir(parents=True)
    for name in ("retina.jpg", "visit/copy.jpg"):
        shutil.copy(ROOT / "examples" / "retina.jpg", Path("moved", name))
    Path("moved/empty.jpg").touch()
    defnet("segment", "moved/visit", "-o", "out", "--model", STORED / "model-1")
    waiting = rows("out")["retina.jpg"]
    assert (waiting["status"], waiting["width_px"], waiting["quality"], waiting["veins"]) == ("ok", "", "", "")
    assert "1 done, 1 resumed" in defnet("measure", "out")
    assert rows("out")["retina.jpg"]["width_px"]


def test_an_older_table_does_not_shrink_with_its_journal():
    shutil.copytree(STORED / "results-2", "out")
    journal = Path("out/journal/1-of-1.jsonl")
    journal.write_bytes(journal.read_bytes()[:-50])
    defnet("report", "out", status=1)
    assert rows("out")["retina.jpg"]["error"].startswith("not processed")
    assert rows(next(Path("out/set-aside").iterdir())) == rows(STORED / "results-2")


def test_a_folder_of_0_4_0_resumes_with_each_files_own_corrections_and_marks():
    """Its two photos are identical files, which that release corrected each by itself."""
    shutil.copytree(STORED / "results-4", "out")
    Path("moved/visit").mkdir(parents=True)
    Path("moved/empty.jpg").touch()
    for name in ("retina.jpg", "visit/copy.jpg"):
        shutil.copy(ROOT / "examples" / "retina.jpg", Path("moved", name))
    before, corrected = rows("out"), masks("out")
    defnet("report", "out")
    assert (rows("out"), json.loads(Path("out/defnet-run.json").read_text())["format"]) == (before, 4)
    defnet("withdraw", "out", "empty.jpg")
    del before["empty.jpg"]
    assert (rows("out"), json.loads(Path("out/defnet-run.json").read_text())["format"]) == (before, 5)

    defnet("redo", "out", "--input", "moved", "--model", STORED / "model-1")
    for image, row in before.items():
        after = rows("out")[image]
        assert all(after[name] == row[name] for name in ("mask_source", "anatomy_source", "excluded", "eye"))
        assert after["reviewed_earlier"] == row["reviewed"]
    assert masks("out") == corrected
    assert {row["mask_source"] for row in before.values()} == {"edited", "model"}


def test_withdrawing_from_a_folder_of_0_4_0_erases_its_corrections():
    shutil.copytree(STORED / "results-4", "out")
    defnet("withdraw", "out", "retina.jpg", "visit")
    assert (list(rows("out")), list(Path("out").rglob("*.png"))) == (["empty.jpg"], [])
