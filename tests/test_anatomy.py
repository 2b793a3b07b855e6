"""Arteries, veins, the disc and the fovea, as `segment` and `Segmenter` give them."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import cv2
import msgspec
import numpy as np
import pytest
from PIL import Image
from support import correct_mask, defnet, dicom, encode, nested, read_mask, refusal, rows

from defnet_deploy.errors import PhotoError
from defnet_deploy.model.folder import BUNDLED_ANATOMY, load_model
from defnet_deploy.segmenter import Segmenter

ALL = ("--measure", "--save", "arteries,veins,disc,overlay")
LANDMARK_COLUMNS = ("disc_x", "disc_y", "disc_diameter", "fovea_x", "fovea_y", "eye")
CLASS_COLUMNS = ("crae_px", "crve_px", "avr", "crae_um", "crve_um", "temporal_avr", "artery_density", "vein_curvature")
# Model-labelled, from looking at the sample photo.
DISC, FOVEA = (158, 370), (422, 400)


@pytest.fixture
def eyes(rgb):
    """A left eye, its mirror image, a red-free copy, and a field without the disc."""
    Path("eyes").mkdir()
    macula = np.zeros(rgb.shape[:2], np.uint8)
    cv2.circle(macula, (500, 400), 240, 1, cv2.FILLED)
    for name, pixels in (
        ("left", rgb),
        ("right", rgb[:, ::-1]),
        ("grey", rgb[..., 1]),
        ("macula", rgb * macula[..., None]),
    ):
        Image.fromarray(pixels).save(f"eyes/{name}.png", compress_level=1)
    return Path("eyes")


def test_outputs_and_columns_agree_and_what_cannot_be_told_is_empty(eyes):
    defnet("segment", eyes, *ALL, "--pixel-size", 17)
    left, right, grey, macula = (rows()[f"{name}.png"] for name in ("left", "right", "grey", "macula"))
    assert (left["eye"], right["eye"], grey["eye"], macula["eye"]) == ("left", "right", "left", "")
    assert not left["measure_note"]
    number = {column: float(left[column]) for column in (*LANDMARK_COLUMNS, *CLASS_COLUMNS) if column != "eye"}
    assert (number["disc_x"], number["disc_y"]) == pytest.approx(DISC, abs=15)
    assert (number["fovea_x"], number["fovea_y"]) == pytest.approx(FOVEA, abs=25)
    assert 0.5 < number["avr"] == pytest.approx(number["crae_px"] / number["crve_px"], rel=1e-3)
    assert number["crve_um"] == pytest.approx(17 * number["crve_px"], rel=1e-3)

    mask, arteries, veins, disc = (
        read_mask(Path("defnet-out", left[name])) for name in ("mask", "arteries", "veins", "disc")
    )
    assert not ((arteries | veins) & ~mask).any()
    assert (arteries ^ veins).sum() > 0.8 * mask.sum()
    assert arteries.sum() / mask.sum() == pytest.approx(
        number["artery_density"] / float(left["vessel_density"]), rel=0.01
    )
    assert 2 * np.sqrt(disc.sum() / np.pi) == pytest.approx(number["disc_diameter"], rel=0.03)
    overlay = np.asarray(Image.open(Path("defnet-out", left["overlay"])))
    assert (overlay[arteries & ~veins].mean(axis=0).argmax(), overlay[veins & ~arteries].mean(axis=0).argmax()) == (
        0,
        2,
    )

    assert not any(grey[column] for column in (*CLASS_COLUMNS, "arteries", "veins"))
    assert "without colour" in grey["measure_note"]
    assert not any(macula[column] for column in ("disc", "disc_x", "crae_px", "avr"))
    assert "no disc in view" in macula["measure_note"]
    assert "0 done, 4 resumed" in defnet("segment", eyes)


def test_saving_alone_says_why_a_file_is_missing(eyes):
    defnet("segment", eyes / "grey.png", "--save", "veins")
    assert "without colour" in rows()["grey.png"]["measure_note"]
    assert "avr" not in rows()["grey.png"]


def test_a_tint_is_no_colour(segmenter, rgb):
    assert (
        segmenter.segment(
            encode(np.uint8((rgb[..., 1:2] * [2.2, 1.1, 0.5]).clip(max=255)), "JPEG"), anatomy=True
        ).anatomy.arteries
        is None
    )


@pytest.mark.parametrize(
    ("tags", "eye"),
    [
        ({}, "left"),
        ({"ImageLaterality": "R"}, "right"),
        ({"Laterality": "R"}, "right"),
        ({"SharedFunctionalGroupsSequence": nested(FrameAnatomySequence=nested(FrameLaterality="R"))}, "right"),
    ],
)
def test_a_dicom_files_own_laterality_wins(tags, eye, segmenter, rgb):
    assert segmenter.segment(dicom(rgb, **tags), anatomy=True).anatomy.landmarks.eye == eye


def test_a_photo_on_its_side_has_no_eye(segmenter, rgb):
    landmarks = segmenter.segment(np.rot90(rgb), anatomy=True).anatomy.landmarks
    assert landmarks.disc
    assert (landmarks.eye, "side by side" in landmarks.note) == (None, True)


def test_a_corrected_mask_never_keeps_the_old_calibres(eyes):
    command = "segment", eyes / "left.png", *ALL
    defnet(*command)
    before = rows()["left.png"]
    mask = Path("defnet-out", before["mask"])
    original = mask.read_bytes()
    correct_mask("left.png")
    eyes.rename("unmounted")
    assert "not measured yet" in defnet("report")
    assert not any(rows()["left.png"][name] for name in ("crae_px", "vessel_density", "arteries", "overlay"))
    assert "run `defnet measure`" in rows()["left.png"]["measure_note"]
    Path("unmounted").rename(eyes)
    defnet(*command)
    assert 0 < float(rows()["left.png"]["vein_density"]) < 0.7 * float(before["vein_density"])
    assert not read_mask(Path("defnet-out", before["veins"]))[:400].any()
    mask.write_bytes(original)
    defnet(*command)
    assert rows()["left.png"] == before


def test_one_table_never_mixes_anatomy_models(eyes):
    mine = Path(shutil.copytree(BUNDLED_ANATOMY["arteries"], "mine"))
    about = load_model(mine).description
    msgspec.structs.replace(about, preprocessing=msgspec.structs.replace(about.preprocessing, diameter=512)).save(mine)
    command = "segment", eyes / "left.png"
    defnet(*command)
    assert "Anatomy: mine" in defnet(*command, "--measure", "--anatomy", mine)
    assert "other anatomy models, mine" in refusal(*command)
    mask = Path("defnet-out/masks/left.png.png").stat()
    assert f"Anatomy: {mine.resolve()}" in defnet("measure")
    assert "1 done" in defnet("measure", "--anatomy", "arteries")
    assert Path("defnet-out/masks/left.png.png").stat().st_mtime_ns == mask.st_mtime_ns
    defnet("measure", "--anatomy", mine)
    assert "Deleting all results" in defnet(*command, "--overwrite")
    assert "it is for --anatomy" in refusal(*command, "--model", mine)
    assert "it is for --model" in refusal(*command, "--anatomy", "accurate")


def test_plain_segmentation_opens_no_other_network(rgb):
    with Segmenter("bundled") as segmenter:
        result = segmenter.segment(rgb)
        assert (result.anatomy, len(segmenter.networks._predictors)) == (None, 1)
    assert result.measurements.width_px


def test_the_bundled_anatomy_meets_its_floors(data):
    defnet("evaluate", data / "Fundus-AVSeg", "--model", "arteries", "--json", "arteries.json")
    defnet("evaluate", data / "IDRiD" / "outlines", "--model", "landmarks", "--json", "discs.json")
    classes, discs = (
        next(iter(json.loads(Path(name).read_text())["sets"].values())) for name in ("arteries.json", "discs.json")
    )
    assert classes["seen_in_training"] == discs["seen_in_training"] == 0
    assert classes["model"]["pooled"]["balanced_accuracy"] >= 0.96
    assert classes["model"]["pooled"]["decided"] >= 0.9
    assert discs["model"]["pooled"]["disc_dice"] >= 0.93


def test_the_eye_is_never_wrong_on_chase(data, segmenter):
    """Its photos are centred on the disc, so few show the fovea. Every other one is mirrored."""
    pairs = []
    for index, path in enumerate(sorted(data.glob("CHASE_DB1/*.jpg"))):
        rgb, is_mirrored = np.asarray(Image.open(path)), index // 2 % 2
        found = segmenter.pipeline.with_anatomy(segmenter.segment(rgb[:, ::-1] if is_mirrored else rgb))
        pairs.append((found.anatomy.landmarks.eye, "left" if path.stem.endswith("L") != is_mirrored else "right"))
    assert len(pairs) == 28
    assert {eye for eye, _ in pairs} == {"left", "right", None}
    assert all(eye in (None, true) for eye, true in pairs)


@pytest.mark.parametrize("seed", range(3))
def test_no_crop_or_squeeze_is_an_unexpected_error(seed, segmenter, rgb):
    random, measured = np.random.default_rng(seed), 0
    for _ in range(8):
        picture = cv2.resize(
            rgb[random.integers(400) :, : random.integers(200, 840)], np.int32(2 ** random.uniform(6, 10, 2))
        )
        with suppress(PhotoError):
            anatomy = segmenter.segment(picture, anatomy=True).anatomy
            measured += bool(anatomy.measurements.avr or anatomy.measurements.note or anatomy.landmarks.note)
    assert measured
