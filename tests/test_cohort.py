"""The table is the cohort, each photo once."""

import os
import shutil
from pathlib import Path

import pytest
from PIL import Image
from support import correct_mask, defnet, dicom, masks, refusal, rows

from defnet_deploy import __version__

COUNTING_READS = """
import sys
sys.addaudithook(lambda event, arguments: event == "open" and str(arguments[0]).endswith(".jpg") and print("read"))
"""


def unprocessed():
    return [image for image, row in rows().items() if row["error"].startswith("not processed")]


def test_a_missing_shard_is_not_hidden(photos):
    defnet("segment", photos, "--shard", "1/2")
    missing = unprocessed()
    assert 0 < len(missing) < len(rows()) == 3
    assert f"Incomplete: {len(missing)} of 3" in defnet("report", status=1)
    defnet("segment", photos, "--shard", "2/2")
    defnet("report")
    assert not unprocessed()


def test_a_truncated_journal_does_not_cost_the_good_table(photos, finished):
    good, journal = rows(), finished / "journal/1-of-1.jsonl"
    journal.write_bytes(journal.read_bytes()[:-30])
    defnet("report", status=1)
    assert len(unprocessed()) == 1
    assert rows(next(finished.glob("set-aside/*"))) == good
    assert "1 done, 2 resumed" in defnet("segment", photos)
    assert rows() == good


def test_a_renamed_subfolder_is_recognised_without_being_read(photos, finished):
    before = masks()
    (photos / "visit 2").rename(photos / "follow-up")
    output = defnet("segment", photos, prelude=COUNTING_READS)
    assert "0 done, 3 resumed" in output
    assert "read" not in output.splitlines()
    before["follow-up/a.jpg"] = before.pop("visit 2/a.jpg")
    assert masks() == before
    assert not (finished / "masks/visit 2").exists()


@pytest.mark.parametrize("change", ["replaced", "overwritten"])
def test_a_killed_run_leaves_no_old_result_passing_for_new(change, photos, finished):
    if change == "replaced":
        Image.open(photos / "a.jpg").rotate(20).save(photos / "a.jpg")
    prelude = "import os, defnet_deploy.screening.job as job; job._work = lambda *_: os._exit(9)"
    defnet("segment", photos / "a.jpg", *["--overwrite"] * (change == "overwritten"), prelude=prelude, status=9)
    defnet("report", status=1)
    assert unprocessed() == ["a.jpg"]


def test_a_link_left_at_a_folders_old_name_does_not_double_it(photos, finished):
    (photos / "visit 2").rename(photos / "follow-up")
    (photos / "visit 2").symlink_to("follow-up")
    defnet("segment", photos)
    assert list(rows()) == ["a.jpg", "b.jpg", "follow-up/a.jpg"]


@pytest.mark.parametrize("folders", [["photos"], ["photos", "defnet-out/masks"]], ids=["photos", "with their masks"])
def test_a_swap_is_followed_beyond_the_inputs_given(folders, photos, finished):
    before = masks()
    for folder, suffix in zip(folders, ("", ".png"), strict=False):
        first, second = Path(folder, f"a.jpg{suffix}"), Path(folder, f"visit 2/a.jpg{suffix}")
        spare = first.rename("spare")
        second.rename(first)
        spare.rename(second)
    assert "0 done" in defnet("segment", photos / "visit 2")
    assert masks() == before | {"a.jpg": before["visit 2/a.jpg"], "visit 2/a.jpg": before["a.jpg"]}
    assert {row["mask_source"] for row in rows().values()} == {"model"}


def test_a_part_of_a_moved_folder_is_not_taken_for_the_whole(photos):
    (photos / "b.jpg").rename(photos / "visit 2/b.jpg")
    defnet("segment", photos)
    before = rows()
    assert "2 done" in defnet("segment", photos.rename("moved") / "visit 2", "--overwrite")
    assert rows() == before


def test_advice_to_overwrite_counts_the_results_of_an_unknown_run(photos, finished):
    (finished / "defnet-run.json").unlink()
    assert "deletes its 3 results" in refusal("segment", photos / "a.jpg")


