"""The report, in a real browser."""

import os
import shutil
from pathlib import Path

import msgspec
import pytest
from PIL import Image
from selenium import webdriver
from support import defnet, masks, refusal, rows

from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.records import Failure, Record


@pytest.fixture
def browser():
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    for flag in ("headless", "disable-gpu", "disable-background-networking", "disable-component-update"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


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
    assert [count.text for count in browser.find_elements("css selector", "#counts b")] == ["5", "3", "1", "1"]
    for expected in (f"{markup}.png", f"{markup}.jpg", "not an image: 1", "too dark", "Artery-to-vein ratio"):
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
    with (finished / "journal" / "1-of-2.jsonl").open("wb") as journal:
        for index in range(100_000 - 3):
            outcome = (record.result, None) if index % 4 else (None, failure)
            journal.write(msgspec.json.encode(Record(f"{index}.jpg", record.file_state, 0, *outcome)) + b"\n")
    shutil.rmtree(photos)
    defnet("report", finished)
    assert len(rows()) == 100_000
    assert (finished / "report.html").stat().st_size < 5e6


def test_needs_results():
    assert "holds no results" in refusal("report", ".")
