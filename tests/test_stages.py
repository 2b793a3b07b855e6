"""Each stage is redone when its inputs change, and only then; and corrections are inputs."""

import csv
import json
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from support import ROOT, contents, correct_mask, defnet, dicom, masks, read_mask, refusal, rows, start, wait_for

from defnet_deploy import PhotoError
from defnet_deploy.analysis.thinning import thin

ALL = ("--measure", "--save", "arteries,veins,disc,overlay,segments")
NO_VESSEL_NETWORK = """
from defnet_deploy.backends.networks import Networks
infer = Networks.infer
Networks.infer = lambda self, kind, *rest: infer(self, kind, *rest) if kind.name != "vessels" else 1 / 0
"""


def number(image, column):
    return float(rows()[image][column])


def test_measure_gives_the_rows_of_a_measured_run_without_the_model_or_a_new_mask(photos, model_copy):
    defnet("segment", photos, "-o", "at once", "--model", model_copy, *ALL, "--regions")
    defnet("segment", photos, "--model", model_copy)
    before = contents("defnet-out/masks")
    shutil.rmtree(model_copy)
    shutil.copy(photos / "a.jpg", photos / "new.jpg")
    assert "3 done" in defnet("measure", "defnet-out", *ALL[1:], "--regions", prelude=NO_VESSEL_NETWORK)
    assert rows() == rows("at once")
    assert contents("defnet-out/masks") == before
    assert "0 done, 3 resumed" in defnet("measure")


def test_measure_asks_for_a_model_that_it_needs_and_cannot_find(photos, model_copy):
    about = json.loads((model_copy / "model.json").read_text())
    (model_copy / "model.json").write_text(json.dumps(about | {"threshold": 0.6}))
    defnet("segment", photos, "--model", model_copy)
    before = masks()
    Path("defnet-out/masks/a.jpg.png").unlink()
    model_copy.rename("moved")
    assert "name it with --model" in refusal("measure")
    assert "the masks are from" in refusal("measure", "--model", "bundled")
    defnet("measure", "--model", "moved")
    assert masks() == before


def test_measure_leaves_a_changed_photo_to_segment(photos, finished):
    before = contents("defnet-out/masks")
    Image.open(photos / "a.jpg").rotate(20).save(photos / "a.jpg")
    assert "the photo has changed" in defnet("measure", status=1)
    assert (rows()["a.jpg"]["status"], contents("defnet-out/masks")) == ("failed", before)
    assert "1 done, 2 resumed" in defnet("segment", photos)


def test_corrected_anatomy_is_measured_and_only_what_follows_from_it_is_redone(photos):
    defnet("segment", photos, *ALL)
    before, files = rows(), contents()
    arteries, veins = Path("defnet-out/arteries/a.jpg.png"), Path("defnet-out/veins/a.jpg.png")
    spare = arteries.rename("spare")
    veins.rename(arteries)
    spare.rename(veins)
    disc = cv2.circle(np.zeros((800, 840), np.uint8), (680, 380), 40, 255, cv2.FILLED)
    Image.fromarray(disc).save("defnet-out/discs/b.jpg.png")
    assert "2 done, 1 resumed" in defnet("segment", photos, prelude=NO_VESSEL_NETWORK)

    assert [row["anatomy_source"] for row in rows().values()] == ["edited", "edited", "model"]
    assert number("a.jpg", "artery_density") == pytest.approx(float(before["a.jpg"]["vein_density"]), rel=0.02)
    assert number("a.jpg", "artery_width_px") == pytest.approx(float(before["a.jpg"]["vein_width_px"]), rel=0.03)
    assert [number("b.jpg", f"disc_{name}") for name in ("x", "y", "diameter")] == pytest.approx(
        [680.5, 380.5, 2 * np.sqrt(np.count_nonzero(disc) / np.pi)], abs=0.2
    )
    rewritten = {
        path.relative_to("defnet-out").as_posix() for path, file in contents().items() if file != files.get(path)
    }
    assert {name.partition("/")[0] for name in rewritten if "a.jpg" in name} == {
        "arteries",
        "veins",
        "overlays",
        "segments",
    }
    assert not [name for name in rewritten if "visit 2" in name or "set-aside" in name]

    for path in (arteries, veins, Path("defnet-out/discs/b.jpg.png")):
        path.unlink()
    defnet("measure")
    assert rows() == before


