"""Nothing is lost, redone without need, or mixed up."""

import json
import shutil
import signal
import time
from pathlib import Path

import pytest
from support import defnet, many_photos, masks, refusal, rows, start, wait_for

COUNT = 10


@pytest.fixture(scope="module")
def cohort(tmp_path_factory, rgb):
    """A folder of photos, and the results of one undisturbed run."""
    base = tmp_path_factory.mktemp("cohort")
    defnet("segment", many_photos(base / "photos", rgb, COUNT), "-o", base / "out", cwd=base)
    return base / "photos", base / "out"


def has_progress():
    return any(b"\n" in path.read_bytes() for path in Path("defnet-out/journal").glob("*.jsonl"))


def assert_same_as(expected):
    assert rows() == rows(expected)
    assert masks() == masks(expected)
    assert not list(Path("defnet-out").rglob("*.partial"))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_same_command_finishes_a_stopped_run(stop, cohort):
    with start("segment", cohort[0], "--workers", 1) as run:
        wait_for(has_progress)
        run.send_signal(stop)
        output, _ = run.communicate()
    if stop != signal.SIGKILL:
        assert run.returncode == 130
        assert "the same command resumes" in output
    assert len(rows()) == COUNT
    assert "not processed" in defnet("report", status=1)
    assert 0 < len(masks()) < COUNT
    assert " 0 resumed" not in defnet("segment", cohort[0])
    assert_same_as(cohort[1])


@pytest.mark.parametrize(
    ("options", "prelude"),
    [
        (("--tile", 64, "--stride", 1), None),
        (
            (),
            "import time, defnet_deploy.imaging.canvases.canvas as c; c.network_pixels = lambda *_: time.sleep(60)",
        ),
    ],
    ids=["many tiles", "a call that does not return"],
)
def test_ctrl_c_ends_a_run_within_two_seconds(options, prelude, photos):
    with start("segment", photos, *options, prelude=prelude) as run:
        wait_for(Path("defnet-out/journal/1-of-1.jsonl").exists)
        time.sleep(0.5)
        run.send_signal(signal.SIGINT)
        output, _ = run.communicate(timeout=2)
    assert run.returncode == 130
    assert "Traceback" not in output


def test_a_full_disk_stops_the_run_and_loses_nothing(cohort):
    prelude = """
import errno, itertools, pathlib
calls, write = itertools.count(), pathlib.Path.write_bytes
def fill_up(path, content):
    if next(calls) < 6:
        return write(path, content)
    write(path, content[:100])
    raise OSError(errno.ENOSPC, "No space left on device")
pathlib.Path.write_bytes = fill_up
"""
    assert "No space left" in refusal("segment", cohort[0], prelude=prelude)
    with Path("defnet-out/journal/1-of-1.jsonl").open("ab") as journal:
        journal.write(b'{"image":"009.jpg","sta')
    assert " 0 resumed" not in defnet("segment", cohort[0])
    assert_same_as(cohort[1])


def test_only_what_is_missing_failed_or_changed_is_redone(photos, finished):
    before = masks()
    assert "0 done, 3 resumed" in defnet("segment", photos)
    (finished / rows()["a.jpg"]["mask"]).write_bytes(b"")
    good = (photos / "b.jpg").read_bytes()
    (photos / "b.jpg").write_bytes(good[:5000])
    assert "1 done, 1 resumed, 1 failed" in defnet("segment", photos, status=1)
    assert not (finished / "masks/b.jpg.png").exists()
    (photos / "b.jpg").write_bytes(good)
    assert "1 done, 2 resumed, 0 failed" in defnet("segment", photos)
    assert masks() == before


def test_further_outputs_are_added_and_then_kept(photos, finished):
    assert "3 done" in defnet("segment", photos, "--measure", "--save", "fov")
    shutil.copy(photos / "a.jpg", photos / "c.jpg")
    assert "1 done, 3 resumed" in defnet("segment", photos, "--pixel-size", 5)
    assert all(row["fov"] and row["tortuosity"] and row["width_um"] for row in rows().values())


def test_other_results_are_replaced_only_when_asked(photos, finished, model_copy):
    before = masks()
    description = json.loads((model_copy / "model.json").read_text())
    (model_copy / "model.json").write_text(json.dumps(description | {"threshold": 0.9}))
    assert "another model" in refusal("segment", photos, "--model", model_copy)
    assert "other settings" in refusal("segment", photos, "--tile", 512)
    assert "a run without --flips" in refusal("segment", photos, "--flips")
    other = shutil.copytree(photos / "visit 2", "other")
    assert "another input folder" in (line := refusal("segment", other))
    assert line.index("new folder") < line.index("--overwrite, which deletes its 3 results")
    for part in ((photos / "visit 2",), (photos, "--shard", "1/2")):
        assert "a part of it cannot" in refusal("segment", *part, "--flips", "--overwrite")
    assert masks() == before

    mine = [finished / name for name in ("notes.txt", "journal/diary.jsonl", "masks/mine.png")]
    for path in mine:
        path.write_text("mine")
    defnet("segment", other, "--overwrite")
    assert masks() == {"a.jpg": before["visit 2/a.jpg"]}
    assert len(list(finished.rglob("*.jpg.png"))) == 1
    assert [path.read_text() for path in mine] == ["mine"] * 3


def test_someone_elses_table_is_left_alone(photos):
    Path("results.csv").write_text("mine")
    assert "already has a results.csv" in refusal("segment", photos, "-o", ".")
    assert Path("results.csv").read_text() == "mine"
    assert "Set aside" in defnet("segment", photos, "-o", ".", "--overwrite")
    assert next(Path("set-aside").glob("*/results.csv")).read_text() == "mine"


def test_a_second_run_on_one_folder_is_refused(cohort):
    with start("segment", cohort[0], "--workers", 1) as first:
        wait_for(has_progress)
        first.send_signal(signal.SIGSTOP)
        try:
            for options in ((), ("--overwrite",), ("--shard", "1/2")):
                assert "another run" in refusal("segment", cohort[0], *options)
        finally:
            first.send_signal(signal.SIGCONT)
        first.communicate()
    assert_same_as(cohort[1])


def test_shards_at_once_give_the_rows_of_one_process(cohort):
    runs = [start("segment", cohort[0], "--shard", f"{number}/3") for number in (1, 2, 3)]
    outputs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0, 0], outputs
    assert sum(len(path.read_bytes().splitlines()) for path in Path("defnet-out/journal").glob("*.jsonl")) == COUNT
    Path("defnet-out/results.csv").unlink()
    defnet("report", "defnet-out")
    assert_same_as(cohort[1])
    assert f"0 done, {COUNT} resumed" in defnet("segment", cohort[0])


def test_a_photo_out_of_reach_keeps_its_result(photos, finished):
    before = masks()
    (photos / "a.jpg").unlink()
    (photos / "a.jpg").symlink_to("unmounted/a.jpg")
    assert "unreadable: 1" in defnet("segment", photos, "--measure", status=1)
    assert masks() == before


def test_a_table_without_its_journal_is_not_emptied(finished):
    shutil.rmtree(finished / "journal")
    assert "journal" in refusal("report", finished)
    assert len(rows()) == 3
