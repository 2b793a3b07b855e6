"""A damaged, mismatched or newer model never segments a photo."""

import json
from pathlib import Path

import msgspec
import pytest
from support import ROOT, refusal

from defnet_deploy.files import sha256
from defnet_deploy.model.folder import SAMPLE_PHOTO, load_model
from defnet_deploy.model.identity import model_hash
from defnet_deploy.settings import Preprocessing


def edit(folder, **changes):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def truncate(path):
    path.write_bytes(path.read_bytes()[:300])


def retrain(folder):
    (folder / "weights.safetensors").write_bytes(b"other weights")
    edit(folder, weights_sha256=sha256(b"other weights"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: truncate(folder / "model.json"), "model.json is damaged"),
        (lambda folder: truncate(folder / "model.onnx"), "model.onnx is damaged"),
        (lambda folder: truncate(folder / "weights.safetensors"), "weights.safetensors is damaged"),
        (lambda folder: truncate(folder / "probe.npz"), "probe.npz is missing or damaged"),
        (lambda folder: (folder / "model.onnx").unlink(), "defnet export"),
        (lambda folder: edit(folder, format=99, novelty=1), "upgrade defnet"),
        (lambda folder: edit(folder, threshold=40), "threshold"),
        (retrain, "exported from another model"),
    ],
)
def test_is_refused_with_the_cause(spoil, message, model_copy):
    spoil(model_copy)
    assert message in refusal("segment", SAMPLE_PHOTO, "--model", model_copy)


def test_a_damaged_default_folder_does_not_fall_back_to_the_bundled_model(model_copy):
    (model_copy.rename("defnet-model") / "model.json").unlink()
    assert "model.json" in refusal("segment", SAMPLE_PHOTO)


def test_a_folder_of_notes_is_no_default_model():
    Path("defnet-model").mkdir()
    Path("defnet-model/notes.txt").touch()
    assert load_model().is_bundled


def test_a_description_saved_by_notepad_opens(model_copy):
    path = model_copy / "model.json"
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_model(model_copy).hash == load_model().hash


def test_a_new_setting_changes_the_hash_only_when_it_is_used():
    class Later(Preprocessing, frozen=True):
        sharpening: float = 0.0

    about = load_model().description
    later = (Later(**msgspec.structs.asdict(about.preprocessing), sharpening=value) for value in (0.0, 1.0))
    unused, used = (model_hash(msgspec.structs.replace(about, preprocessing=each)) for each in later)
    assert unused == load_model().hash != used
    assert model_hash(msgspec.structs.replace(about, outputs=("arteries",))) != unused


def test_a_models_hash_never_changes():
    """Results record it, and are resumed only by a model with the same."""
    assert load_model(ROOT / "tests" / "stored" / "model-1").hash == "e0478e4bd2311097"
