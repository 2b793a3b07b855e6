"""Seeded sequences of all that users do, kills included, keep three rules after every step.

1. Only `withdraw` deletes what a person made.
2. That work applies to the photo for which it was made, and to no other.
3. Nothing that a person put in the folder is ignored in silence.

They also end as a fresh run with the same corrections would.

The networks and the measurements are replaced by quick functions of their inputs. All else is the real thing.
"""

import itertools
import os
import random
import sys
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import msgspec
import numpy as np
import pytest
from PIL import PngImagePlugin
from support import encode, rows, traces

from defnet_deploy.analysis.findings import Findings
from defnet_deploy.backends.options import Options
from defnet_deploy.files import content_digest
from defnet_deploy.grading.quality import Quality
from defnet_deploy.model.folder import BUNDLED_FOLDER
from defnet_deploy.model.kinds import ARTERIES, VESSELS
from defnet_deploy.model.model_set import load_model_set
from defnet_deploy.pipeline import Pipeline
from defnet_deploy.results.adoption import up_to_date
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.naming import output_path
from defnet_deploy.results.plan import RunOptions
from defnet_deploy.results.runs import describe_run
from defnet_deploy.results.state import FolderState
from defnet_deploy.results.unused import unused_work
from defnet_deploy.screening.job import plan_run, screen
from defnet_deploy.screening.joining import list_for
from defnet_deploy.screening.measuring import Remeasuring
from defnet_deploy.screening.request import Request
from defnet_deploy.screening.selection import Selection
from defnet_deploy.segmentation import Segmentation
from defnet_deploy.settings import Preprocessing
from defnet_deploy.withdrawing.job import withdrawing

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="kills need fork"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]
SIDE, SMALL, MODELS = 200, Preprocessing(diameter=256), load_model_set(BUNDLED_FOLDER)


def infer(kind, pixels, inside):
    first = pixels[0]
    if kind == VESSELS:
        return (255 - np.maximum(first, 25) + 25)[None] * inside
    return np.stack([first, 255 - first]) if kind == ARTERIES else np.zeros((2, *inside.shape), np.uint8)


def findings(result, regions):
    anatomy = result.anatomy
    masks = {"vessel_density": result.mask, "artery_density": anatomy.arteries, "vein_density": anatomy.veins}
    values = {name: float(mask.sum()) for name, mask in masks.items()}
    return Findings(values | ({"fovea_x": anatomy.landmarks.fovea[0]} if anatomy.landmarks.fovea else {}))


class InLine:
    def __init__(self, plan):
        descriptions = {
            kind: msgspec.structs.replace(each.description, preprocessing=SMALL) for kind, each in MODELS.items()
        }
        descriptions[VESSELS] = MODELS[VESSELS].description
        self.pipeline = Pipeline(descriptions, Options(threshold=plan.run.threshold), infer)

    def run(self, work, items):
        return (work(item, lambda job: job(self.pipeline)) for item in items)


def request(out, threshold, overwrite=False, save=(), measure=False):
    listing = list_for(ResultsFolder(Path(out)), [Path("in")], Selection())
    run = msgspec.structs.replace(
        describe_run(MODELS, Options(threshold=threshold)),
        input=str(listing.root),
        preprocessing=SMALL,
        save=frozenset(("mask", *save)),
        measure=measure,
    )
    return Request(listing, RunOptions(run, overwrite))


def segment(out, *settings, **more):
    screen(request(out, *settings, **more), ResultsFolder(Path(out)), InLine, lambda *_: None)


def measure(out):
    again = Remeasuring(folder := ResultsFolder(Path(out)))
    options = RunOptions(msgspec.structs.replace(again.run, measure=True, preprocessing=SMALL), adds_photos=False)
    screen(again.request(options), folder, InLine, lambda *_: None)


def withdraw(name):
    with withdrawing(ResultsFolder(Path("out")), [name], []):
        pass


def report():
    with up_to_date(state := FolderState(ResultsFolder(Path("out")))):
        state.write_table()
    return state


def killed_at(change, command):
    """Whether a command, in a process of its own, got as far as its `change`-th change to the disk, and died there."""
    if not (child := os.fork()):
        changes = itertools.count()

        def die(event, arguments):
            is_change = event in ("os.rename", "os.remove") or (event == "open" and "a" in str(arguments[1]))
            if (
                is_change
                and not any(each in str(arguments[0]) for each in (".lease", ".lock"))
                and next(changes) == change
            ):
                os._exit(9)

        try:
            sys.addaudithook(die)
            command()
            os._exit(0)
        finally:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return status == 9


@dataclass(eq=False)
class Photo:
    pixels: np.ndarray
    drawings: dict = field(default_factory=dict)
    fovea: int | None = None
    excluded: str | None = None
    ever_drawn: list = field(default_factory=list)


