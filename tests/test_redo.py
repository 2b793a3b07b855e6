"""A release that replaces the bundled models strands no results folder, and costs no one their work."""

import base64
import io
import json
import re
import shlex
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest
from PIL import Image
from reviewing import Page, review, value  # noqa: F401
from selenium.webdriver.support.select import Select
from support import ROOT, contents, correct_mask, defnet, kept_drawings, masks, read_mask, refusal, rows, traces

from defnet_deploy.model.folder import BUNDLED_MODELS, load_model
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.screening.upgrading import BUNDLED_THRESHOLDS

OUT = Path("my results")
RETIRED = load_model(ROOT / "tests" / "stored" / "model-1")
EARLIER_RELEASE = f"""
import msgspec, pathlib
from defnet_deploy.model import folder
from defnet_deploy.results import runs
folder.BUNDLED_FOLDER = pathlib.Path({str(RETIRED.folder)!r})
folder.BUNDLED_MODELS["bundled"] = folder._BY_NAME["bundled"] = folder.BUNDLED_FOLDER
runs.DEFINITIONS = msgspec.structs.replace(runs.DEFINITIONS, quality=1, anatomy=1, measurements=1)
"""
OVERRIDES = "image,excluded,eye,reviewed\na.jpg,,left,yes\nb.jpg,cataract,,yes\n"
DRAWN = [OUT / name / "a.jpg.png" for name in ("masks", "arteries", "discs")]


@pytest.fixture(scope="module")
def studied(tmp_path_factory, rgb):
    """An earlier release has measured two of three photos, and a person has corrected one and excluded the other."""
    study = tmp_path_factory.mktemp("study")
    (study / "photos").mkdir()
    for name, pixels in (("a.jpg", rgb), ("b.jpg", rgb[:, ::-1]), ("unwanted.jpg", rgb[::-1])):
        Image.fromarray(pixels).save(study / "photos" / name, quality=95)
    options = "-o", OUT, "--exclude", "unwanted.jpg", "--pixel-size", 14, "--save", "arteries,veins,disc"
    defnet("segment", "photos", *options, prelude=EARLIER_RELEASE, cwd=study)
    for path in DRAWN:
        Image.fromarray(np.roll(read_mask(study / path), 2, axis=0)).save(study / path)
    (study / OUT / "overrides.csv").write_text(OVERRIDES)
    defnet("measure", OUT, prelude=EARLIER_RELEASE, cwd=study)
    return study


@pytest.fixture
def folder(studied, tmp_path):
    shutil.copytree(studied, tmp_path, dirs_exist_ok=True)
    copy = ResultsFolder(OUT)
    copy.journal.write_run(msgspec.structs.replace(copy.read_run(), input=str(tmp_path / "photos")))
    return copy


def named_command(message):
    (command,) = re.findall(r"`defnet (.*?)`", message)
    return shlex.split(command)


def persons_work():
    """The classes are left out of the outputs, where a mask may cut them."""
    return [*sorted(kept_drawings(OUT)), *(path.read_bytes() for path in (*DRAWN[::2], OUT / "overrides.csv"))]


def tables_set_aside():
    return [rows(path.parent) for path in OUT.glob("set-aside/*/results.csv")]


def test_segment_and_measure_name_one_command_that_keeps_all_work(folder):
    before, work, files = rows(OUT), persons_work(), contents(OUT)
    command = named_command(refusal("segment", "photos", "-o", OUT))
    assert command == named_command(refusal("measure", OUT)) == ["redo", str(OUT)]
    assert "Would set aside: results.csv" in defnet(*command, "--dry-run")
    assert {path: file for path, file in contents(OUT).items() if path.suffix != ".lock"}.items() <= files.items()

    assert "2 done" in defnet(*command)
    after = rows(OUT)
    assert (persons_work(), tables_set_aside(), after.keys()) == (work, [before], before.keys())
    for column in ("mask_source", "anatomy_source", "excluded", "pixel_size_um"):
        assert [row[column] for row in after.values()] == [row[column] for row in before.values()]
    assert after["a.jpg"]["eye"] == "left"
    assert {(row["reviewed"], row["reviewed_earlier"]) for row in after.values()} == {("", "yes")}

    defnet("segment", "photos/b.jpg", "-o", "fresh", "--pixel-size", 14, "--save", "arteries,veins,disc")
    assert after["b.jpg"] == rows("fresh")["b.jpg"] | {"excluded": "cataract", "reviewed_earlier": "yes"}
    assert masks(OUT)["b.jpg"] == masks("fresh")["b.jpg"]
    assert "1 done, 2 resumed" in defnet("segment", "photos", "-o", OUT)
    assert "0 done, 3 resumed" in defnet(*command)
    assert tables_set_aside() == [before]


