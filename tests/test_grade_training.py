"""The recipe of the grade's network."""

import json
import subprocess
import sys
from pathlib import Path

import msgspec
import onnxruntime as ort
from support import LABEL, PHOTO, ROOT

from defnet_deploy.grading.features import read_features
from defnet_deploy.grading.reasons import DAMAGE, PICTURES
from defnet_deploy.model.folder import BUNDLED_GRADE
from defnet_deploy.settings import read_toml
from defnet_deploy.training.grade.recipe import GradeRecipe

RECIPE = read_toml(ROOT / "train" / "grade.toml", GradeRecipe)


def test_the_bundled_network_has_the_committed_recipe():
    assert msgspec.convert(json.loads((BUNDLED_GRADE / "model.json").read_text())["recipe"], GradeRecipe) == RECIPE


def test_the_command_makes_a_graph_that_takes_the_features(clean):
    for name, source in (("images", PHOTO), ("labels", LABEL)):
        Path("own", name).mkdir(parents=True)
        for stem in "ab":
            Path("own", name, stem).with_suffix(source.suffix).symlink_to(source)
    Path("short.toml").write_text(
        "seed = 0\nvalidation_share = 0.1\nunclear_share = 0\nschedule = { steps = 4, batch_size = 4 }\n"
        "copies = { retakes = { own = 1 }, mild_retakes = 1, each = 2, other_pictures = 0.3, accurate = 0 }"
    )
    command = "-m", "defnet_deploy.training.grade", "own", "--recipe", "short.toml", "-o", "grade", "--threads", "1"
    subprocess.run([sys.executable, *command], check=True)
    assert json.loads(Path("grade/model.json").read_text())["examples"] == 12
    session = ort.InferenceSession("grade/model.onnx", providers=["CPUExecutionProvider"])
    errors, damage, pictures = session.run(None, {"features": read_features(clean.canvas, clean.mask)[None]})
    assert (errors.shape, damage.shape, pictures.shape) == (
        (1, 5, 28, 28),
        (1, len(DAMAGE), 28, 28),
        (1, len(PICTURES)),
    )
