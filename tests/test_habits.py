"""What people expect of any command line."""

import json
import os
import re
import shutil
from pathlib import Path

from support import correct_mask, defnet, masks, refusal, rows


def test_short_help_and_completion():
    assert "--exclude" in defnet("segment", "-h")
    words = {"_DEFNET_COMPLETE": "complete_bash", "COMP_WORDS": "defnet segment --thr", "COMP_CWORD": "2"}
    assert defnet(env=os.environ | words).split() == ["--threshold"]


def test_the_list_of_commands_cuts_no_summary_off():
    lines = defnet("--help", env=os.environ | {"COLUMNS": "80"}).partition("Commands:\n")[2].splitlines()
    assert len(lines) >= 12
    assert all(re.fullmatch(r"  [a-z]+ +[A-Z].*[^.]\.", line) for line in lines), lines


def test_quiet_prints_only_failures_and_json_only_itself(photos):
    assert defnet("segment", photos, "--quiet") == ""
    summary = json.loads(defnet("segment", photos, "--json"))
    assert (summary["total"], summary["resumed"], summary["failed"]) == (3, 3, 0)
    (photos / "empty.jpg").touch()
    assert defnet("segment", photos, "-q", "--json", "run.json", status=1).startswith("Failed: empty.jpg")
    assert json.loads(Path("run.json").read_text())["causes"] == {"not an image": 1}
    assert json.loads(defnet("info", "--json"))["backends"]["cpu"]["usable"]


def test_json_never_replaces_a_photo(photos):
    assert "is not JSON" in refusal("segment", "--json", photos / "a.jpg", photos / "b.jpg")


def test_json_goes_through_a_link_and_spares_our_records(finished, photos):
    Path("link.json").symlink_to("real.json")
    defnet("segment", photos, "--json", "link.json")
    assert json.loads(Path("real.json").read_text())["resumed"] == 3
    assert "defnet needs" in refusal("segment", photos, "--json", finished / "defnet-run.json")


def test_patterns_choose_photos_and_never_cost_a_result(photos):
    (photos / "a_1stHO.png").touch()
    defnet("segment", photos, "--exclude", "visit 2", status=1)
    assert set(rows()) == {"a.jpg", "b.jpg", "a_1stHO.png"}
    assert "by pattern: 1" in defnet("segment", photos, "--exclude", "*ho.PNG")
    assert set(rows()) == {"a.jpg", "b.jpg", "visit 2/a.jpg"}
    corrected = correct_mask("b.jpg")
    assert "2 done" in defnet("segment", photos, "--include", "a.*", "--overwrite")
    assert masks()["b.jpg"] == corrected
    other = shutil.copytree(photos, "other")
    Path(other, "b.jpg").write_bytes(b"another photo")
    assert "a part of it" in refusal("segment", other, "--include", "a.*", "--overwrite")
    assert "No photo matches photos/*" in defnet("segment", photos, "--exclude", "photos/*", "--exclude", "*.png")
    assert "leave none" in refusal("segment", photos, "--include", "*.tif")


def test_one_table_has_one_threshold(finished, photos):
    assert "another threshold" in refusal("segment", photos, "--threshold", 0.3)
    assert "between 0 and 1" in refusal("segment", photos, "--threshold", 50)
