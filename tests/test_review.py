"""`defnet review`, through HTTP."""
# ruff: noqa: F811

import io
import json
import shutil
import signal
from contextlib import ExitStack
from pathlib import Path

import msgspec
import numpy as np
import psutil
import pytest
from PIL import Image
from reviewing import (  # noqa: F401
    BROKEN,
    MARKUP,
    OUT,
    Page,
    corrections,
    counted,
    drawn,
    folder,
    measured,
    middle,
    review,
    stretch,
    value,
)
from support import ROOT, contents, defnet, read_mask, refusal, rows, traces, wait_for

from defnet_deploy.analysis.notes import Code, Note
from defnet_deploy.grading.quality import Quality
from defnet_deploy.results.history import History, drawing_path
from defnet_deploy.results.shards import Shard

# Lets a test fill the disk, or end the process, between two drawings of one edit.
FAULTY = """
import errno, itertools, os
from defnet_deploy.results import history
write, calls = history.write_durably, itertools.count()
def faulty(*arguments):
    if next(calls) % 2 and not os.path.exists("kill"):
        raise OSError(errno.ENOSPC, "No space left on device")
    write(*arguments)
    if os.path.exists("kill"):
        os._exit(9)
history.write_durably = faulty
"""


def test_a_click_changes_one_vessel_and_all_else_follows(review):
    server, (mask, arteries, veins), table = review(), drawn(), rows()
    first = server.view()
    artery = counted(first, "artery")
    x, y = map(int, middle(stretch(first, artery)))
    swapped = server.edit(first, "classify", vessel=artery, verdict="vein")
    now = drawn()
    assert (now[0] == mask).all()
    assert (now[1][y, x], now[2][y, x]) == (False, True)
    assert not (veins & ~now[2]).any()
    assert 0 < (arteries ^ now[1]).sum() < 0.1 * arteries.sum()
    assert value(swapped, "avr") != value(first, "avr")
    assert value(swapped, "artery_density") < value(first, "artery_density")

    undone = server.edit(swapped, "undo")
    assert undone["values"] == first["values"]
    assert (undone["corrections"], undone["can_undo"]) == ([], False)

    erased = server.edit(undone, "classify", vessel=artery, verdict="none", with_branches=True)
    assert erased["corrections"] == ["mask", "arteries", "veins"]  # So no vein can change its class.
    assert (drawn()[0][y, x], drawn()[0][veins].all(), (drawn()[2] ^ veins).sum()) == (False, True, 0)
    assert [erased["figure"][name] for name in ("disc", "fovea")] == [
        first["figure"][name] for name in ("disc", "fovea")
    ]
    wait_for(lambda: rows()["a.jpg"]["mask_source"] == "edited")  # while it is idle
    for column in ("vessel_density", "crve_px", "disc_diameter"):
        assert float(rows()["a.jpg"][column]) == pytest.approx(value(erased, column), rel=1e-4)

    reverted = server.edit(erased, "revert")
    assert reverted["values"] == first["values"]
    assert server.edit(reverted, "undo")["values"] == erased["values"]
    assert server.edit(server.edit(erased, "redo"), "undo")["values"] == erased["values"]
    assert server.edit(erased, "undo")["values"] == first["values"]
    assert "a.jpg" not in server.stop()
    assert rows() == table
    assert all((after == before).all() for after, before in zip(drawn(), (mask, arteries, veins), strict=True))
    assert not (OUT / "set-aside").exists()