def test_a_class_file_counts_although_it_was_never_saved(photos, finished):
    Path("defnet-out/arteries").mkdir()
    shutil.copy("defnet-out/masks/a.jpg.png", "defnet-out/arteries/a.jpg.png")
    Image.new("1", (10, 10)).save("defnet-out/arteries/b.jpg.png")
    assert "arteries/b.jpg.png is 10 x 10" in defnet("measure", status=1)
    assert rows()["a.jpg"]["artery_density"] == rows()["a.jpg"]["vessel_density"]


def test_another_models_mask_is_a_correction(photos, finished):
    defnet("segment", photos / "a.jpg", "-o", "other", "--model", "accurate")
    shutil.copy("other/masks/a.jpg.png", finished / "masks")
    defnet("segment", photos)
    assert (rows()["a.jpg"]["mask_source"], masks()["a.jpg"]) == ("edited", masks("other")["a.jpg"])


@pytest.mark.parametrize("options", [("--overwrite",), ("--measure",)])
def test_a_correction_saved_while_a_run_works_on_that_photo_stays_and_counts(options, photos, finished):
    corrected = correct_mask("a.jpg")
    (finished / "masks/a.jpg.png").unlink()
    held = """
import os, time, defnet_deploy.screening.worker as worker
prepare = worker.prepare_delivery
def held(*arguments):
    open("working", "w").close()
    while not os.path.exists("go"):
        time.sleep(0.01)
    return prepare(*arguments)
worker.prepare_delivery = held
"""
    with start("segment", photos / "a.jpg", *options, prelude=held) as run:
        wait_for(Path("working").exists)
        (finished / "masks/a.jpg.png").write_bytes(corrected)
        Path("go").touch()
        run.communicate()
    assert (masks()["a.jpg"], rows()["a.jpg"]["mask_source"]) == (corrected, "edited")
    defnet("measure")
    assert number("a.jpg", "vessel_density") < 0.7 * number("b.jpg", "vessel_density")


def test_a_new_definition_redoes_its_stage_and_keeps_the_old_table(photos):
    defnet("segment", photos, *ALL)
    before, files = rows(), contents()
    later = (
        "import msgspec, defnet_deploy.results.runs as runs;"
        "runs.DEFINITIONS = msgspec.structs.replace(runs.DEFINITIONS, measurements=99)"
    )
    assert "3 done" in defnet("segment", photos, prelude=later + NO_VESSEL_NETWORK)
    assert rows(next(Path("defnet-out/set-aside").iterdir())) == before
    assert all(contents()[path] == file for path, file in files.items() if path.suffix == ".png")
    assert "upgrade defnet" in refusal("segment", photos)


def test_a_new_grade_redoes_the_calibres_grade_too(photos):
    defnet("segment", photos / "a.jpg", "--measure")
    assert rows()["a.jpg"]["calibre_quality"] == "good"
    later = """
import msgspec, defnet_deploy.results.runs as runs, defnet_deploy.segmentation as segmentation
runs.DEFINITIONS = msgspec.structs.replace(runs.DEFINITIONS, quality=99)
segmentation.why_calibres_are_poor = lambda *_: "stricter"
"""
    defnet("measure", prelude=later)
    assert rows()["a.jpg"]["calibre_reason"] == "stricter"


