"""`defnet review`, as a real server on the loopback address: through HTTP, and in a real browser."""

import http.client
import io
import json
import re
import shutil
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec
import numpy as np
import psutil
import pytest
from PIL import Image
from selenium.webdriver import ActionChains, Keys
from support import ROOT, contents, defnet, read_mask, refusal, rows, start, traces, wait_for

from defnet_deploy.analysis.notes import Code, Note
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.history import History, drawing_path
from defnet_deploy.results.naming import CORRECTABLE, output_path
from defnet_deploy.results.shards import Shard
from defnet_deploy.results.state import FolderState

MARKUP = "<img src=x onerror=\"document.title='run'\">"
BROKEN = f"{MARKUP}.jpg"
OUT = Path("defnet-out")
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


@pytest.fixture(scope="module")
def measured(tmp_path_factory, rgb):
    """Two photos with a name burnt into a corner, and a broken one."""
    folder = tmp_path_factory.mktemp("measured")
    (folder / "photos").mkdir()
    for name, pixels in (("a.jpg", rgb.copy()), ("b.jpg", rgb[:, ::-1].copy())):
        pixels[40:60, 60:120:3] = 255
        Image.fromarray(pixels).save(folder / "photos" / name, quality=95)
    (folder / "photos" / BROKEN).touch()
    defnet("segment", "photos", "--measure", "--save", "arteries,veins,disc,overlay", cwd=folder, status=1)
    return folder


@pytest.fixture
def folder(measured, tmp_path):
    shutil.copytree(measured, tmp_path, dirs_exist_ok=True)
    copy = ResultsFolder(OUT)
    copy.journal.write_run(msgspec.structs.replace(copy.read_run(), input=str(tmp_path / "photos")))
    return copy


class Review:
    def __init__(self, process):
        self.process = process
        line = next((line for line in process.stdout if not line.startswith("Reading")), "")
        link = re.match(r"Review at http://127\.0\.0\.1:(\d+)/#(.{32})$", line)
        assert link, line
        self.port, self.token = link.groups()
        self.link = f"http://localhost:{self.port}/#{self.token}"
        self.ids = {entry["name"]: entry["id"] for entry in self.get("/api/queue?show=all")["entries"]}

    def ask(self, path, body=None, **headers):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            headers = {"Authorization": f"Bearer {self.token}"} | headers
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            response.content = response.read()
        return response

    def get(self, path):
        return json.loads(self.ask(path).content)

    def names(self, query=""):
        return [entry["name"] for entry in self.get(f"/api/queue?{query}")["entries"]]

    def view(self, name="a.jpg"):
        return self.get(f"/api/photos/{self.ids[name]}")

    def send(self, view, action, **details):
        edit = {"action": action, "version": view["version"], **details}
        return self.ask(f"/api/photos/{view['entry']['id']}", json.dumps(edit))

    def edit(self, view, action, **details):
        response = self.send(view, action, **details)
        assert response.status == 204, response.content
        return self.get(f"/api/photos/{view['entry']['id']}")

    def refuse(self, view, action, status=422, **details):
        response = self.send(view, action, **details)
        assert response.status == status
        return json.loads(response.content)["error"]

    def stop(self):
        self.process.terminate()
        printed = self.process.stdout.read()
        assert self.process.wait() == 0, printed
        assert "Traceback" not in printed
        return printed


@pytest.fixture
def review(folder):
    """Starts a server each time that it is called."""
    with ExitStack() as held:

        def begin(*arguments, **settings):
            process = held.enter_context(start("review", *arguments, **settings))
            held.callback(process.kill)
            return Review(process)

        yield begin


def value(view, column):
    return view["values"][column]["value"]


def stretch(view, vessel):
    return max(view["figure"]["vessels"][vessel]["counted"], key=len, default=[])


def counted(view, kind):
    """The number of that class's vessel with the longest stretch in a calibre."""
    numbers = (number for number, vessel in enumerate(view["figure"]["vessels"]) if vessel["kind"] == kind)
    return max(numbers, key=lambda number: len(stretch(view, number)))