def test_landmarks_and_verdicts_survive_a_kill_and_other_writers(review):
    server = review("--grader", "first grader")
    first = server.view()
    x, y, radius = first["figure"]["disc"]
    view = server.edit(first, "disc", circle=None)
    assert (value(view, "avr"), view["figure"]["disc"]) == (None, None)
    assert "half of the disc" in server.refuse(view, "disc", circle=[5, 5, 40])
    view = server.edit(view, "disc", circle=[x + 12, y - 5, radius * 0.9])
    assert view["figure"]["disc"] == pytest.approx([x + 12, y - 5, radius * 0.9], abs=0.6)
    assert "changed elsewhere" in server.refuse(first, "accept", 409)  # as from a second tab
    assert "in the retina" in server.refuse(view, "fovea", place=[45, 25])
    assert "no reason" in server.refuse(view, "exclude", reason="No")
    assert "no vessel here" in server.refuse(view, "classify", x=5, y=5, verdict="vein")
    server.refuse(view, "eye", 400, eye="both")

    (OUT / "overrides.csv").write_text("image,eye\nb.jpg,both\n")
    assert "row 2" in server.refuse(view, "accept")
    (OUT / "overrides.csv").write_text("image,pixel_size_um\nb.jpg,17.50\n")
    view = server.edit(server.edit(view, "fovea", place=[430.04, 410]), "eye", eye="right")
    view = server.edit(view, "accept")
    server.edit(server.view("b.jpg"), "exclude", reason=" =cataract,\n dense")
    server.process.kill()
    edits = [entry for entry in History(OUT).entries if entry.by == "first grader"]
    assert [list(entry.changes) for entry in edits] == [
        *(["disc"], ["disc"], ["fovea"], ["eye"], ["reviewed"]),
        ["excluded", "reviewed"],
    ]
    (OUT / "overrides.csv").write_text("image,pixel_size_um\nb.jpg,17.50\n")  # A spreadsheet saves its older copy.
    defnet("report")
    row = rows()["a.jpg"]
    assert (rows()["b.jpg"]["excluded"], rows()["b.jpg"]["pixel_size_um"]) == ("'=cataract, dense", "17.5")
    assert (row["reviewed"], row["anatomy_source"], row["eye"]) == ("yes", "edited", "right")
    for column in ("disc_x", "disc_fovea_px", "crve_px"):
        assert float(row[column]) == pytest.approx(value(view, column), rel=1e-4)


def test_no_edit_fails_a_row_and_no_failing_correction_is_accepted(review):
    server = review()
    view = server.view()
    x, y, radius = view["figure"]["disc"]
    assert server.refuse(view, "fovea", place=[x, y]).startswith("the fovea cannot lie on or beside the disc")
    assert all("too small or too large" in server.refuse(view, "disc", circle=[420, 400, size]) for size in (6, 220))
    view = server.edit(view, "fovea", place=[430, 410])
    assert server.refuse(view, "disc", circle=[440, 410, radius]).startswith("the disc cannot lie on or beside")
    assert server.view() == view

    (OUT / "overrides.csv").write_text(f"image,fovea_x,fovea_y\na.jpg,{x},{y}\n")
    Image.new("L", (9, 9)).save(OUT / "discs/b.jpg.png")
    for name, place in (("a.jpg", "overrides.csv"), ("b.jpg", "discs/b.jpg.png")):
        view = server.view(name)
        assert place in view["problem"]
        assert "Press M" in view["problem"]
        assert server.refuse(view, "accept") == view["problem"]
        server.edit(server.edit(view, "revert"), "accept")
    server.stop()
    assert [rows()[name]["status"] for name in ("a.jpg", "b.jpg")] == ["ok", "ok"]


def test_what_the_model_already_says_is_not_stored(review):
    server = review()
    view = server.view()
    eye = value(view, "eye")
    assert server.edit(view, "eye", eye=eye) == view
    assert server.edit(view, "classify", vessel=counted(view, "vein"), verdict="vein") == view
    other = server.edit(view, "eye", eye={"left": "right", "right": "left"}[eye])
    assert (other["corrections"], server.edit(other, "eye", eye=eye)["corrections"]) == (["eye"], [])
    assert not any(corrections())


