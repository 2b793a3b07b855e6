"""The report, in a real browser."""

import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest
from PIL import Image
from support import correct_mask, defnet, many_photos, masks, refusal, rows

from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.records import Failure, Record


def counts(browser):
    return [int(count.text) for count in browser.find_elements("css selector", "#flow b")]


def table(browser, name):
    lines = browser.find_elements("css selector", f"#{name} tr:has(td)")
    cells = ([cell.text for cell in line.find_elements("tag name", "td")] for line in lines)
    return {first: rest for first, *rest in cells}


def test_figures_are_of_good_unexcluded_photos_once_each(rgb, browser):
    photos = many_photos("photos", rgb, 12)
    (photos / "other camera").mkdir()
    Image.fromarray(rgb[:, 20:]).save(photos / "other camera/a.jpg")
    Image.fromarray(rgb // 12).save(photos / "dark.jpg")
    shutil.copy(photos / "000.jpg", photos / "copy.jpg")
    defnet("segment", photos, "--pixel-size", "disc")
    Path("defnet-out/overrides.csv").write_text("image,excluded\n001.jpg,<b>cataract</b>\n")
    correct_mask("002.jpg")
    defnet("report")

    browser.get(Path("defnet-out/report.html").resolve().as_uri())
    assert counts(browser)[:5] == [15, 14, 14, 13, 12]
    assert "1 <b>cataract</b>" in browser.find_element("id", "flow").text
    counted = [row for name, row in rows().items() if name not in ("001.jpg", "copy.jpg")]
    for column, grade in (("vessel_density", "quality"), ("crve_px", "calibre_quality")):
        values = [float(row[column]) for row in counted if row[grade] == "good" and row[column]]
        _, photos_behind, mean, median, *_ = table(browser, "summaries")[column]
        assert int(photos_behind) == len(values)
        assert float(mean.split()[0]) == pytest.approx(np.mean(values), rel=1e-3)
        assert float(median.split()[0]) == pytest.approx(np.median(values), rel=1e-3)
    assert {name: cells[:2] for name, cells in table(browser, "by-subfolder").items()} == {
        "(the top folder)": ["12", "11"],
        "other camera": ["1", "1"],
    }
    assert list(table(browser, "by-image-size")) == ["840 x 800", "820 x 800"]
    assert "002.jpg" in table(browser, "outliers")
    methods = browser.find_element("id", "methods").text
    for expected in ("we excluded 1 (<b>cataract</b>: 1)", "1 repeated", "the vessel mask in 1", "diameter as 1,800"):
        assert expected in methods


def test_shows_counts_pictures_and_names_as_text(photos, rgb, browser):
    markup = "<img src=x onerror=\"document.title='run'\">"
    Image.fromarray(rgb // 40).save(photos / f"{markup}.png")
    (photos / f"{markup}.jpg").touch()
    defnet("segment", photos, "--measure", status=1)
    (photos / "b.jpg").unlink()
    defnet("report", "defnet-out")

    browser.get(Path("defnet-out/report.html").resolve().as_uri())
    text = browser.find_element("tag name", "body").text
    assert browser.title == "Vessel segmentation report"
    assert counts(browser)[:5] == [5, 5, 4, 4, 3]
    for expected in (f"{markup}.png", f"{markup}.jpg", "not an image: 1", "too dark", "temporal_avr"):
        assert expected in text
    methods = browser.find_element("id", "methods").text
    for expected in (
        "defnet 0.",
        "model bundled (",
        "Of 5 photographs, 1 gave no",
        "too dark: 1",
        "leaves 3.",
        "Knudtson",
    ):
        assert expected in methods
    assert browser.execute_script("return [...document.images].map(image => image.naturalWidth > 0)") == [True] * 7
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_the_page_says_when_the_cohort_is_incomplete(photos, browser):
    defnet("segment", photos / "a.jpg", photos / "b.jpg", photos / "visit 2", "--shard", "1/2")
    defnet("report", status=1)
    browser.get(Path("defnet-out/report.html").resolve().as_uri())
    assert (
        f"{3 - len(masks())} of 3 photos are not processed" in browser.find_element("css selector", "[role=alert]").text
    )


def test_stays_small_for_100_000_rows(photos, finished):
    record = ResultsFolder(finished).journal.read()["a.jpg"]
    failure = Failure("damaged", "cut short")
    done = {"result": record.result, "files": record.files, "stem": record.stem}  # A row needs its mask on disk.
    with (finished / "journal" / "1-of-2.jsonl").open("wb") as journal:
        for index in range(100_000 - 3):
            outcome = done if index % 4 else {"failure": failure}
            journal.write(msgspec.json.encode(Record(f"{index}.jpg", record.state, 0, **outcome)) + b"\n")
    shutil.rmtree(photos)
    defnet("report", finished)
    assert len(rows()) == 100_000
    assert (finished / "report.html").stat().st_size < 5e6


def test_needs_results():
    assert "holds no results" in refusal("report", ".")