def test_a_dry_run_names_all_that_the_real_one_sets_aside(photos):
    defnet("segment", photos, "--save", "overlay")
    for name in ("overlays/a.jpg.jpg", "columns.csv", "results.csv"):
        with Path("defnet-out", name).open("ab") as file:
            file.write(b"mine")
    Path("defnet-out/masks/b.jpg.png").write_bytes(Path("defnet-out/masks/b.jpg.png").read_bytes()[:200])
    defnet("segment", photos, "--dry-run", "--json", "plan.json")
    defnet("segment", photos)
    moved = [path.name for path in Path("defnet-out/set-aside").rglob("*.*") if path.is_file()]
    assert len(moved) == 4
    assert sorted(Path(name).name for name in json.loads(Path("plan.json").read_text())["set aside"]) == sorted(moved)


def test_a_dry_run_names_each_step_and_writes_nothing(photos):
    assert "Would make: visit 2/a.jpg" in defnet("segment", photos, "--dry-run")
    assert not Path("defnet-out").exists()
    defnet("segment", photos)
    correct_mask("a.jpg")
    Image.open(photos / "a.jpg").rotate(20).save(photos / "a.jpg")
    (photos / "b.jpg").rename(photos / "c.jpg")
    shutil.rmtree(photos / "visit 2")
    before = contents()
    defnet("segment", photos, "--overwrite", "--dry-run", "--json", "plan.json")
    assert json.loads(Path("plan.json").read_text()) == {
        "redo (the photo has changed)": ["a.jpg"],
        "redo (--overwrite)": ["c.jpg"],
        "follow to a new name": ["b.jpg to c.jpg"],
        "keep in corrections/": ["masks/a.jpg.png"],
        "drop the row of": ["visit 2/a.jpg"],
        "delete, or make again": ["masks/visit 2/a.jpg.png", "masks/a.jpg.png", "masks/b.jpg.png"],
    }
    assert "Would redo (measurements): c.jpg" in defnet("measure", "--dry-run")
    assert "masks/visit 2/a.jpg.png" in defnet("withdraw", "defnet-out", "visit 2", "--dry-run")
    assert contents() == before


def test_given_masks_are_measured_like_our_own_and_a_photo_without_one_fails_alone(photos):
    defnet("segment", photos, "-o", "ours", "--measure")
    (photos / "labels/visit 2").mkdir(parents=True)
    Image.fromarray(read_mask("ours/masks/a.jpg.png").view(np.uint8)).save(photos / "labels/a_manual1.tif")
    Image.new("L", (20, 20)).save(photos / "labels/visit 2/a.png")
    command = "segment", photos, "--vessels", photos / "labels"
    defnet(*command, status=1)
    assert rows()["a.jpg"] == rows("ours")["a.jpg"] | {"mask_source": "given"}
    assert "has none for it; name it b.jpg.png" in rows()["b.jpg"]["error"]
    assert "is 20 x 20, but its photo is 840 x 800" in rows()["visit 2/a.jpg"]["error"]
    assert len(rows()) == 3

    shutil.copy("ours/masks/b.jpg.png", photos / "labels")
    shutil.copy("ours/masks/visit 2/a.jpg.png", photos / "labels/visit 2/a.png")
    assert "2 done, 1 resumed" in defnet(*command)
    Image.fromarray(np.roll(read_mask("ours/masks/a.jpg.png"), 1, 0)).save(photos / "labels/a_manual1.tif")
    shutil.copy("ours/masks/b.jpg.png", photos / "labels/b.png")
    assert "1 done, 1 resumed, 1 failed" in defnet(*command, status=1)
    assert "could both be its mask" in rows()["b.jpg"]["error"]
    assert "a run with --vessels" in refusal("segment", photos)


def test_a_mask_that_fits_two_photos_is_given_to_neither(photos, finished):
    (photos / "visit 1").mkdir()
    (photos / "a.jpg").rename(photos / "visit 1/a.jpg")
    Path("flat").mkdir()
    shutil.copy(finished / "masks/a.jpg.png", "flat/a.png")
    defnet("segment", photos, "-o", "out", "--vessels", "flat", status=1)
    assert "could as well belong to visit 2/a.jpg" in rows("out")["visit 1/a.jpg"]["error"]