def test_no_disc_is_no_correction_where_the_model_finds_none(review, rgb):
    Image.fromarray((rgb[..., :1] > 20) * np.uint8([200, 90, 50])).save("photos/blank.png")
    defnet("segment", "photos/blank.png")
    server = review()
    view = server.view("blank.png")
    assert view["figure"]["disc"] is None
    assert server.edit(view, "disc", circle=None) == view
    drawn_in = server.edit(view, "disc", circle=[300, 400, 50])
    assert server.edit(drawn_in, "disc", circle=None)["version"] == view["version"]


def test_a_missed_artery_can_be_drawn_and_a_speck_erased(review):
    server = review()
    first = server.view()
    artery = counted(first, "artery")
    line = np.reshape(first["figure"]["vessels"][artery]["line"], (-1, 2))
    missed = server.edit(first, "classify", vessel=artery, verdict="none", with_branches=True)
    server.stop()
    mask = read_mask(path := OUT / "masks/a.jpg.png")
    mask[398:404, 428:434] = True  # in the fovea
    Image.fromarray(mask).save(path)

    server = review()
    view = server.edit(server.view(), "erase", x=433, y=405)
    assert (drawn()[0] == read_mask(OUT / drawing_path(History(OUT).entries[0].changes["mask"]))).all()
    clicks = line[np.linspace(0, len(line) - 1, 4).astype(int)] + 1.5
    view = server.edit(view, "draw", points=clicks.tolist(), verdict="artery")
    found = np.reshape(view["figure"]["vessels"][-1]["line"], (-1, 2))
    assert np.median(np.linalg.norm(found[:, None] - line, axis=2).min(axis=1)) < 1.5
    assert value(missed, "artery_density") < value(view, "artery_density") <= value(first, "artery_density")
    assert view["figure"]["vessels"][-1]["counts_in"]
    assert "two or more places" in server.refuse(view, "draw", points=[[400, 400], [401, 400]], verdict="vein")


def test_a_grader_overrules_grades_and_removes_a_fovea_with_the_values_hidden(review):
    server = review("--hide-values", "--grader", "first grader")
    view = server.view()
    assert {name for name, each in view["values"].items() if not isinstance(each["value"], str | None)} == set()
    assert server.edit(view, "grade", column="quality", grade="good") == view
    view = server.edit(server.edit(view, "grade", column="calibre_quality", grade="poor"), "fovea", place=None)
    assert (view["figure"]["fovea"], view["entry"]["doubts"]) == (None, ["Poor: a grader's judgement", "No fovea"])
    assert server.names("show=poor") == ["a.jpg"]
    server.process.send_signal(signal.SIGHUP)
    assert server.process.wait() == 0
    row = rows()["a.jpg"]
    assert (row["calibre_quality"], row["quality"], row["grade_source"], row["fovea_x"]) == (
        "poor",
        "good",
        "edited",
        "",
    )
    assert [line.partition(", ")[2] for line in review().view()["history"]] == [
        "first grader: no fovea",
        "first grader: calibre quality: poor",
    ]
    defnet("report")
    assert "The measurements were hidden from the graders." in (OUT / "report.html").read_text()
    server = review()
    server.edit(server.view("b.jpg"), "exclude", reason="blink")
    server.stop()
    defnet("report")
    assert "hidden from the graders for 1 of the 2 photographs" in (OUT / "report.html").read_text()


def test_a_photo_that_no_run_has_got_to_cannot_be_accepted(review, folder):
    shutil.copy("photos/a.jpg", "photos/c.jpg")
    defnet(
        "segment",
        "photos/c.jpg",
        prelude="import os, defnet_deploy.screening.job as j; j._work = lambda *_: os._exit(9)",
        status=9,
    )
    (OUT / "journal/1-of-1.lease").unlink()  # It would lapse in half a minute.
    server = review()
    with ExitStack() as run:
        with folder.locked():
            run.enter_context(folder.reserved(Shard()))
        view = server.view("c.jpg")
        assert "another run is at work" in view["problem"]
        server.refuse(view, "accept")


def test_a_reason_stays_one_cell_in_any_spreadsheet(review):
    server = review()
    server.edit(server.view(), "exclude", reason="a;=1+1")
    server.stop()
    assert '"a;=1+1"' in (OUT / "results.csv").read_text()


