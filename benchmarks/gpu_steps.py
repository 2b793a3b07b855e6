"""The steps of gpu.py. Each fills in its figures as it goes, so that a failing one still shows how far it came."""

import base64
import csv
import io
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass, field
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from common import ROOT, defnet, post, rounded, service
from msgspec.structs import replace
from PIL import Image

from defnet_deploy.backends.options import Options
from defnet_deploy.backends.tensorrt.library import load_library
from defnet_deploy.benchmarking.machine import timings
from defnet_deploy.benchmarking.timed_run import gather, time_segment
from defnet_deploy.cli.options import sample_photos
from defnet_deploy.errors import BackendError, DefnetError
from defnet_deploy.evaluation.metrics import dice
from defnet_deploy.export.job import provide_graph
from defnet_deploy.extras import require_extra
from defnet_deploy.files import write_atomically
from defnet_deploy.hardware import available_cores
from defnet_deploy.model.folder import BUNDLED_FOLDER, load_model
from defnet_deploy.model.precisions import FP16
from defnet_deploy.model.profile import Tolerances
from defnet_deploy.settings import read_toml

BUNDLED = "--model", BUNDLED_FOLDER
ENGINES = Path("engines").resolve()
"""Where every step builds, so that it finds what another has built."""
LABELLED = {"images": "Image_12R.jpg", "labels": "Image_12R_1stHO.png"}
# The lowest Dice against the CPU's FP32 masks. A vessel near the margin between two classes flips as a whole.
LIKE_FP32, LIKE_IN_INT8, LIKE_IN_ANATOMY = 0.998, 0.95, 0.98


@dataclass
class Step:
    scratch: Path
    is_rehearsal: bool
    photos: list[Path]
    figures: dict = field(default_factory=dict)

    def amount(self, real, rehearsed):
        return rehearsed if self.is_rehearsal else real

    def save(self):
        write_atomically(self.scratch / "figures", json.dumps(rounded(self.figures)).encode())

    def reporting(self, *arguments):
        """Runs a command, and keeps its JSON even if it fails."""
        report = self.scratch / "report.json"
        try:
            defnet(*arguments, "--json", report)
        finally:
            self.figures |= json.loads(report.read_text()) if report.exists() else {}

    def segment(self, name, *options, photos=None):
        """Returns the rows, with each output's path made whole."""
        out = self.scratch / name
        defnet(
            "segment",
            gather(photos or self.photos, len(photos or self.photos), self.scratch / f"{name}-photos"),
            "-o",
            out,
            *options,
        )
        return rows_of(out)

    def hold_to_the_cpu(self, floors, *options, precision=(), photos=None):
        """Segments on the best backend and on the CPU in FP32, and compares the outputs that `floors` names."""
        ours = self.segment("best", *options, *precision, photos=photos)
        theirs = self.segment("cpu", *options, "--backend", "cpu", photos=photos)
        self.figures |= {"backend": ours[0]["backend"], "photos": len(ours)}
        for output, floor in floors.items():
            pairs = [[mask_of(row, output) for row in pair] for pair in zip(ours, theirs, strict=True)]
            self.require(f"{output}_dice", dice(*map(np.concatenate, zip(*pairs, strict=True))), floor)
        return ours, theirs

    def require(self, name, value, floor):
        self.figures[name] = value
        if not value >= floor:
            raise DefnetError(f"{name} is {value:.4f}, below {floor}")


def rows_of(out):
    with (out / "results.csv").open(newline="", encoding="utf-8") as table:
        return [row | {"out": out} for row in csv.DictReader(table)]


def has_tensorrt():
    try:
        load_library()
    except BackendError:
        return False
    return True


def pixels_of(file):
    return np.asarray(Image.open(file).convert("1")).ravel()


def mask_of(row, output):
    return (
        pixels_of(row["out"] / row[output]) if row[output] else np.zeros(int(row["width"]) * int(row["height"]), bool)
    )


def median_ms(call, seconds):
    return 1000 * float(np.median(timings(call, seconds, at_least=1)))


def engine(step):
    step.figures["has_tensorrt"] = has_tensorrt()
    if has_tensorrt():
        defnet("export", BUNDLED_FOLDER, "--fp16")


