"""On many cores, each worker has a process. It gives the same results, and none outlives its run."""

import signal
from pathlib import Path

import psutil
import pytest
from PIL import Image
from support import defnet, many_photos, masks, rows, start, wait_for

AS_ON_MANY_CORES = "import defnet_deploy.screening.threads as threads; threads._CORES_PER_GIL_ON_CPU = 0"


def children_at_work(run):
    journal = Path("defnet-out/journal/1-of-1.jsonl")
    wait_for(lambda: journal.exists() and journal.stat().st_size)
    children = psutil.Process(run.pid).children()
    assert children
    return children


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_processes_give_what_threads_give(rgb):
    photos = many_photos("photos", rgb, 6)
    (photos / "cut.jpg").write_bytes((photos / "000.jpg").read_bytes()[:9000])
    Image.new("1", (9000, 9000)).save(photos / "huge.png")
    options = photos, "--workers", 2, "--measure", "--save", "overlay", "--flips"
    defnet("segment", *options, "-o", "threads", status=1)
    in_parent = "; import defnet_deploy.segmenter as segmenter; segmenter.prepare = None"
    defnet("segment", *options, status=1, prelude=AS_ON_MANY_CORES + in_parent)
    assert rows() == rows("threads")
    assert masks() == masks("threads")
    assert len(masks()) == 6


def test_a_crash_costs_one_photo_until_the_next_run(rgb):
    photos = many_photos("photos", rgb, 12)
    with start("segment", photos, "--workers", 1, prelude=AS_ON_MANY_CORES) as run:
        children_at_work(run)[0].kill()
        output, _ = run.communicate()
    assert "11 done" in output
    assert "its process crashed or was killed" in output
    assert "1 done, 11 resumed" in defnet("segment", photos)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_child_outlives_a_stopped_run(stop, rgb):
    with start("segment", many_photos("photos", rgb, 30), "--workers", 2, prelude=AS_ON_MANY_CORES) as run:
        children = children_at_work(run)
        run.send_signal(stop)
        output, _ = run.communicate(timeout=2)
    wait_for(lambda: all(map(is_gone, children)), seconds=5)
    assert "Traceback" not in output
    assert all(row["error"].startswith("not processed") for row in rows().values() if row["error"])