def test_a_photo_that_has_left_keeps_its_corrections_until_it_is_back(folder):
    work = persons_work()
    Path("photos/a.jpg").rename("a.jpg")
    assert "Failed: a.jpg" in defnet("redo", OUT, status=1)
    assert (persons_work(), rows(OUT)["a.jpg"]["status"], rows(OUT)["b.jpg"]["status"]) == (work, "failed", "ok")
    Path("a.jpg").rename("photos/a.jpg")
    assert "1 done, 1 resumed" in defnet("redo", OUT)
    assert (persons_work(), rows(OUT)["a.jpg"]["mask_source"]) == (work, "edited")


def test_photos_that_have_moved_are_named_in_the_command(folder):
    before, work = rows(OUT), persons_work()
    Path("photos").rename("new disk")
    assert "--input" in refusal("redo", OUT)
    assert "does not hold" in refusal("redo", OUT, "--input", ROOT / "examples")
    assert (rows(OUT), tables_set_aside()) == (before, [])
    assert "2 done" in defnet(*named_command(refusal("segment", "new disk", "-o", OUT)))
    assert (persons_work(), tables_set_aside()) == (work, [before])


def test_overwrite_sets_the_earlier_releases_table_aside_too(folder):
    before, work = rows(OUT), persons_work()
    defnet("segment", "photos", "-o", OUT, "--overwrite", "--exclude", "unwanted.jpg")
    assert (persons_work(), tables_set_aside()) == (work, [before])


@pytest.mark.parametrize("options", [["--threshold", 0.3, "--flips"], ["--vessels", "given"]], ids=["own", "given"])
def test_the_users_own_command_resumes_afterwards(options, rgb, clean):
    for name, pixels in (("photos/a.png", rgb), ("given/a.png", clean.mask)):
        Path(name).parent.mkdir()
        Image.fromarray(pixels).save(name, compress_level=1)
    defnet("segment", "photos", *options, prelude=EARLIER_RELEASE)
    corrected = correct_mask("a.png")
    known = f"from defnet_deploy.screening import upgrading; upgrading.BUNDLED_THRESHOLDS[{RETIRED.hash!r}] = 0.54"
    assert "1 done" in defnet(*named_command(refusal("segment", "photos", *options)), prelude=known)
    assert "0 done, 1 resumed" in defnet("segment", "photos", *options)
    assert masks()["a.png"] == corrected


@pytest.mark.parametrize("name", BUNDLED_MODELS)
def test_later_releases_can_tell_a_bundled_models_threshold_from_a_users(name):
    model = load_model(name)
    assert BUNDLED_THRESHOLDS.get(model.hash) == model.description.threshold, f"add {model.hash} there"


def test_report_and_withdraw_open_it_whole(folder):
    before = rows(OUT)
    (OUT / "results.csv").unlink()
    assert "defnet redo" not in defnet("report", OUT)
    assert rows(OUT) == before
    correct_mask("b.jpg", OUT)
    assert named_command(defnet("report", OUT)) == ["redo", str(OUT)]
    defnet("withdraw", OUT, "b.jpg")
    assert (rows(OUT), traces("b.jpg", OUT)) == ({"a.jpg": before["a.jpg"]}, [])


def test_review_shows_all_that_is_stored_and_takes_only_verdicts(folder, review):  # noqa: F811
    before, work = rows(OUT), persons_work()[:-1]
    server = review(OUT)
    view, row = server.view("a.jpg"), before["a.jpg"]
    assert (view["problem"], view["corrections"]) == ("", ["mask", "arteries", "disc", "eye"])
    assert value(view, "vessel_density") == pytest.approx(float(row["vessel_density"]), rel=1e-3)
    assert view["figure"]["disc"][:2] == pytest.approx([float(row["disc_x"]), float(row["disc_y"])], abs=0.1)
    assert view["figure"]["fovea"] == pytest.approx([float(row["fovea_x"]), float(row["fovea_y"])], abs=0.1)
    assert set(np.unique(labels_of(view))) >= {0, 1, 2}
    assert server.ask(f"/api/photos/{view['entry']['id']}/picture").status == 200

    assert named_command(view["why_uncorrectable"]) == ["redo", str(OUT)]
    for action, details in (("revert", {}), ("disc", {"circle": None}), ("fovea", {"place": [400, 400]})):
        assert server.refuse(view, action, **details) == view["why_uncorrectable"]
    server.edit(server.edit(view, "exclude", reason="blurred"), "accept")
    server.stop()
    assert rows(OUT) == before | {"a.jpg": row | {"excluded": "blurred"}}
    assert persons_work()[:-1] == work
    assert json.loads((OUT / "defnet-run.json").read_text())["model"] == RETIRED.hash


def test_the_page_draws_the_stored_result_and_offers_no_tool(folder, review, browser):  # noqa: F811
    page = Page(browser, review(OUT).link)
    Select(browser.find_element("id", "filter")).select_by_value("all")
    page.wait()
    assert "defnet redo" in page.text("uncorrectable")
    assert max(page.colours()) > 20
    assert not any(each.is_enabled() for each in browser.find_elements("css selector", "[data-tool], #revert"))
    assert browser.find_element("id", "exclude").is_enabled()


def labels_of(view):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(view["figure"]["labels"])))) // 50