class User:
    """Keeps its own account of which photo has which corrections."""

    def __init__(self, seed, rgb):
        self.random, self.numbers = random.Random(seed), itertools.count()
        self.rgb = cv2.resize(rgb, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        self.present, self.away, self.withdrawn, self.by_digest = {}, [], [], {}
        self.cells = {}
        """For each row of overrides.csv, from the oldest on, its fovea and the photo for which that was given."""
        self.strays, self.threshold, self.save = [], 0.8, set()
        self.is_settled = False
        """Whether the results folder uses the photos' present names."""
        for _ in range(3):
            self.add()
        self.finish()

    def fresh_name(self):
        Path("in/sub").mkdir(parents=True, exist_ok=True)
        return f"{self.random.choice(('', 'sub/'))}photo{next(self.numbers)}x.png"

    def one(self):
        return self.random.choice(sorted(self.present))

    def put(self, name, photo, content=None):
        """Without `content`, it is the same picture with new tags."""
        (tags := PngImagePlugin.PngInfo()).add_text("patient", str(next(self.numbers)))
        Path("in", name).write_bytes(content := content or encode(photo.pixels, "PNG", pnginfo=tags, compress_level=1))
        self.present[name] = self.by_digest[content_digest(content)] = photo
        self.is_settled = False

    def take(self, name):
        content, self.is_settled = Path("in", name).read_bytes(), False
        Path("in", name).unlink()
        return self.present.pop(name), content

    # What happens to the photos

    def add(self, name=None):
        pixels = np.roll(self.rgb, self.random.randrange(-4, 5), axis=1)
        pixels[SIDE // 2 + 1, SIDE // 2] = next(self.numbers)
        self.put(name or self.fresh_name(), Photo(pixels))

    def retake(self):
        self.away.append(self.take(name := self.one()))
        self.add(name)

    def leave(self):
        if len(self.present) > 2:
            self.away.append(self.take(self.one()))

    def come_back(self):
        if self.away:
            photo, content = self.away.pop(self.random.randrange(len(self.away)))
            self.put(self.fresh_name(), photo, self.random.choice((content, None)))

    def rename(self):
        self.put(self.fresh_name(), *self.take(self.one()))

    def anonymise(self):
        name = self.one()
        self.put(self.random.choice((name, self.fresh_name())), self.take(name)[0])

    def copy(self):
        self.put(self.fresh_name(), self.present[name := self.one()], Path("in", name).read_bytes())

    def swap(self):
        names = self.random.sample(sorted(self.present), 2)
        for name, taken in zip(names, [self.take(name) for name in reversed(names)], strict=True):
            self.put(name, *taken)

    # What people make

    def correct(self):
        self.settle()
        photo, output = self.present[name := self.one()], self.random.choice(("mask", "arteries", "veins"))
        stroke = cv2.line(np.zeros((SIDE, SIDE), np.uint8), (40, 100), (60 + next(self.numbers), 100), 255, 3)
        photo.drawings[output] = encode(stroke, "PNG")
        photo.ever_drawn.append(photo.drawings[output])
        self.put_drawing("out", name, output, photo.drawings[output])

    def drop(self):
        self.finish()
        if drawings := self.present[name := self.one()].drawings:
            Path("out", output_path(drawings.popitem()[0], name)).unlink()
            report()

    def place_fovea(self):
        self.settle()
        photo = self.present[name := self.one()]
        photo.fovea = 60 + next(self.numbers)
        self.cells.pop(name, None)
        self.cells[name] = photo.fovea, photo
        self.save_overrides()

    def remove_fovea(self):
        self.settle()
        if names := [name for name, (_, photo) in self.cells.items() if photo in self.present.values()]:
            _, photo = self.cells.pop(self.random.choice(names))
            photo.fovea = next((x for x, its in reversed(self.cells.values()) if its is photo), None)
            self.save_overrides()

    def save_overrides(self):
        """By itself, this saves a copy that knows nothing of the review, or of renames."""
        self.put_overrides("out", (f"{name},{x},100" for name, (x, _) in self.cells.items()))

    def exclude(self):
        """As the review does it."""
        self.settle()
        photo = self.present[name := self.one()]
        photo.excluded = f"reason {next(self.numbers)}"
        with up_to_date(state := FolderState(ResultsFolder(Path("out")))):
            state.enter(state.record(name), "a grader", {"excluded": photo.excluded})
            state.save()

    def misname(self):
        self.strays.append(
            self.random.choice(("masks/{}.png", "veins/{}.png.tif", "Overrides {}.csv")).format(next(self.numbers))
        )
        Path("out", self.strays[-1]).parent.mkdir(exist_ok=True)
        Path("out", self.strays[-1]).write_text("mine")

    # Commands

    def withdraw(self):
        """It takes all rows of one photo, since a withdrawal keeps what an identical photo still needs."""
        self.finish()
        photo, records = self.present[self.one()], report().records
        names = sorted(name for name, record in records.items() if self.by_digest[record.digest] is photo)
        if sum(each is not photo for each in self.present.values()) < 2:
            return
        for name in names:
            if killed_at(self.random.randrange(30), lambda name=name: withdraw(name)):
                self.check_that_all_is_kept(but_for=photo)
                if name in FolderState(ResultsFolder(Path("out"))).images():
                    withdraw(name)
        self.withdrawn.append(photo)
        self.away = [each for each in self.away if each[0] is not photo]
        self.cells = {name: cell for name, cell in self.cells.items() if cell[1] is not photo}
        for name in (name for name in names if self.present.get(name) is photo):
            self.put(self.fresh_name(), self.take(name)[0])
        self.present = {name: each for name, each in self.present.items() if each is not photo}
        assert not any(traces(name.removeprefix("sub/"), "out") for name in names if name not in self.cells)

    def run(self):
        self.save |= set(self.random.sample(("arteries", "veins", "fov", "probability"), 1))
        overwrite = self.random.random() < 0.4
        self.threshold = self.random.choice((0.8, 0.85)) if overwrite else self.threshold
        if killed_at(self.random.randrange(40), lambda: segment("out", self.threshold, overwrite, self.save)):
            self.threshold, self.is_settled = ResultsFolder(Path("out")).read_run().threshold, False
        else:
            self.is_settled = True

    def measure(self):
        killed_at(self.random.randrange(20), lambda: measure("out"))

    def report(self):
        killed_at(self.random.randrange(8), report)

    def settle(self):
        """Earlier edits are taken in too, since a person who saves over one first has discarded it."""
        report() if self.is_settled else self.finish()

    def finish(self, out="out", **more):
        segment(out, self.threshold, save=self.save, **more)
        self.is_settled = True

    @staticmethod
    def put_drawing(out, name, output, content):
        (path := Path(out, output_path(output, name))).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)

    @staticmethod
    def put_overrides(out, lines):
        Path(out, "overrides.csv").write_text("\n".join(("image,fovea_x,fovea_y,excluded", *lines)))

    # The rules

    def check_that_all_is_kept(self, but_for=None):
        stored = {path.read_bytes() for path in Path("out").rglob("*.png") if path.is_file()}
        for photo in {*self.by_digest.values()} - {but_for}:
            assert all((each in stored) == (photo not in self.withdrawn) for each in photo.ever_drawn)

    def check(self):
        self.check_that_all_is_kept()
        with (folder := ResultsFolder(Path("out"))).locked():
            _, state = plan_run(request("out", self.threshold, save=self.save), folder)
        for record in (record for record in state.records.values() if record.digest):
            photo, found = self.by_digest[record.digest], state.corrections(record)
            assert photo not in self.withdrawn
            assert found.drawings == {output: content_digest(each) for output, each in photo.drawings.items()}
            assert (found.fovea, found.excluded) == (photo.fovea and (photo.fovea, 100), photo.excluded)
        named = " ".join(name for names in unused_work(state).values() for name in names)
        assert all(stray in named for stray in self.strays)
        for name, (x, _) in self.cells.items():
            if (record := state.records.get(name)) and record.digest and self.by_digest[record.digest].fovea != x:
                assert name in named


def pictures(out, names):
    paths = (path for path in Path(out).rglob("*x.png.png") if "set-aside" not in path.parts)
    return {path.relative_to(out): path.read_bytes() for path in paths if any(name in str(path) for name in names)}


STEPS = {"run": 8, "correct": 4, "place_fovea": 2, "come_back": 3, "leave": 2, "measure": 2} | dict.fromkeys(
    [
        "add",
        "retake",
        "rename",
        "anonymise",
        "copy",
        "swap",
        "drop",
        "remove_fovea",
        "save_overrides",
        "exclude",
        "misname",
        "withdraw",
        "report",
    ],
    1,
)


@pytest.mark.parametrize("seed", range(int(os.environ.get("DEFNET_SEQUENCES", 12))))
def test_any_sequence_keeps_the_rules_and_ends_like_a_fresh_run(seed, rgb, monkeypatch):
    monkeypatch.setattr(Segmentation, "findings", findings)
    monkeypatch.setattr(Segmentation, "quality", property(lambda result: Quality(float(result.mask.mean()), "")))
    monkeypatch.setattr("defnet_deploy.analysis.field.DIAMETER", 256)
    user = User(seed, rgb)
    for step in user.random.choices(list(STEPS), list(STEPS.values()), k=24):
        print(step)
        getattr(user, step)()
        user.check()
    user.finish(measure=True)
    user.check()

    for path in Path("in").rglob("*.png"):
        if path.relative_to("in").as_posix() not in user.present:
            assert not traces(path.name, "out")
            path.unlink()
    user.finish("fresh")
    for name, photo in user.present.items():
        for output, content in photo.drawings.items():
            user.put_drawing("fresh", name, output, content)
    cells = {name: (each.fovea, each.fovea and 100, each.excluded) for name, each in user.present.items()}
    user.put_overrides("fresh", (",".join(str(cell or "") for cell in (name, *row)) for name, row in cells.items()))
    user.finish("fresh", measure=True)
    for name, expected in rows("fresh").items():  # A photo that has left may keep its row, and be another's original.
        assert rows("out")[name] | {"duplicate_of": ""} == expected | {"duplicate_of": "", "status": "ok"}
    assert pictures("out", user.present) == pictures("fresh", user.present)
    assert not list(Path("out").glob("set-aside/**/*.png"))