def test_a_failed_edit_leaves_no_half(review):
    server = review(prelude=FAULTY)
    view = server.view()
    edit = {"vessel": counted(view, "vein"), "verdict": "artery"}
    assert "No space left" in server.refuse(view, "classify", **edit)
    assert server.view() == view

    Path("kill").touch()
    with pytest.raises(ConnectionError):
        server.send(view, "classify", **edit)
    assert not any(corrections())


def test_follows_runs_renames_and_withdrawals(review, folder):
    server = review()
    view = server.view()
    with ExitStack() as run:
        with folder.locked():
            run.enter_context(folder.reserved(Shard()))
        view = server.edit(view, "classify", vessel=counted(view, "vein"), verdict="none")
        reverted = server.edit(view, "revert")
        assert (reverted["problem"], rows()["a.jpg"]["mask_source"]) == ("", "model")
        view = server.edit(server.edit(reverted, "undo"), "accept")

    Path("photos/a.jpg").rename("photos/c.jpg")
    assert "out of reach" in server.view()["problem"]
    assert "out of reach" in server.refuse(view, "revert")
    other, content = server.edit(server.view("b.jpg"), "disc", circle=None), Path("photos/b.jpg").read_bytes()
    Path("photos/b.jpg").write_bytes(content + b"\0")
    assert "has changed" in server.view("b.jpg")["problem"]
    assert server.ask(f"/api/photos/{server.ids['b.jpg']}/picture").status == 422
    Path("photos/b.jpg").write_bytes(content)

    assert "new name: 1" in defnet("measure")
    assert "renamed" in server.refuse(view, "accept", 404)
    (entry,) = server.get("/api/queue?show=reviewed")["entries"]
    assert (entry["name"], entry["corrected"]) == ("c.jpg", True)
    assert server.get(f"/api/photos/{entry['id']}")["values"] == view["values"]

    other = server.edit(other, "fovea", place=[400, 400])
    defnet("withdraw", OUT, "b.jpg")
    assert "withdrawn" in server.refuse(other, "undo", 404)
    assert server.ask(f"/api/photos/{server.ids['b.jpg']}/picture").status == 404
    assert "b.jpg" not in server.names("show=all")
    server.stop()
    assert traces("b.jpg") == []


def test_answers_only_its_own_page_and_shows_only_the_retina(review):
    server = review()
    before, photo = contents(), f"/api/photos/{server.ids['a.jpg']}"
    listening = [each.laddr.ip for each in psutil.Process(server.process.pid).net_connections() if not each.raddr]
    assert listening == ["127.0.0.1"]
    accept = json.dumps({"action": "accept", "version": server.view()["version"]})
    for request in (["/api/queue"], [photo], [f"{photo}/picture"], [photo, accept]):
        assert {server.ask(*request, Authorization=each).status for each in ("", "Bearer wrong")} == {401}
        for header in ({"Host": "example.org"}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}):
            assert server.ask(*request, **header).status == 403
    for path in ("/../results.csv", "/%2e%2e/app.py", "/api/photos/a.jpg", "/api/photos/..%2fa.jpg", "/openapi.json"):
        assert server.ask(path).status == 404
    assert server.ask(photo, "{" * 20_000).status == server.ask(photo, b"\xff").status == 400
    for response in (server.ask("/", Authorization=""), server.ask(photo), server.ask(photo, Authorization="")):
        assert response.headers["cache-control"] == "no-store"
        assert response.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")

    top, left, *_ = server.view()["figure"]["box"]
    picture = np.asarray(Image.open(io.BytesIO(server.ask(f"{photo}/picture").content)))
    assert picture[40 - top : 60 - top, 60 - left : 120 - left].max() == 0
    assert picture[300:400, 300:400, 0].min() > 50
    assert ".jpg" not in server.stop()
    assert {path: file for path, file in contents().items() if path.suffix != ".lock"}.items() <= before.items()