def time_run(step, photos_per_core, *options):
    """From files to masks. The steady figures leave start-up out, and say how much the host worked on each photo."""
    count, out = step.amount(photos_per_core * available_cores(), 2), step.scratch / "out"
    timed = time_segment(gather(step.photos, count, step.scratch / "photos"), out, *BUNDLED, *options)
    done = [row for row in rows_of(out) if not row["error"]]
    step.figures |= {"backend": done[0]["backend"] if done else None, **asdict(timed)}
    step.require("photos", len(done), count)
    print(json.dumps(rounded(step.figures)))


def speed(step):
    time_run(step, 200)


def speed_measured(step):
    time_run(step, 80, "--measure")


def verify(step):
    step.reporting("verify", *step.photos, *BUNDLED, "--photos", step.amount(4, 1))


def anatomy(step):
    floors = {"mask": LIKE_FP32} | dict.fromkeys(("arteries", "veins", "disc"), LIKE_IN_ANATOMY)
    pairs = list(zip(*step.hold_to_the_cpu(floors, *BUNDLED, "--measure", "--save", ",".join(floors)), strict=True))
    step.figures["largest_relative_change"] = {
        column: max(
            (abs(float(a[column]) / float(b[column]) - 1) for a, b in pairs if a[column] and b[column]), default=None
        )
        for column in ("vessel_density", "width_px", "disc_diameter", "crae_px", "crve_px", "avr")
    }


def int8(step):
    if has_tensorrt():
        defnet("export", BUNDLED_FOLDER, "--int8")
    step.hold_to_the_cpu({"mask": LIKE_IN_INT8}, *BUNDLED, precision=("--precision", "int8"))


def training(step):
    """From a labelled photo and its mirror image to a model, which is exported, verified and used."""
    data, model, recipe = step.scratch / "set", step.scratch / "model", step.scratch / "recipe.toml"
    for folder, name in LABELLED.items():
        (data / folder).mkdir(parents=True)
        picture = Image.open(ROOT / "tests" / "labelled" / name)
        picture.save(data / folder / "a.png")
        picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(data / folder / "b.png")
    small = "[architecture]\nchannels = [8, 16]\nunits = [1, 1]\nfusion = false\n[preprocessing]\ndiameter = 512\n"
    recipe.write_text(f"{step.amount('', small)}[schedule]\nsteps = {step.amount(600, 80)}\n[data]\nvalidations = 1\n")
    defnet("train", data, "-o", model, "--recipe", recipe)
    provenance = load_model(model).description.provenance
    step.figures |= {name: getattr(provenance, name) for name in ("device", "steps", "validation_f1")}
    if has_tensorrt():
        defnet("export", model, "--fp16")
    else:  # With a GPU, the command would write this graph and then fail for want of an engine.
        provide_graph(load_model(model), FP16, Tolerances())
    step.save()
    own = data / "images" / "b.png"
    defnet("verify", own, "--model", model, "--precision", "fp16")
    step.hold_to_the_cpu({"mask": LIKE_FP32}, "--model", model, "--measure", photos=[own])


def optimisers(step):
    """A training step of the default recipe, on one batch that is already cut."""
    import torch

    from defnet_deploy.training.learner import Learner
    from defnet_deploy.training.recipe import Recipe

    recipe, steps = Recipe(), step.amount(64, 1)  # SOAP turns its bases every 32.
    batch = torch.randint(256, (recipe.schedule.batch_size, 4, *(recipe.schedule.patch,) * 2), dtype=torch.uint8)
    for name in ("adamw", "soap"):
        learner = Learner(replace(recipe, schedule=replace(recipe.schedule, optimiser=name)))
        learn = lambda learner=learner: [learner.learn(batch, 0, 0.5) for _ in range(steps)][-1].item()  # noqa: E731
        step.figures |= {"device": learner.device.type, f"{name}_ms_per_step": median_ms(learn, 0) / steps}


