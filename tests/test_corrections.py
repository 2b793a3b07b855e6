"""A person's work applies to the photo for which it was made, as they meant it, or is named."""

import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from support import correct_mask, defnet, dicom, encode, kept_drawings, masks, read_mask, refusal, rows, with_comment

from defnet_deploy.imaging.canvases.canvas import prepare
from defnet_deploy.settings import Preprocessing

OVERRIDES = Path("defnet-out/overrides.csv")
ALL_CELLS = "image,excluded,eye,pixel_size_um,fovea_x,fovea_y,reviewed\na.jpg,blink,right,12.5,430,420,yes\n"


@pytest.fixture
def corrected(photos):
    """The row of a.jpg, once it has a corrected mask and every override."""
    defnet("segment", photos, "--measure")
    correct_mask("a.jpg")
    OVERRIDES.write_text(ALL_CELLS)
    defnet("report")
    row = rows()["a.jpg"]
    assert (row["mask_source"], row["excluded"], row["fovea_x"], row["reviewed"]) == ("edited", "blink", "430", "yes")
    return row


def test_another_clinics_photos_of_the_same_names_get_none_of_it(photos, corrected):
    Path("other").mkdir()
    Image.open(photos / "a.jpg").rotate(10).save("other/a.jpg")
    assert "entered for another photo" in defnet("segment", "other", "--overwrite", "--measure")
    defnet("segment", "other", "-o", "fresh", "--measure")
    assert rows() == rows("fresh")

    OVERRIDES.write_text("image,eye\na.jpg,left\n")
    defnet("segment", photos, "--overwrite", "--measure")
    assert rows()["a.jpg"] == corrected


@pytest.mark.parametrize("way", ["away and back", "anonymised", "copied"])
def test_it_comes_back_with_its_photo(way, photos, corrected):
    content, mask = (photos / "a.jpg").read_bytes(), masks()["a.jpg"]
    if way == "copied":
        (photos / "z.jpg").write_bytes(content)
        defnet("segment", photos)
    elif way == "anonymised":
        (photos / "z.jpg").write_bytes(with_comment(photos / "a.jpg"))
    (photos / "a.jpg").unlink()
    defnet("segment", photos, "--overwrite")
    if way == "away and back":
        (photos / "z.jpg").write_bytes(content)
        defnet("segment", photos)
    assert rows()["z.jpg"] == corrected | {"image": "z.jpg", "mask": "masks/z.jpg.png"}
    assert (masks()["z.jpg"], "a.jpg" in rows()) == (mask, False)


def test_a_moved_input_with_one_retake_resumes(photos, corrected):
    moved = photos.rename("moved")
    Image.open(moved / "b.jpg").rotate(20).save(moved / "b.jpg")
    assert "1 done, 2 resumed" in defnet("segment", moved)
    assert rows()["a.jpg"] == corrected


def test_a_new_results_folder_takes_over_a_copy_of_corrections(photos, corrected):
    defnet("segment", photos, "-o", "new", "--measure")
    shutil.copytree("defnet-out/corrections", "new/corrections")
    defnet("report", "new")
    assert rows("new") == rows()


def test_a_review_is_of_one_result(photos, finished):
    OVERRIDES.write_text("image,reviewed\na.jpg,yes\n")
    for options, marks in (
        (("--overwrite", "--measure"), ("yes", "")),
        (("--overwrite", "--threshold", 0.3), ("", "yes")),
        (("--overwrite", "--model", "accurate"), ("", "yes")),
        (("--overwrite",), ("yes", "")),
    ):
        defnet("segment", photos, *options)
        assert (rows()["a.jpg"]["reviewed"], rows()["a.jpg"]["reviewed_earlier"]) == marks


def test_another_photos_mask_fails_the_row_and_so_do_grey_strokes(photos):
    defnet("segment", photos, "--measure")
    shutil.copy("defnet-out/masks/b.jpg.png", "defnet-out/masks/a.jpg.png")
    mask = read_mask("defnet-out/masks/b.jpg.png") * np.uint8(255)
    Image.fromarray(cv2.line(mask, (300, 400), (400, 420), 100, 5, cv2.LINE_AA)).save("defnet-out/masks/b.jpg.png")
    defnet("report")
    assert "it seems to be another's" in rows()["a.jpg"]["error"]
    assert "it has grey strokes" in rows()["b.jpg"]["error"]


def test_an_older_copy_of_the_history_is_noticed(finished):
    correct_mask("a.jpg")
    defnet("report")
    shutil.copytree(finished / "corrections", "backup")
    correct_mask("b.jpg")
    defnet("report")
    shutil.copytree("backup", finished / "corrections", dirs_exist_ok=True)
    assert "has lost 1 edits" in defnet("report")
    assert (rows()["b.jpg"]["mask_source"], "has lost" in defnet("report")) == ("edited", False)


