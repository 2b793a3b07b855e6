"""On many cores, each worker has a process. It gives the same results, and none outlives its run."""

import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image
from support import defnet, many_photos, masks, read_mask, rows, start, wait_for

AS_ON_MANY_CORES = (
    "import defnet_deploy.execution.threads as threads;"
    " threads._CORES_PER_GIL_ON_CPU = threads._PHOTOS_WORTH_A_PROCESS = 0"
)
JOURNAL = Path("defnet-out/journal/1-of-1.jsonl")


def children_at_work(run):
    wait_for(lambda: JOURNAL.exists() and JOURNAL.stat().st_size)
    children = psutil.Process(run.pid).children()
    assert children
    return children


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_processes_give_what_threads_give(rgb):
    photos = many_photos("photos", rgb, 3)
    (photos / "cut.jpg").write_bytes((photos / "000.jpg").read_bytes()[:9000])
    Image.new("1", (9000, 9000)).save(photos / "huge.png")
    options = photos, "--workers", 2, "--measure", "--save", "overlay", "--flips"
    defnet("segment", *options, "-o", "threads", status=1)
    in_parent = "; import defnet_deploy.screening.worker as w; del w.file_digest, w.PhotoWork, w.prepare_delivery"
    defnet("segment", *options, status=1, prelude=AS_ON_MANY_CORES + in_parent)
    assert rows() == rows("threads")
    assert masks() == masks("threads")
    assert len(masks()) == 3


def test_tiles_pass_through_memory_that_has_no_name(rgb):
    with start("segment", many_photos("photos", rgb, 30), "--workers", 1, prelude=AS_ON_MANY_CORES) as run:
        (child,) = children_at_work(run)
        child.suspend()
        maps = [[each.path for each in process.memory_maps()] for process in (child, child.parent())]
        written = child.io_counters().write_chars / (1 + len(JOURNAL.read_bytes().splitlines()))
        run.kill()
        child.kill()
    assert all(any(path.startswith("/memfd:defnet") for path in paths) for paths in maps)
    assert written < 200_000  # bytes for each photo, whose tile has 800,000 in each channel


@pytest.mark.parametrize(
    "obstacle", ["import os; del os.memfd_create", "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (500_000,) * 2)"]
)
def test_without_shared_memory_the_pipe_serves(obstacle, rgb, segmenter):
    photos = many_photos("photos", rgb, 4)
    defnet("segment", photos, "--workers", 1, "--backend", "cpu", prelude=f"{AS_ON_MANY_CORES}; {obstacle}")
    assert np.array_equal(read_mask("defnet-out/masks/003.jpg.png"), segmenter.segment(photos / "003.jpg").mask)


def test_a_full_disk_stops_the_run_and_fails_no_photo(rgb):
    no_room = "; import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (60_000,) * 2)"  # enough for a table
    options = many_photos("photos", rgb, 4), "--workers", 1, "--save", "overlay"
    assert "cannot write to" in defnet("segment", *options, prelude=AS_ON_MANY_CORES + no_room, status=2)
    assert all(row["error"].startswith("not processed") for row in rows().values())


def test_a_killed_process_costs_no_photo(rgb):
    with start("segment", many_photos("photos", rgb, 12), "--workers", 1, prelude=AS_ON_MANY_CORES) as run:
        children_at_work(run)[0].kill()
        assert "12 done" in run.communicate()[0]


def test_a_photo_that_crashes_every_process_fails_alone(rgb):
    photos = many_photos("photos", rgb, 4)
    Path("site").mkdir()
    crash = "import os, sys; sys.addaudithook(lambda _, about: '002.jpg' in str(about[:1]) and os._exit(9))"
    Path("site/sitecustomize.py").write_text(crash)
    in_children = "; import sys; sys.path.insert(0, 'site')"
    assert "3 done" in defnet("segment", photos, "--workers", 1, prelude=AS_ON_MANY_CORES + in_children, status=1)
    assert rows()["002.jpg"]["error"] == "unexpected error: its process crashed or was killed, twice"
    assert "1 done, 3 resumed" in defnet("segment", photos)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_child_outlives_a_stopped_run(stop, rgb):
    with start("segment", many_photos("photos", rgb, 30), "--workers", 2, prelude=AS_ON_MANY_CORES) as run:
        children = children_at_work(run)
        run.send_signal(stop)
        output, _ = run.communicate(timeout=2)
    wait_for(lambda: all(map(is_gone, children)), seconds=5)
    assert "Traceback" not in output
    assert all(row["error"].startswith("not processed") for row in rows().values() if row["error"])
