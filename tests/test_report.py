"""The report: what it counts and says, and how a real browser shows it."""

import base64
import html
import io
import re
import shutil
import unicodedata
from pathlib import Path

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image
from pypdf import PdfReader
from selenium.webdriver.common.print_page_options import PrintOptions
from support import correct_mask, defnet, many_photos, masks, refusal, rows

from defnet_deploy.analysis.notes import Code, Note
from defnet_deploy.reporting.cohort import Cohort
from defnet_deploy.reporting.page import Extras, render_page
from defnet_deploy.results.corrections import NO_CORRECTIONS, Corrections
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.records import Failure, Record
from defnet_deploy.results.rows import Row, rows_of
from defnet_deploy.results.stages import Stages
from defnet_deploy.results.table import table_of, write_table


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
        "Of 5 photographs, 1 gave no",
        "too dark: 1",
        "left 3 ",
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


class Study:
    """A cohort that is made up from one photo's record, and reported without a browser."""

    def __init__(self, folder):
        self.folder, self.run, self.model = folder, folder.read_run(), folder.journal.read()["a.jpg"]
        self.records, self.corrections, self.stages = {}, {}, Stages(self.run)

    def add(self, image, content=None, *, values=None, failure=None, reviewed=False, **corrections):
        result = replace(self.model.result, values=self.model.result.values | (values or {}))
        self.records[image] = replace(
            self.model, image=image, digest=content or image, pixels="", result=result, failure=failure
        )
        mark = Row(self.model, NO_CORRECTIONS, self.stages).review_mark if reviewed else None
        self.corrections[image] = Corrections(**corrections, reviewed=mark)

    def rows(self):
        return list(rows_of(self.stages, self.records, [], lambda record: self.corrections[record.image]))

    def page(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("defnet_deploy.reporting.page.preview", lambda *_: None)  # Pictures take the most time.
            return render_page(self.folder.path, self.run, self.rows(), Extras())

    def text(self, heading):
        section = self.page().partition(f"<h2>{heading}</h2>")[2].partition("<h2>")[0]
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", section)).split())


@pytest.fixture(scope="module")
def measured(tmp_path_factory, rgb):
    folder = tmp_path_factory.mktemp("measured")
    Image.fromarray(rgb).save(folder / "a.jpg", quality=95)
    defnet("segment", "a.jpg", "--regions", "--pixel-size", "disc", cwd=folder)
    return ResultsFolder(folder / "defnet-out")


@pytest.fixture
def study(measured):
    return Study(measured)


def test_counts_the_rows_that_the_documented_rule_takes_from_the_table(study, tmp_path):
    twins = {
        "a": ({}, {"excluded": "duplicate"}),
        "b": ({"excluded": "duplicate"}, {}),
        "c": ({}, {"eye": "right"}),
        "d": ({}, {"reviewed": True, "pixel_size_um": 15}),
        "e": ({"failure": Failure("unreadable", "")}, {}),
    }
    for name, (first, second) in twins.items():
        study.add(f"{name}1", name, **first)
        study.add(f"{name}2", name, **second)
    write_table(tmp_path / "results.csv", table_of(study.run.columns, study.rows()))
    kept, by_rule = [row for row in rows(tmp_path).values() if row["status"] == "ok" and not row["excluded"]], {}
    for row in sorted(kept, key=lambda row: "edited" not in (row["mask_source"], row["anatomy_source"])):
        by_rule.setdefault(row["duplicate_of"] or row["image"], row["image"])
    counted = sorted(member.row.record.image for member in Cohort(study.rows()).members)
    assert counted == sorted(by_rule.values()) == ["a1", "b2", "c2", "d1", "e2"]
    assert "a1 identical to a2 counted a2 identical to a1 not counted" in study.text("Identical files")


def test_says_where_outliers_were_sought_and_what_came_of_it(study):
    for number in range(9):
        study.add(str(number))
    assert "vessel_density, tortuosity" in study.text("Outliers")
    assert "Too few photos" in study.text("Outliers")
    study.add("tenth")
    study.add("poor", values={"calibre_quality": "poor", "calibre_reason": "blurred", "avr": 9})
    assert "None, among the 11 photos" in study.text("Outliers")
    study.add("far", values={"avr": 9})
    assert "far avr is 9" in study.text("Outliers")


def test_the_methods_derive_each_number(study):
    study.add("a", eye=study.model.result.values["eye"])
    study.add("b", "a")
    study.add("c", excluded="Dense cataract")
    study.add("d", excluded="dense  Cataract")
    study.add("e", failure=Failure("damaged", ""))
    study.add("f", values={"calibre_quality": "poor", "calibre_reason": "blurred"}, reviewed=True)
    methods = study.text("Methods, to paste")
    for expected in (
        f"its default model (identifier {study.run.model[:8]})",
        "Of 6 photographs, we excluded 2 (Dense cataract: 2), 1 gave no result (damaged: 1)"
        " and 1 repeated another file, which left 2.",
        "Of the 2, 1 had no reliable AVR (blurred: 1), which left 1.",
        "reviewed for 1 of the 2",
        "No result was corrected",
        "For all 2, the pixel size was estimated",
    ):
        assert expected in methods
    assert "F1" not in methods


def test_each_kind_of_calibre_is_lost_for_its_own_reason(study):
    measured = study.model.result
    lost = {
        "zone_c_avr": Note(Code.NO_ZONE_C_CALIBRE, "in any words"),
        "avr": Note(Code.NO_CALIBRE, "in other words"),
        "temporal_avr": Note(Code.NO_TEMPORAL_CALIBRE, "in yet others"),
    }
    study.add("a")
    study.add("b")
    values = {name: value for name, value in measured.values.items() if name not in lost}
    study.records["b"] = replace(study.records["b"], result=replace(measured, values=values, notes=(*lost.values(),)))
    methods = study.text("Methods, to paste")
    for label, note in zip(("zone C AVR", "AVR", "temporal AVR"), lost.values(), strict=True):
        assert f"1 had no reliable {label} ({note.text}: 1)" in methods


def test_tables_give_micrometres_where_there_are_any(study):
    study.add("a")
    for heading in ("By subfolder", "By image size"):
        assert "crae_px crae_um" in study.text(heading)
        assert "estimated pixel size" in study.text(heading)
    study.records["a"] = replace(study.records["a"], pixel_size=None)
    assert "_um" not in study.text("By subfolder")


def test_the_summary_is_grouped(study):
    study.add("a")
    groups = dict(re.findall(r"<summary>([^<]*)</summary>(.*?)</details>", study.page(), re.DOTALL))
    assert max(table.count("<tr>") for table in groups.values()) < 30
    for group, column in (("Calibres", "artery_count"), ("Veins", "vein_density"), ("Zone C", "vein_density_zone_c")):
        assert [name for name, table in groups.items() if f">{column}<" in table] == [group]


@pytest.mark.parametrize("width_cm", [21, 21.59], ids=["A4", "Letter"])
def test_the_printed_page_loses_nothing(width_cm, study, browser):
    for number in range(12):
        study.add(
            f"a clinic with a long name/{number}.jpg", values={"crae_px": 12.345, "avr": 0.6789 + 9 * (not number)}
        )
    Path("page.html").write_text(study.page())
    browser.get(Path("page.html").resolve().as_uri())
    (options := PrintOptions()).page_width = width_cm
    options.shrink_to_fit = False
    pages = PdfReader(io.BytesIO(base64.b64decode(browser.print_page(options)))).pages
    text = unicodedata.normalize("NFKC", " ".join(page.extract_text() for page in pages))
    by_size = text.partition("By image size")[2].partition("Outliers")[0].split()
    assert {"avr", "temporal_avr", "zone_c_avr", "0.6789"} <= {*by_size}
    assert "vein_density_macula" in "".join(text.split())  # of a closed section
    assert "9.679" in text
    for own in (page.extract_text() for page in pages):
        assert "Distribution" in own or "_macula" not in own


def test_an_outlier_is_shown_with_its_arteries_and_veins(photos):
    defnet("segment", photos / "a.jpg", "--measure")
    record = (folder := ResultsFolder(Path("defnet-out"))).journal.read()["a.jpg"]
    usual = replace(record.result, values=record.result.values | {"avr": 0.3})
    with folder.journal.appending(None) as append:
        for name in map(str, range(12)):
            append(record.revised(image=name, digest=name, pixels=name, result=usual))
    defnet("report")
    outliers = Path("defnet-out/report.html").read_text().partition("The farthest outliers")[2]
    overlay = base64.b64decode(re.search(r'base64,([^"]*)" alt="Its vessels', outliers)[1])
    red, _, blue = np.asarray(Image.open(io.BytesIO(overlay)), int).transpose(2, 0, 1)
    assert np.mean(blue > red + 60) > 0.01