def test_renames_cross_shards(photos, finished):
    before = sorted(masks().values())
    for number, path in enumerate(sorted(photos.rglob("*.jpg"))):
        path.rename(photos / f"{number}.jpg")
    for number in (1, 2, 3):
        assert "0 done" in defnet("segment", photos, "--shard", f"{number}/3")
    assert sorted(masks().values()) == before


@pytest.mark.parametrize("renames_before_kill", [None, 1, 3])
def test_results_follow_a_swap_of_names(renames_before_kill, rgb):
    Path("in").mkdir()
    for name, pixels in (("in/left.bmp", rgb), ("in/right.bmp", rgb[:, ::-1])):
        Image.fromarray(pixels).save(name)
        os.utime(name, (10**9, 10**9))
    defnet("segment", "in")
    correct_mask("left.bmp")
    defnet("segment", "in")
    before = masks()
    for old, new in (("in/left.bmp", "spare"), ("in/right.bmp", "in/left.bmp"), ("spare", "in/right.bmp")):
        Path(old).rename(new)
    if renames_before_kill:
        prelude = f"""
import itertools, os, sys
calls = itertools.count(1)
is_moving = lambda event, paths: event == "os.rename" and "masks" in str(paths)
sys.addaudithook(lambda *about: is_moving(*about) and next(calls) > {renames_before_kill} and os._exit(9))
"""
        defnet("segment", "in", prelude=prelude, status=9)
    assert "0 done, 2 resumed" in defnet("segment", "in")
    assert masks() == {"left.bmp": before["right.bmp"], "right.bmp": before["left.bmp"]}
    assert rows()["right.bmp"]["mask_source"] == "edited"


def test_a_folder_has_moved_only_if_it_is_gone_and_the_contents_match(photos, finished):
    before = rows()
    shutil.copytree(photos, "moved", copy_function=shutil.copy)
    assert "another input folder" in refusal("segment", "moved")
    shutil.rmtree(photos)
    shutil.copytree("moved", "strangers")
    for path in Path("strangers").glob("*.jpg"):
        Image.open(path).rotate(20).save(path)
    assert "another input folder" in refusal("segment", "strangers")
    assert "0 done, 3 resumed" in defnet("segment", "moved")
    assert rows() == before
    assert "read" not in defnet("segment", "moved", prelude=COUNTING_READS).splitlines()


def test_rows_name_duplicates_crops_and_the_version(photos, rgb):
    shutil.copy(photos / "b.jpg", photos / "copy.jpg")
    Image.fromarray(rgb[180:620, 160:680]).save(photos / "crop.png")
    defnet("segment", photos)
    assert {image: row["duplicate_of"] for image, row in rows().items() if row["duplicate_of"]} == {"copy.jpg": "b.jpg"}
    assert [image for image, row in rows().items() if row["fov_outline"] == "borderless"] == ["crop.png"]
    assert {row["defnet_version"] for row in rows().values()} == {__version__}


def test_each_row_keeps_its_own_pixel_size(photos, rgb):
    def sizes():
        return [row["width_um"] and round(float(row["width_um"]) / float(row["width_px"])) for row in rows().values()]

    (photos / "c.dcm").write_bytes(dicom(rgb, PixelSpacing=[0.012, 0.012]))
    (photos / "d.dcm").write_bytes(dicom(rgb, PixelSpacing=[0.2646, 0.2646]))
    defnet("segment", photos, "--measure")
    assert sizes() == ["", "", 12, "", ""]
    assert "264.6 um is impossible" in rows()["d.dcm"]["measure_note"]
    defnet("segment", photos / "a.jpg", "--pixel-size", 4)
    assert sizes() == [4, "", 12, "", ""]
    assert "keep another pixel size: 2" in defnet("segment", photos, "--pixel-size", 20, "--save", "fov")
    assert sizes() == [4, 20, 12, 20, 20]
    defnet("segment", photos / "c.dcm", "--pixel-size", 15, "--overwrite")
    assert sizes() == [4, 20, 15, 20, 20]
