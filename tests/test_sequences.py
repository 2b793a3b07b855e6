"""Seeded sequences of all that users do, kills included, end as a fresh run with the same corrections would.

The networks and the measurements are replaced by quick functions of their inputs. All else is the real thing.
"""

import io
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
from PIL import Image
from support import rows, traces

from defnet_deploy.analysis.survey import Findings
from defnet_deploy.backends.options import Options
from defnet_deploy.grading.quality import Quality
from defnet_deploy.model.folder import BUNDLED_FOLDER
from defnet_deploy.model.kinds import ARTERIES, VESSELS
from defnet_deploy.model.model_set import load_model_set
from defnet_deploy.pipeline import Pipeline
from defnet_deploy.reporting.job import rebuild_table
from defnet_deploy.results import withdrawal
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.naming import output_path
from defnet_deploy.results.plan import Wishes
from defnet_deploy.results.runs import describe_run
from defnet_deploy.screening.job import screen
from defnet_deploy.screening.joining import list_for
from defnet_deploy.screening.measuring import Remeasuring
from defnet_deploy.screening.request import Request
from defnet_deploy.screening.selection import Selection
from defnet_deploy.segmentation import Segmentation
from defnet_deploy.settings import Preprocessing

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


def segment(out, threshold, overwrite=False, save=(), measure=False):
    folder = ResultsFolder(Path(out))
    listing = list_for(folder, [Path("in")], Selection())
    run = msgspec.structs.replace(
        describe_run(MODELS, Options(threshold=threshold)),
        input=str(listing.root),
        preprocessing=SMALL,
        save=frozenset(("mask", *save)),
        measure=measure,
    )
    screen(Request(listing, Wishes(run, overwrite)), folder, InLine, lambda *_: None)


def measure(out):
    again = Remeasuring(folder := ResultsFolder(Path(out)))
    wishes = Wishes(msgspec.structs.replace(again.run, measure=True, preprocessing=SMALL), adds_photos=False)
    screen(again.request(wishes), folder, InLine, lambda *_: None)


def withdraw(name):
    with (folder := ResultsFolder(Path("out"))).locked():
        planned = withdrawal.plan_withdrawal(folder, [name])
        withdrawal.erase(planned, folder)
        withdrawal.rebuild_table(planned, folder)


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
    corrections: dict = field(default_factory=dict)
    fovea: int | None = None