def middle(line):
    return line[len(line) // 4 * 2 :][:2]


def corrections(image="a.jpg"):
    state = FolderState(ResultsFolder(OUT))
    return state.corrections(state.record(image))


def drawn():
    """The mask and classes of a.jpg: the corrected ones, or else the outputs."""
    made = corrections().drawings
    names = (drawing_path(made[each]) if each in made else output_path(each, "a.jpg") for each in CORRECTABLE[:3])
    return [read_mask(OUT / name) for name in names]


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
    assert "in the retina" in server.refuse(view, "fovea", x=45, y=25)
    assert "no reason" in server.refuse(view, "exclude", reason="No")
    assert "no such vessel" in server.refuse(view, "classify", vessel=10_000, verdict="vein")
    server.refuse(view, "eye", 400, eye="both")

    (OUT / "overrides.csv").write_text("image,eye\nb.jpg,both\n")
    assert "row 2" in server.refuse(view, "accept")
    (OUT / "overrides.csv").write_text("image,pixel_size_um\nb.jpg,17.50\n")
    view = server.edit(server.edit(view, "fovea", x=430.04, y=410), "eye", eye="right")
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
    assert server.refuse(view, "fovea", x=x, y=y).startswith("the fovea cannot lie on or beside the disc")
    assert all("too small or too large" in server.refuse(view, "disc", circle=[420, 400, size]) for size in (6, 220))
    view = server.edit(view, "fovea", x=430, y=410)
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

    other = server.edit(other, "fovea", x=400, y=400)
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
        "w/disc-centred.jpg": lacking("fovea_x", "eye"),
        "x/missing.jpg": lacking("fovea_x", "eye", "crae_px"),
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
    doubtful = ["z/Outlier.jpg", "y/undecided.jpg", "x/missing.jpg", BROKEN, "w/disc-centred.jpg"]
    assert server.names()[:6] == [*doubtful, "plain/001.jpg"]
    assert page["progress"] == {"total": 157, "reviewed": 3, "doubtful_left": 5}
    rest = server.names(f"after={page['entries'][-1]['id']}")
    assert len({*server.names(), *rest}) == len(page["entries"]) + len(rest) == page["matches"] == 154
    assert server.names("show=outlier") == server.names("search=outlier+Z/") == ["z/Outlier.jpg"]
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


class Page:
    """The page at a laptop's size, used by keys and mouse."""

    def __init__(self, browser, link):
        self.browser = browser
        browser.set_window_size(1366, 768)
        browser.get(link)
        self.wait()

    def wait(self):
        wait_for(lambda: self.browser.execute_script("return document.body.ariaBusy") == "false")

    def text(self, name):
        return self.browser.find_element("id", name).text

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()
        self.wait()

    def drag(self, view, *places):
        """Places are in the photo's pixels, and one alone is a click."""
        top, left, bottom, right = view["figure"]["box"]
        canvas, mouse = self.browser.find_element("id", "canvas"), ActionChains(self.browser, duration=0)
        scale = 0.98 * min(canvas.size["width"] / (right - left), canvas.size["height"] / (bottom - top))
        for number, (x, y) in enumerate(places):
            offset = round((x - (left + right) / 2) * scale), round((y - (top + bottom) / 2) * scale)
            mouse.move_to_element_with_offset(canvas, *offset)
            if not number:
                mouse.click_and_hold()
        mouse.release().perform()
        self.wait()

    def colours(self):
        """The canvas's mean red, green and blue."""
        return self.browser.execute_async_script("""requestAnimationFrame(() => {
            const small = new OffscreenCanvas(200, 200).getContext("2d"), sums = [0, 0, 0, 0];
            small.drawImage(document.getElementById("canvas"), 0, 0, 200, 200);
            small.getImageData(0, 0, 200, 200).data.forEach((level, index) => sums[index % 4] += level / 40000);
            arguments[0](sums.slice(0, 3));
        })""")


def test_a_grader_works_through_the_cohort_in_a_browser(review, browser):
    server = review()
    page = Page(browser, server.link)
    assert (page.text("name"), page.text("progress-text")) == (BROKEN, "0 of 3 reviewed")
    assert "Not an image" in page.text("notice")
    page.press("x")
    page.press(MARKUP, Keys.ENTER)
    wait_for(lambda: page.text("name") == "a.jpg")
    assert f"Excluded: {MARKUP}" in page.text("queue")

    first, calibres, (_, _, blue) = server.view(), page.text("calibres"), page.colours()
    page.press("2")
    assert page.colours()[2] < blue - 1
    page.press("2b")
    assert page.colours()[2] != pytest.approx(blue, abs=1)
    page.press("0")
    page.drag(first, middle(stretch(first, counted(first, "artery"))))
    assert "Corrected: arteries, veins" in page.text("marks")
    assert page.text("calibres") != calibres
    page.press("z")
    assert page.text("calibres") == calibres

    x, y, radius = first["figure"]["disc"]
    page.press("d")
    page.drag(first, (x, y), (x + 20, y))
    page.drag(first, (x + 20 + radius, y), (x + 10 + radius, y))
    assert server.view()["figure"]["disc"] == pytest.approx([x + 20, y, radius - 10], abs=2.5)
    page.press("f")
    page.drag(first, (450, 420))
    page.press("r")
    assert server.view()["figure"]["fovea"] == pytest.approx([450, 420], abs=2)
    assert "Corrected: disc, fovea, eye" in page.text("marks")

    server.edit(server.view(), "eye", eye="left")  # as another tab would
    page.press(Keys.ENTER)
    assert page.text("alert").startswith("Not saved: this photo was changed elsewhere")
    page.press("m")
    assert page.text("calibres") == calibres
    page.press(Keys.ENTER)
    assert (page.text("name"), page.text("progress-text")) == ("b.jpg", "2 of 3 reviewed")

    browser.refresh()
    page.wait()
    assert (page.text("name"), page.text("queue"), browser.title) == ("b.jpg", "b.jpg", "defnet review")
    loaded = browser.execute_script("return performance.getEntriesByType('resource').map((each) => each.name)")
    assert all(address.startswith(f"http://localhost:{server.port}/") for address in loaded)
    assert [line for line in browser.get_log("browser") if "status of 409" not in line["message"]] == []
    server.stop()
    page.press(Keys.ENTER)
    assert "does not answer" in page.text("alert")
    assert [row["reviewed"] for row in rows().values()] == ["yes", "yes", ""]


def test_the_open_page_follows_added_and_withdrawn_photos(review, browser):
    server = review()
    page = Page(browser, server.link)
    shutil.copy("photos/b.jpg", "photos/copy.jpg")
    defnet("segment", "photos/copy.jpg", "--pixel-size", "disc")
    defnet("withdraw", OUT, "a.jpg")
    page.press(Keys.RIGHT)
    assert page.text("name") == "b.jpg"
    wait_for(lambda: "copy.jpg" in page.text("queue"), seconds=10)
    assert "Identical to copy.jpg" in page.text("marks")
    page.press(Keys.RIGHT)
    assert "Identical to b.jpg" in page.text("marks")
    assert "µm" in page.text("calibres")
    assert "estimated" in page.text("scale")
    page.press(Keys.LEFT, Keys.LEFT)
    assert page.text("name") == BROKEN
    assert "copy.jpg" in server.names()