def test_classes_lie_within_the_mask(photos):
    defnet("segment", photos / "a.jpg", "--measure", "--save", "arteries,veins")
    Image.fromarray(drawn := np.roll(read_mask(path := "defnet-out/arteries/a.jpg.png"), 1, 0)).save(path)
    defnet("report")
    assert rows()["a.jpg"]["crae_px"]
    correct_mask("a.jpg")
    defnet("report")
    assert np.array_equal(read_mask(path), drawn & read_mask("defnet-out/masks/a.jpg.png"))
    assert (rows()["a.jpg"]["temporal_crae_px"], "outside_mask" in rows()["a.jpg"]["measure_codes"]) == ("", True)
    Path("defnet-out/masks/a.jpg.png").unlink()
    defnet("report")
    assert read_mask(path)[:400].any()


def test_files_that_are_not_read_are_named(finished):
    for name in (names := ("masks/a.png", "masks/a.jpg.tif", "Overrides.csv", "corrections/a.jpg.png")):
        (finished / name).parent.mkdir(exist_ok=True)
        (finished / name).write_text("mine")
    for command in (("report",), ("measure", "--quiet"), ("segment", "photos", "--dry-run")):
        assert {line.rpartition(": ")[2] for line in defnet(*command).splitlines() if "Not read" in line} == {*names}


def test_a_drawing_that_is_changed_or_lost_in_corrections_is_noticed(finished):
    corrected = correct_mask("a.jpg")
    defnet("report")
    next(finished.glob("corrections/drawings/*")).write_bytes(b"painted over")
    assert "the mask of a.jpg" in defnet("report")
    shutil.rmtree(finished / "corrections")
    defnet("report")
    assert (kept_drawings(), masks()["a.jpg"], rows()["a.jpg"]["mask_source"]) == ([corrected], corrected, "edited")


def test_the_models_own_file_put_back_drops_the_correction(finished):
    own = masks()["a.jpg"]
    corrected = correct_mask("a.jpg")
    defnet("report")
    (finished / "masks/a.jpg.png").write_bytes(own)
    defnet("report")
    assert (rows()["a.jpg"]["mask_source"], masks()["a.jpg"], kept_drawings()) == ("model", own, [corrected])


def test_a_half_written_line_of_the_history_is_passed_over_and_a_damaged_one_is_named(finished):
    history = finished / "corrections/history.jsonl"
    for reason in ("blink", "dark"):
        OVERRIDES.write_text(f"image,excluded\na.jpg,{reason}\n")
        defnet("report")
        assert rows()["a.jpg"]["excluded"] == reason
        history.write_bytes(history.read_bytes() + b'{"time":"20')
    history.write_bytes(history.read_bytes() + b"\n")
    assert "history.jsonl, line 3, is damaged" in refusal("report")


def test_a_mask_is_read_as_it_was_meant_or_fails_its_row(photos):
    defnet("segment", photos, "--measure")
    before, mask = rows(), read_mask("defnet-out/masks/a.jpg.png")
    painted = cv2.line(mask.astype(np.uint8), (300, 400), (400, 420), 255, 5, cv2.LINE_AA)
    Image.fromarray(painted).save("defnet-out/masks/a.jpg.png")
    Image.fromarray(np.dstack([*np.zeros((3, *mask.shape), np.uint8), mask * np.uint8(255)])).save(
        "defnet-out/masks/b.jpg.png"
    )
    assert "b.jpg.png: it has dark strokes on transparency" in defnet("measure", status=1)
    assert 1 < float(rows()["a.jpg"]["vessel_density"]) / float(before["a.jpg"]["vessel_density"]) < 1.05


@pytest.mark.parametrize("name", ["overrides.csv", "masks/a.jpg.png"])
def test_a_huge_file_is_refused_unread(name, finished):
    (finished / name).touch()
    os.truncate(finished / name, 3 * 10**9)
    assert "the limit" in refusal("report", timeout=30)


@pytest.mark.parametrize("first", [("--measure",), ()], ids=["measured", "not yet"])
def test_a_pixel_size_fills_a_row_whose_own_was_rejected(first, rgb):
    Path("a.dcm").write_bytes(dicom(rgb, PixelSpacing=[0.05, 0.05]))
    defnet("segment", "a.dcm", *first)
    assert not rows()["a.dcm"].get("pixel_size_um")
    defnet("measure", "--pixel-size", 14)
    assert rows()["a.dcm"]["pixel_size_um"] == "14"


def test_a_photos_pixels_have_one_digest_whatever_its_tags_and_model(rgb):
    large = cv2.resize(np.pad(rgb, ((0, 0), (200, 200), (0, 0))), (3520, 2272))
    Path("a.jpg").write_bytes(jpeg := encode(large, "JPEG"))
    files = jpeg, with_comment("a.jpg"), encode(large, "JPEG", optimize=True, progressive=True)
    settings = [Preprocessing(diameter=diameter) for diameter in (400, 864, 992, "native")]
    assert len({prepare(file, each).photo.digest() for file in files for each in settings}) == 1
    touched = rgb.copy()
    touched[401, 400, 0] ^= 1
    digests = [prepare(each, settings[0]).photo.digest() for each in (encode(rgb, "PNG"), dicom(rgb), touched)]
    assert digests[0] == digests[1] != digests[2]