class User:
    """Keeps its own account of which photo has which corrections."""

    def __init__(self, seed, rgb):
        self.random, self.numbers = random.Random(seed), itertools.count()
        self.rgb = cv2.resize(rgb, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        self.photos, self.displaced, self.withdrawn = {}, [], []
        self.threshold, self.save = 0.8, set()
        self.is_settled = False
        """Whether the results folder uses the photos' present names."""
        for _ in range(3):
            self.add()
        self.finish()

    def fresh_name(self):
        Path("in/sub").mkdir(parents=True, exist_ok=True)
        return f"{self.random.choice(('', 'sub/'))}photo{next(self.numbers)}x.bmp"

    def one(self):
        return self.random.choice(sorted(self.photos))

    def add(self, name=None):
        name, pixels = name or self.fresh_name(), np.roll(self.rgb, self.random.randrange(-4, 5), axis=1)
        pixels[SIDE // 2, SIDE // 2] = next(self.numbers)
        Image.fromarray(pixels).save(Path("in", name))
        self.photos[name], self.is_settled = Photo(), False

    def replace(self):
        self.settle()
        if not self.photos[name := self.one()].fovea:
            self.displaced += self.photos[name].corrections.values()
            self.add(name)
            self.finish()  # Were it renamed too, nothing would tell it from a withdrawn photo.

    def rename(self):
        old, new = self.one(), self.fresh_name()
        Path("in", old).rename(Path("in", new))
        self.photos[new], self.is_settled = self.photos.pop(old), False

    def swap(self):
        first, second = self.random.sample(sorted(self.photos), 2)
        for old, new in ((first, "spare"), (second, first), ("spare", second)):
            Path("in", old).rename(Path("in", new))
        self.photos[first], self.photos[second], self.is_settled = self.photos[second], self.photos[first], False

    def correct(self):
        self.settle()
        name, output = self.one(), self.random.choice(("mask", "arteries", "veins"))
        stroke = cv2.line(np.zeros((SIDE, SIDE), np.uint8), (40, 100), (60 + next(self.numbers), 100), 255, 3)
        Image.fromarray(stroke).save(content := io.BytesIO(), "PNG")
        self.photos[name].corrections[output] = content.getvalue()
        self.put_corrections("out", {name: self.photos[name]})

    def drop(self):
        self.settle()
        if corrections := self.photos[name := self.one()].corrections:
            Path("out", output_path(corrections.popitem()[0], name)).unlink()

    def place_fovea(self):
        self.settle()
        self.photos[self.one()].fovea = 60 + next(self.numbers)
        self.put_overrides("out")

    def withdraw(self):
        self.settle()
        if len(self.photos) > 2:
            self.withdrawn.append(name := self.one())
            if killed_at(self.random.randrange(30), lambda: withdraw(name)) and traces(
                name.removeprefix("sub/"), "out"
            ):
                withdraw(name)
            del self.photos[name]

    def run(self):
        self.save |= set(self.random.sample(("arteries", "veins", "fov", "probability"), 1))
        overwrite = self.random.random() < 0.4
        self.threshold = self.random.choice((0.8, 0.85)) if overwrite else self.threshold
        if killed_at(self.random.randrange(40), lambda: segment("out", self.threshold, overwrite, self.save)):
            self.threshold = ResultsFolder(Path("out")).read_run().threshold
        else:
            self.is_settled = True

    def measure(self):
        killed_at(self.random.randrange(20), lambda: measure("out"))

    def report(self):
        rebuild_table(ResultsFolder(Path("out")))

    def settle(self):
        if not self.is_settled:
            self.finish()

    def finish(self, out="out", **more):
        segment(out, self.threshold, save=self.save, **more)
        self.is_settled = True

    @staticmethod
    def put_corrections(out, photos):
        for name, photo in photos.items():
            for output, content in photo.corrections.items():
                (path := Path(out, output_path(output, name))).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)

    def put_overrides(self, out):
        lines = (f"{name},{photo.fovea},100\n" for name, photo in self.photos.items() if photo.fovea)
        Path(out, "overrides.csv").write_text("image,fovea_x,fovea_y\n" + "".join(lines))


def pictures(out):
    return {
        path.relative_to(out): path.read_bytes() for path in Path(out).rglob("*.png") if "set-aside" not in path.parts
    }


@pytest.mark.parametrize("seed", range(int(os.environ.get("DEFNET_SEQUENCES", 12))))
def test_any_sequence_ends_like_a_fresh_run_and_loses_nothing(seed, rgb, monkeypatch):
    monkeypatch.setattr(Segmentation, "findings", findings)
    monkeypatch.setattr(Segmentation, "quality", property(lambda result: Quality(float(result.mask.mean()), "")))
    monkeypatch.setattr("defnet_deploy.analysis.field.DIAMETER", 256)
    user = User(seed, rgb)
    steps = {"run": 7, "correct": 4, "rename": 2, "swap": 2, "measure": 2}
    steps |= dict.fromkeys(("add", "replace", "drop", "place_fovea", "withdraw", "report"), 1)
    for step in user.random.choices(list(steps), list(steps.values()), k=20):
        print(step)
        getattr(user, step)()
    user.finish(measure=True)

    for name in user.withdrawn:
        assert not traces(name.removeprefix("sub/"), "out")
        Path("in", name).unlink()
    user.finish("fresh")
    user.put_corrections("fresh", user.photos)
    user.put_overrides("fresh")
    user.finish("fresh", measure=True)
    assert rows("out") == rows("fresh")
    assert {row["status"] for row in rows("out").values()} == {"ok"}
    assert pictures("out") == pictures("fresh")
    kept = [path.read_bytes() for path in Path("out").glob("set-aside/**/*.png")]
    assert set(kept) <= set(user.displaced)
    assert user.withdrawn or sorted(kept) == sorted(user.displaced)
