"""The recipe of the grade's network."""

import csv
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import msgspec
import numpy as np
import onnxruntime as ort
from support import LABEL, PHOTO, ROOT

from defnet_deploy.grading.features import read_features
from defnet_deploy.grading.reasons import DAMAGE, PICTURES
from defnet_deploy.model.folder import BUNDLED_GRADE
from defnet_deploy.settings import read_toml
from defnet_deploy.training.grade.differences import of_mask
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
        "seed = 0\nvalidation_share = 0.1\nwidth = 8\nunclear = ['a']\n"
        "schedule = { steps = 4, batch_size = 4 }\n"
        "copies = { retakes = { own = 2 }, each = 2, mild = 0.2, other_pictures = 0.3, accurate = 0 }"
    )
    command = "-m", "defnet_deploy.training.grade", "own", "--recipe", "short.toml", "-o", "grade", "--threads", "1"
    subprocess.run([sys.executable, *command], check=True)
    assert json.loads(Path("grade/model.json").read_text())["examples"] == 12
    session = ort.InferenceSession("grade/model.onnx", providers=["CPUExecutionProvider"])
    outputs = session.run(None, {"features": read_features(clean.canvas, clean.mask)[None]})
    assert [each.shape for each in outputs] == [(1, 6, 28, 28), (1, len(DAMAGE), 28, 28), (1, len(PICTURES)), (1, 2)]


def test_the_recipe_labels_only_photos_that_the_network_has_met():
    with (BUNDLED_GRADE / "split.csv").open(newline="") as file:
        photos = {Path(row["photo"]).stem for row in csv.DictReader(file)}
    assert {*RECIPE.unclear, *RECIPE.doubtful} <= photos
    assert set(RECIPE.unclear).isdisjoint(RECIPE.doubtful)


def test_a_wider_mask_has_no_false_trunks_and_a_stray_line_has(clean):
    def false_trunks(mask):
        return of_mask(replace(clean, vessels=mask.astype(bool)), clean)[3].mean()

    mask = clean.mask.astype(np.uint8)
    assert false_trunks(cv2.dilate(mask, np.ones((3, 3)))) < 0.001
    assert false_trunks(cv2.line(mask, (200, 400), (650, 420), 1, 10)) > 0.05
