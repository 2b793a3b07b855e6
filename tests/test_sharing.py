"""A model folder gets shared, and a photo's name is often a patient's number."""

import json
import shutil
from pathlib import Path

from support import LABEL, PHOTO, ROOT, defnet, without

from defnet_deploy.model.folder import load_model

NAME = "patient-0042"
RECIPE = f"""
architecture = {{ channels = [8, 8], units = [1, 1] }}
preprocessing = {{ diameter = 256 }}
schedule = {{ steps = 2, batch_size = 2, patch = 32 }}
data = {{ validations = 1, validation_photos = ["{NAME}"] }}
"""


def naming_the_photo(folder):
    return {path.name for path in Path(folder).rglob("*.*") if NAME.encode() in path.read_bytes()}


def test_training_names_photos_in_the_split_alone():
    for folder, file in (("images", PHOTO), ("labels", LABEL)):
        Path("data", folder).mkdir(parents=True)
        for name in (NAME, "other"):
            shutil.copy(file, f"data/{folder}/{name}{file.suffix}")
    Path("recipe.toml").write_text(RECIPE)
    no_export = "import defnet_deploy.training.publishing as publishing; publishing.export_graph = lambda *_: None"
    assert "used only when named" in defnet("train", "--recipe", "recipe.toml", status=1, prelude=no_export)
    assert naming_the_photo("defnet-model") == {"split.csv"}


def test_export_keeps_an_older_models_names_out_of_its_graph():
    file = shutil.copytree(ROOT / "tests/stored/model-2", Path("older")) / "model.json"
    description, before = json.loads(file.read_text()), load_model("older").hash
    description["provenance"]["recipe"]["data"]["validation_photos"] = [NAME]
    file.write_text(json.dumps(description))
    assert "model.json names photos" in defnet("export", "older", prelude=without("tensorrt", "tensorrt_rtx"))
    assert naming_the_photo("older") == {"model.json"}
    assert load_model("older").hash == before