def test_queues_doubtful_photos_first_and_carries_on(review, folder):
    record = folder.journal.read()["a.jpg"]
    values = record.result.values

    def lacking(*columns):
        return {"values": {name: each for name, each in values.items() if name not in columns}}

    results = {f"plain/{number:03}.jpg": {} for number in range(150)} | {
        "v/cafe\u0301.jpg": {"quality": Quality(0.2, "hazy")},
        "w/disc-centred.jpg": lacking("fovea_x", "eye"),
        "x/missing.jpg": lacking("fovea_x", "eye", "crae_px", "avr"),
        "y/undecided.jpg": {
            "notes": (Note(Code.UNDECIDED_IN_ZONE_B, "in any words"),),
            "values": values | {"calibre_quality": "poor", "calibre_reason": "blurred"},
        },
        "z/Outlier.jpg": {"values": values | {"avr": 2 * values["avr"]}},
    }
    with folder.journal.appending(Shard()) as append:
        for name, changes in results.items():
            result = msgspec.structs.replace(record.result, **changes)
            append(record.revised(image=name, digest=name, pixels=name, result=result))
    (OUT / "overrides.csv").write_text("image,reviewed,excluded\na.jpg,yes\nb.jpg,yes,twin\nplain/000.jpg,yes\n")
    server = review()
    page = server.get("/api/queue")
    doubtful = ["z/Outlier.jpg", "y/undecided.jpg", "x/missing.jpg", "v/cafe\u0301.jpg", BROKEN, "w/disc-centred.jpg"]
    assert server.names()[:7] == [*doubtful, "plain/001.jpg"]
    assert page["progress"] == {"total": 158, "reviewed": 3, "doubtful_left": 6}
    rest = server.names(f"after={page['entries'][-1]['id']}")
    assert len({*server.names(), *rest}) == len(page["entries"]) + len(rest) == page["matches"] == 155
    assert server.names("search=outlier+Z/") == ["z/Outlier.jpg"]
    assert {*server.names("show=outlier")} == {"z/Outlier.jpg", "b.jpg"}  # All others are copies of a.jpg.
    assert server.names("show=failed&search=caf%C3%A9") == ["v/cafe\u0301.jpg"]
    assert (server.names("show=poor"), server.names("show=no-avr")) == (
        ["y/undecided.jpg", "v/cafe\u0301.jpg"],
        ["x/missing.jpg", BROKEN],
    )
    assert (server.names("show=missing"), server.names("show=excluded")) == (["x/missing.jpg"], ["b.jpg"])


def test_without_the_masks_model_only_the_mask_cannot_be_corrected(review, folder, model_copy):
    shutil.rmtree(OUT)
    defnet("segment", "photos/a.jpg", "--measure", "--model", model_copy)
    shutil.rmtree(model_copy)
    server = review()
    view = server.view()
    assert "has moved or changed" in server.refuse(view, "classify", vessel=0, verdict="none")
    swapped = server.edit(view, "classify", vessel=counted(view, "vein"), verdict="artery")  # No class was saved.
    server.stop()
    assert float(rows()["a.jpg"]["avr"]) == pytest.approx(value(swapped, "avr"), rel=1e-4)
    assert value(swapped, "avr") > value(view, "avr")
    assert value(swapped, "vein_density") < value(view, "vein_density")
    assert value(swapped, "artery_density") > value(view, "artery_density")


def test_says_what_a_folder_lacks(folder, review):
    folder.journal.write_run(msgspec.structs.replace(folder.read_run(), measure=False))
    assert "has not been measured; run `defnet measure defnet-out`" in refusal("review")
    view = review(shutil.copytree(ROOT / "tests/stored/results-3", "old")).view("retina.jpg")
    assert "`defnet measure old`" in view["why_uncorrectable"]
    assert value(view, "vessel_density") == pytest.approx(float(rows("old")["retina.jpg"]["vessel_density"]), rel=1e-3)
