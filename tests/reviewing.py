"""A measured folder, a real `defnet review` on the loopback address, and its page in a real browser."""

import http.client
import json
import re
import shutil
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec
import pytest
from PIL import Image
from selenium.webdriver import ActionChains
from support import defnet, read_mask, start, wait_for

from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.history import drawing_path
from defnet_deploy.results.naming import CORRECTABLE, output_path
from defnet_deploy.results.state import FolderState

MARKUP = "<img src=x onerror=\"document.title='run'\">"
BROKEN = f"{MARKUP}.jpg"
OUT = Path("defnet-out")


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
        if "vessel" in details:
            details |= dict(zip("xy", middle(view["figure"]["vessels"][details.pop("vessel")]["line"]), strict=True))
        edit = {"action": action, "version": view["version"], **details}
        return self.ask(f"/api/photos/{view['entry']['id']}", json.dumps(edit))

    def edit(self, view, action, **details):
        response = self.send(view, action, **details)
        assert response.status == 200, response.content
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

    def drag(self, view, *places, waits=True):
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
        if waits:
            self.wait()

    def colours(self):
        """The canvas's mean red, green and blue."""
        return self.browser.execute_async_script("""requestAnimationFrame(() => {
            const small = new OffscreenCanvas(200, 200).getContext("2d"), sums = [0, 0, 0, 0];
            small.drawImage(document.getElementById("canvas"), 0, 0, 200, 200);
            small.getImageData(0, 0, 200, 200).data.forEach((level, index) => sums[index % 4] += level / 40000);
            arguments[0](sums.slice(0, 3));
        })""")
