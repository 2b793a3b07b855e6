"""We delete or replace only what we wrote and have not seen changed, or have kept in corrections/."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import correct_mask, defnet, kept_drawings, masks, read_mask, refusal, rows, traces

from defnet_deploy.model.folder import BUNDLED_ANATOMY
from defnet_deploy.results.shards import Shard
from defnet_deploy.screening.photos import Photos


def test_a_corrected_mask_is_kept_measured_and_drawn_until_it_is_deleted(photos):
    defnet("segment", photos, "--measure")
    before, corrected = rows(), correct_mask("a.jpg")
    defnet("report")
    assert [row["mask_source"] for row in rows().values()] == ["edited", "model", "model"]
    assert float(rows()["a.jpg"]["vessel_density"]) < 0.7 * float(before["a.jpg"]["vessel_density"])

    measured = rows()["a.jpg"]
    (photos / "a.jpg").rename(photos / "z.jpg")
    assert "corrections, kept and measured: 1" in defnet("segment", photos, "--save", "overlay")
    assert masks()["z.jpg"] == corrected
    assert (rows()["z.jpg"]["mask_source"], rows()["z.jpg"]["width_px"]) == ("edited", measured["width_px"])
    overlay = np.asarray(Image.open("defnet-out/overlays/z.jpg.jpg"))
    assert not (overlay[:380, :, 1] > overlay[:380, :, 0].astype(int) + 40).any()
    assert "0 done, 3 resumed" in defnet("segment", photos)

    for options in ((), ("--model", "accurate"), ()):
        defnet("segment", photos, "--overwrite", *options)
        assert (masks()["z.jpg"], rows()["z.jpg"]["mask_source"]) == (corrected, "edited")
    assert not Path("defnet-out/set-aside").exists()
    Path("defnet-out/masks/z.jpg.png").unlink()
    defnet("measure")
    assert rows()["z.jpg"]["vessel_density"] == before["a.jpg"]["vessel_density"]


def test_masks_that_were_copied_or_saved_anew_are_not_edited(photos, finished):
    shutil.copytree(finished, "copy", copy_function=shutil.copy)
    Image.open("copy/masks/a.jpg.png").convert("RGB").save("copy/masks/a.jpg.png")
    assert "0 done, 3 resumed" in defnet("segment", photos, "-o", "copy")
    assert rows("copy") == rows()


def test_a_correction_that_cannot_be_measured_fails_its_row_and_is_kept(photos, finished):
    path = finished / "masks/a.jpg.png"
    Image.open(path).resize((420, 400)).save(path)
    assert "is 420 x 400, but its photo is 840 x 800" in defnet("segment", photos, status=1)
    assert (rows()["a.jpg"]["status"], read_mask(path).shape) == ("failed", (400, 420))
    path.unlink()
    assert "1 done, 2 resumed" in defnet("segment", photos)


def test_a_correction_waits_for_its_photo_when_another_takes_the_name(photos, finished):
    corrected = correct_mask("a.jpg")
    (photos / "a.jpg").rename("held")
    Image.open("held").rotate(20).save(photos / "a.jpg")
    assert "Corrected photos that are not in the table: 1" in defnet("segment", photos)
    assert (rows()["a.jpg"]["mask_source"], kept_drawings()) == ("model", [corrected])
    Path("held").rename(photos / "back.jpg")
    assert "1 done, 3 resumed" in defnet("segment", photos)
    assert (rows()["back.jpg"]["mask_source"], masks()["back.jpg"]) == ("edited", corrected)
    assert not (finished / "set-aside").exists()


@pytest.mark.parametrize("command", [("segment", "photos"), ("report",)])
def test_an_edited_table_is_set_aside_once(command, finished):
    edited = (finished / "results.csv").read_bytes().replace(b"\r\n", b",grader\r\n")
    (finished / "results.csv").write_bytes(edited)
    output = defnet(*command)
    defnet(*command)
    (kept,) = finished.glob("set-aside/*/*")
    assert str(kept) in output
    assert kept.read_bytes() == edited


def test_overwrite_redoes_only_the_inputs_given(photos, finished):
    shutil.copytree(photos / "visit 2", "elsewhere")
    (photos / "linked").symlink_to("../elsewhere")
    assert "1 done, 0 resumed" in defnet("segment", photos / "linked")
    before = rows()
    (photos / "b.jpg").unlink()
    assert "1 done, 0 resumed" in defnet("segment", photos / "visit 2/a.jpg", "--overwrite")
    assert rows() == before
    assert list(masks()) == ["a.jpg", "b.jpg", "linked/a.jpg", "visit 2/a.jpg"]


@pytest.mark.parametrize("options", [(), ("--tile", 512)], ids=["same settings", "other settings"])
def test_overwrite_drops_a_photo_that_has_left_and_only_withdraw_erases_its_corrections(options, photos):
    defnet("segment", photos, "--save", "overlay,fov")
    corrected = correct_mask("visit 2/a.jpg")
    (photos / "visit 2/a.jpg").unlink()
    assert "Rows dropped, since their photos have left: 1" in defnet("segment", photos, "--overwrite", *options)
    assert list(rows()) == ["a.jpg", "b.jpg"]
    assert rows()["a.jpg"]["overlay"]
    assert (traces("visit 2"), kept_drawings()) == ([], [corrected])
    defnet("withdraw", "defnet-out", "visit 2")
    assert (kept_drawings(), Path("defnet-out/corrections/history.jsonl").read_text()) == ([], "")


@pytest.mark.parametrize("slip", ["moved out of the input given", "a duplicate removed", "renamed without a journal"])
def test_a_correction_is_not_erased_while_its_photo_stays(slip, photos):
    shutil.copy(photos / "b.jpg", photos / "visit 2/b.jpg")
    defnet("segment", photos)
    name = "visit 2/b.jpg" if "duplicate" in slip else "visit 2/a.jpg"
    corrected = correct_mask(name)
    (photos / name).rename("removed" if "duplicate" in slip else photos / "c.jpg")
    if "journal" in slip:
        Path("defnet-out/journal/1-of-1.jsonl").unlink()
    defnet("segment", photos / "visit 2", "--overwrite")
    assert corrected in [path.read_bytes() for path in Path("defnet-out").rglob("*.png")]
    assert name not in rows()


def test_outputs_whose_records_are_lost_are_kept_unless_they_are_made_again(photos, finished):
    before = masks() | {"a.jpg": correct_mask("a.jpg")}
    (finished / "journal/1-of-1.jsonl").unlink()
    (photos / "b.jpg").unlink()
    defnet("segment", photos)
    assert {path.read_bytes() for path in finished.glob("set-aside/**/*.png")} == {before["a.jpg"], before["b.jpg"]}


def test_a_photo_whose_name_is_taken_over_loses_its_row_and_the_rest_keep_their_columns(photos):
    defnet("segment", photos, "--pixel-size", 10)
    before, corrected = rows(), correct_mask("a.jpg")
    (photos / "b.jpg").rename(photos / "a.jpg")
    assert "Rows dropped, since their photos have left: 1" in defnet("segment", photos, "--overwrite")
    assert kept_drawings() == [corrected]
    assert rows()["a.jpg"]["width_um"] == before["b.jpg"]["width_um"]


def test_an_untouched_table_is_not_set_aside_when_a_name_is_reused(photos, finished):
    (photos / "a.jpg").rename(photos / "z.jpg")
    Image.open(photos / "b.jpg").rotate(20).save(photos / "a.jpg")
    assert "1 done, 3 resumed" in defnet("segment", photos)
    assert not (finished / "set-aside").exists()


def test_a_dark_brush_erases(photos):
    defnet("segment", photos / "a.jpg", "--measure")
    before, picture = rows()["a.jpg"], Image.open("defnet-out/masks/a.jpg.png").convert("RGB")
    picture.paste((35, 31, 32), (300, 300, 500, 500))
    picture.save("defnet-out/masks/a.jpg.png")
    defnet("report")
    assert float(rows()["a.jpg"]["vessel_density"]) < float(before["vessel_density"])


def test_what_is_out_of_reach_or_another_shards_is_not_withdrawn(photos, finished):
    before = masks()
    shutil.rmtree(photos / "visit 2")
    (photos / "visit 2").symlink_to("unmounted")
    defnet("segment", photos, "--overwrite")
    (photos / "b.jpg").unlink()
    others = next(f"{number}/2" for number in (1, 2) if not Shard(number, 2).holds("b.jpg"))
    defnet("segment", photos, "--overwrite", "--shard", others)
    assert masks() == before


def test_an_empty_mount_point_or_unreadable_folder_proves_no_absence(monkeypatch):
    for folder in ("emptied", "disk"):
        Path("root", folder).mkdir(parents=True)
    images = "emptied/a.jpg", "removed/a.jpg", "disk/a.jpg", "stick/a.jpg"
    assert list(map(Photos(Path("root"), ["disk", "stick"]).is_absent, images)) == [True, True, False, False]
    list_folder = os.listdir
    monkeypatch.setattr("os.listdir", lambda path: list_folder(path if path.name == "root" else "\\nowhere"))
    assert not Photos(Path("root"), []).is_absent("emptied/a.jpg")


@pytest.mark.parametrize("where", [(), ("--ray", "local")], ids=["here", "on Ray"])
def test_a_model_that_the_folder_needs_is_opened_before_anything_changes(where, photos):
    defnet("segment", photos, "--measure")
    before = rows(), masks()
    shutil.copytree(BUNDLED_ANATOMY["landmarks"], "mine")
    Path("mine/model.onnx").write_bytes(b"damaged")
    assert "model.onnx is damaged" in refusal("segment", photos, "--overwrite", "--anatomy", "mine", *where)
    assert (rows(), masks()) == before


def test_a_run_that_fails_still_says_what_it_set_aside(photos, finished):
    (finished / "results.csv").write_text("mine")
    broken = "from defnet_deploy.backends.predictor import Predictor; Predictor.levels = None"
    assert "Set aside rather than replaced" in defnet("segment", photos, "--overwrite", prelude=broken, status=2)