def test_python_measures_drawings_as_the_command_does(photos, segmenter):
    defnet("segment", photos / "a.jpg", *ALL)
    correct_mask("a.jpg")
    shutil.copy("defnet-out/veins/a.jpg.png", "defnet-out/arteries")
    Path("defnet-out/overrides.csv").write_text("image,fovea_x,fovea_y\na.jpg,430,420\n")
    mask, arteries = (read_mask(f"defnet-out/{name}/a.jpg.png") for name in ("masks", "arteries"))
    defnet("measure", "--regions", "--pixel-size", "disc-fovea")
    result = segmenter.measure(photos / "a.jpg", mask=mask * 255, arteries=arteries, fovea=(430, 420))
    values, row = result.values(regions=True, pixel_size="disc-fovea"), rows()["a.jpg"]
    assert len(values) > 60
    assert result.anatomy.landmarks.disc == segmenter.segment(photos / "a.jpg", anatomy=True).anatomy.landmarks.disc
    for name, value in values.items():
        assert value == (row[name] if isinstance(value, str) else pytest.approx(float(row[name]), rel=1e-4))
    assert (row["pixel_size_source"], values["pixel_size_um"]) == ("disc-fovea", 4500 / values["disc_fovea_px"])
    with pytest.raises(PhotoError, match="veins is 840 x 799"):
        segmenter.measure(photos / "a.jpg", veins=mask[1:])


def test_columns_are_explained_and_documented(photos):
    defnet("segment", photos / "a.jpg", *ALL[:2], "probability,fov,dicom," + ALL[2], "--regions")
    with Path("defnet-out/columns.csv").open(newline="") as file:
        explained = {row["column"]: row["definition"] for row in csv.DictReader(file)}
    assert list(explained) == list(rows()["a.jpg"])
    assert all(explained.values())
    docs = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    general = (re.sub(r"^(artery|vein)_|_(zone_c|macula|superior|inferior)$", "", name) for name in explained)
    assert not {name for name in general if not re.search(rf"\b(artery_)?{name.replace('_um', '_(px|um)')}\b", docs)}


def test_a_whole_copy_of_the_input_takes_over_corrections_and_options(photos):
    defnet("segment", photos, "--save", "fov")
    corrected = correct_mask("a.jpg")
    shutil.copytree(photos, "copy/site")
    defnet("segment", "copy", "--overwrite")
    assert (masks()["site/a.jpg"], bool(rows()["site/a.jpg"]["fov"])) == (corrected, True)


def test_an_impossible_disc_or_fovea_is_refused(segmenter, rgb, clean):
    for drawing, message in (
        ({"fovea": (0.7, 0.5)}, "outside the retina"),
        ({"fovea": (158, 370)}, "on or beside the disc"),
        ({"disc": clean.mask}, "no disc of a possible size"),
    ):
        with pytest.raises(PhotoError, match=message):
            segmenter.measure(rgb, **drawing)


def test_the_grades_are_the_models_whatever_the_style_of_a_given_mask(rgb, segmenter):
    own = segmenter.segment(rgb, anatomy=True)
    as_pillow_gives_it = np.asarray(Image.fromarray(thin(own.mask) > 0))
    result = segmenter.measure(rgb, mask=as_pillow_gives_it)
    assert (result.quality, result.mask.view(np.uint8).max()) == (own.quality, 1)


def test_a_spacing_that_the_disc_belies_gives_no_micrometres(rgb, segmenter):
    result = segmenter.segment(dicom(rgb, PixelSpacing=[0.05, 0.05]), anatomy=True)
    assert ("width_um" in result.values(), "the disc would be" in result.values()["measure_note"]) == (False, True)
    assert result.values(pixel_size="disc")["pixel_size_source"] == "disc"