def paper_width(step):
    """The fast path against eager FP32 with PyTorch's defaults, host to host. Random weights take the same time."""
    import safetensors.torch
    import torch

    from defnet_deploy.backends.pytorch import open_torch
    from defnet_deploy.backends.pytorch_device import best_device
    from defnet_deploy.model.folder import WEIGHTS_FILE, Model
    from defnet_deploy.network.defnet import DEFNet
    from defnet_deploy.network.weights import snapshot
    from defnet_deploy.training.recipe import Recipe

    paper = read_toml(ROOT / "train" / "paper.toml", Recipe)
    network, device, patches = DEFNet(paper.architecture).eval(), best_device(), step.amount(256, 1)
    safetensors.torch.save_file(snapshot(network.state_dict()), step.scratch / WEIGHTS_FILE)
    changes = {name: getattr(paper, name) for name in ("architecture", "preprocessing", "inputs")}
    model = Model(step.scratch, replace(load_model(BUNDLED_FOLDER).description, **changes))
    tiles, seconds = np.random.default_rng(0).integers(0, 256, (patches, 1, 64, 64), np.uint8), step.amount(1, 0)
    network.to(device)
    with torch.inference_mode(), closing(open_torch(model, Options(tile=64, batch_size=patches))) as backend:
        eager = median_ms(lambda: network(torch.tensor(tiles, device=device).float()).sigmoid().cpu(), seconds)
        fast = median_ms(lambda: backend.run(tiles), seconds)
    step.figures |= {"patches": patches, "eager_fp32_ms": eager, f"torch_{backend.precision.name}_ms": fast}


def serve(step):
    """32 clients on the same machine. Every answer must be the CPU's mask."""
    require_extra("serve", "this step")
    expected = [mask_of(row, "mask") for row in step.segment("cpu", *BUNDLED, "--backend", "cpu")]
    bodies, count = [photo.read_bytes() for photo in step.photos], step.amount(1000, 2)
    with service(*BUNDLED) as (_, port), ThreadPoolExecutor(32) as clients:

        def ask(times):
            return list(clients.map(lambda body: post(port, body), islice(cycle(bodies), times)))

        ask(step.amount(200, 1))
        started = time.perf_counter()
        answers = ask(count)
        step.figures["photos_per_second"] = count / (time.perf_counter() - started)
        alone = [post(port, body)[2] for body in islice(cycle(bodies), step.amount(20, 1))]
    step.figures["one_client_ms"] = 1000 * float(np.median(alone))
    step.require("answered", sum(status == 200 for status, _, _ in answers), count)
    step.figures["backend"] = answers[0][1]["backend"]
    distinct = {(index % len(bodies), answer["mask"]) for index, (_, answer, _) in enumerate(answers)}
    scores = (dice(pixels_of(io.BytesIO(base64.b64decode(mask))), expected[index]) for index, mask in distinct)
    step.require("lowest_mask_dice", min(scores), LIKE_FP32)


def bench(step):
    amounts = "--photos", step.amount(400, 2), "--seconds", step.amount(0.2, 0)
    step.reporting("bench", *step.photos, *BUNDLED, *amounts, *step.amount((), ("--backend", "cpu")))


def tests(step):
    files, report = (ROOT / "tests" / name for name in ("test_backends.py", "test_learner.py")), step.scratch / "xml"
    options = "-q", "-ra", "-p", "no:cacheprovider", "-o", "addopts="  # The project's own need pytest-xdist.
    command = sys.executable, "-m", "pytest", *options, "-m", "gpu", "--junitxml", report, *files
    status = subprocess.run(command, env=os.environ | {"DEFNET_TEST_ENGINES": str(ENGINES)}).returncode
    counts = ElementTree.parse(report).find("testsuite").attrib
    step.figures |= {name: int(counts[name]) for name in ("tests", "failures", "errors", "skipped")}
    sys.exit(status)


class Limited(NamedTuple):
    run: Callable[[Step], None]
    most_seconds: int


_BUILDING = 120  # seconds that standard TensorRT may take for an engine
# In order of worth.
_LIMITS = {
    engine: 20 + 3 * _BUILDING,
    speed: 60,
    speed_measured: 90,
    verify: 90,
    anatomy: 60,
    tests: 120,
    serve: 90,
    int8: 60 + _BUILDING,
    training: 180 + _BUILDING,
    bench: 150,
    optimisers: 60,
    paper_width: 60,
}
STEPS = {step.__name__: Limited(step, seconds) for step, seconds in _LIMITS.items()}


def main():
    name, scratch, mode, *inputs = sys.argv[1:]
    step = Step(Path(scratch), mode == "rehearsal", [])
    try:
        step.photos = sample_photos(list(map(Path, inputs)), step.amount(16, 1))
        STEPS[name].run(step)
    except (DefnetError, subprocess.CalledProcessError) as error:
        is_ours = isinstance(error, DefnetError)
        step.figures["error"] = str(error) if is_ours else f"`defnet {error.cmd[3]}` exited with {error.returncode}"
        sys.exit(f"Error: {step.figures['error']}")
    finally:
        step.save()


if __name__ == "__main__":
    main()
