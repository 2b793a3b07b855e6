"""`defnet study`: participants, change between visits, and filing."""

import csv
import io
import json
import shutil
from pathlib import Path

import cv2
import msgspec
import numpy as np
import pytest
from PIL import Image
from reviewing import review  # noqa: F401
from support import COUNTING_LEFTOVERS, PHOTO, contents, correct_mask, defnet, narrowed_arteries, refusal, rows, traces

from defnet_deploy import DefnetError, compare
from defnet_deploy.results.folder import ResultsFolder

OUT, PATTERN = Path("defnet-out"), "{participant}_{eye}_{visit}"


def retaken(rgb, degrees, scale=1.0):
    """Through the same aperture, a little turned, and on a sensor of another size."""
    inside = (rgb.max(axis=2, keepdims=True) > 20).astype(np.uint8)
    turn = cv2.getRotationMatrix2D((rgb.shape[1] / 2, rgb.shape[0] / 2), degrees, 1)
    turned = cv2.warpAffine(rgb, turn, rgb.shape[1::-1], flags=cv2.INTER_LANCZOS4) * inside
    return cv2.resize(turned, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)


@pytest.fixture(scope="module")
def eyes(segmenter):
    """Two left eyes; a mirrored one serves as a right eye."""
    mine = segmenter.segment(Path(__file__).parent.parent / "examples/retina.jpg", anatomy=True)
    return mine, np.asarray(Image.open(PHOTO))


@pytest.fixture(scope="module")
def measured(tmp_path_factory, eyes):
    folder, (mine, other) = tmp_path_factory.mktemp("study"), eyes
    rgb = mine.canvas.photo.full_size()
    (folder / "photos").mkdir()
    for name, pixels in {
        "007_OS_2": rgb,
        "007_OS_10": retaken(narrowed_arteries(mine, 0.9), 4),
        "007_OD_2": retaken(rgb, 2)[:, ::-1],
        "007_OD_10": retaken(rgb, -3, 0.8)[:, ::-1],
        "8_OS_1": retaken(rgb, 1)[::-1],
        "8_OS_2": retaken(rgb, -1)[::-1],
        "8_OS_3": retaken(rgb, 6),
        "9_OD_1": retaken(rgb, 3),
        "notes": other,
    }.items():
        Image.fromarray(pixels).save(folder / f"photos/{name}.jpg", quality=95)
    defnet("segment", "photos", "--measure", cwd=folder)
    return folder


@pytest.fixture
def folder(measured, tmp_path):
    shutil.copytree(measured, tmp_path, dirs_exist_ok=True)
    copy = ResultsFolder(OUT)
    copy.journal.write_run(msgspec.structs.replace(copy.read_run(), input=str(tmp_path / "photos")))
    return copy


def table(name, *keys):
    with (OUT / name).open(newline="", encoding="utf-8") as file:
        return {tuple(row[key] for key in keys): row for row in csv.DictReader(file)}


def participants():
    return table("participants.csv", "participant", "visit")


def changes():
    return table("changes.csv", "participant", "eye", "visit_after")


def strangers():
    return [image for image, row in rows().items() if "vessels" in row["filing_note"]]


def mean(column, *images):
    return pytest.approx(np.mean([float(rows()[f"{image}.jpg"][column]) for image in images]), rel=1e-3)


def test_a_folder_gives_its_participants_changes_and_doubts(folder):
    before = contents()
    assert "Would compare: 007, left eye, 2 photos" in defnet("study", "--names", PATTERN, "--dry-run")
    assert contents() == before
    assert "the pattern misses it: notes.jpg" in defnet("study", OUT, "--names", PATTERN)

    assert list(participants()) == [("007", "2"), ("007", "10"), ("8", "1"), ("8", "2"), ("8", "3"), ("9", "1")]
    first, later = participants()["007", "2"], participants()["007", "10"]
    assert (first["photos"], first["eyes"], float(first["crve_px"])) == (
        "2",
        "both",
        mean("crve_px", "007_OS_2", "007_OD_2"),
    )
    assert (later["crve_px"], float(later["avr"])) == ("", mean("avr", "007_OS_10", "007_OD_10"))
    assert "differ in scale" in later["note"]

    narrower, unchanged = changes()["007", "left", "10"], changes()["007", "right", "10"]
    assert (narrower["image_before"], narrower["same_eye"]) == ("007_OS_2.jpg", "yes")
    assert -12 < float(narrower["artery_change_pct"]) < -7 < -float(narrower["artery_margin_pct"])
    assert abs(float(narrower["vein_change_pct"])) < 2
    assert all(abs(float(unchanged[f"{kind}_change_pct"])) < 2 for kind in ("artery", "vein", "avr"))

    assert {image: row["filing_note"][:20] for image, row in rows().items() if row["filing_note"]} == {
        "8_OS_3.jpg": "its vessels do not m",
        "9_OD_1.jpg": "it shows a left eye,",
    }
    assert [(each["same_eye"], each["avr_change_pct"]) for each in (changes()["8", "left", "3"],)] == [("no", "")]
    assert (participants()["8", "3"]["avr"], participants()["8", "3"]["note"]) == (
        "",
        "every photo is left out (filing in doubt)",
    )

    defined = table("columns.csv", "table", "column")
    for name, row in (("results.csv", rows()["notes.jpg"]), ("participants.csv", first), ("changes.csv", narrower)):
        assert [column for own, column in defined if own == name] == list(row)
    defnet("study", "--eyes", "right", "--json", "counts.json")
    assert json.loads(Path("counts.json").read_text())["eyes_compared"] == 0
    assert float(participants()["007", "10"]["crve_px"]) == mean("crve_px", "007_OD_10")
    assert float(participants()["8", "1"]["crve_px"]) == mean("crve_px", "8_OS_1")


def test_python_compares_as_the_command_does(folder, segmenter):
    defnet("study", "--names", PATTERN)
    before, after = (segmenter.segment(f"photos/007_OS_{visit}.jpg", anatomy=True) for visit in (2, 10))
    row, found = changes()["007", "left", "10"], compare(before, after)
    for name, value in found.values().items():
        assert value == (row[name] if isinstance(value, str) else pytest.approx(float(row[name]), abs=0.01))
    assert compare(after, before) == found.reversed()
    with pytest.raises(DefnetError, match="anatomy=True"):
        compare(before, segmenter.segment("photos/notes.jpg"))


def test_blur_is_no_change_and_a_poor_photo_is_no_other_eye(eyes, segmenter):
    mine, other = eyes
    rgb, inside = mine.canvas.photo.full_size(), mine.fov[..., None]
    soft, ruined = (segmenter.segment(cv2.GaussianBlur(rgb, (0, 0), size) * inside, anatomy=True) for size in (3.2, 14))
    assert soft.anatomy.measurements.crae_px > 1.03 * mine.anatomy.measurements.crae_px
    assert all(abs(change.percent) < min(2.5, change.margin_percent) for change in compare(mine, soft).changes.values())
    assert len(compare(mine, soft).changes) == 3
    stranger = segmenter.segment(other, anatomy=True)
    assert (compare(mine, stranger).same_eye, compare(ruined, stranger).same_eye) == ("no", "unknown")


def test_a_narrower_field_is_no_change(eyes, segmenter):
    rgb = eyes[0].canvas.photo.full_size()
    aperture = cv2.circle(np.zeros(rgb.shape[:2], np.uint8), (470, 690), 450, 1, cv2.FILLED)
    found = compare(eyes[0], segmenter.segment(rgb * aperture[..., None], anatomy=True))
    assert [abs(change.percent) < 2.5 for change in found.changes.values()] == [True] * 3


def test_it_follows_corrections_exclusions_and_new_photos(folder, eyes):
    assert "left in memory: 0" in defnet("study", "--names", PATTERN, prelude=COUNTING_LEFTOVERS)
    before = changes()
    correct_mask("007_OS_10.jpg")
    (OUT / "overrides.csv").write_text("image,excluded\n8_OS_2.jpg,blink\n")
    defnet("report")
    assert changes()["007", "left", "10"] != before["007", "left", "10"]
    assert changes()["007", "right", "10"] == before["007", "right", "10"]
    assert changes()["8", "left", "3"]["visit_before"] == "1"
    assert strangers() == ["8_OS_3.jpg"]  # The excluded photo still vouches for the one that it matches.

    Image.fromarray(retaken(eyes[0].canvas.photo.full_size(), 8)).save("photos/8_OS_4.jpg", quality=95)
    defnet("segment", "photos")
    assert changes()["8", "left", "4"]["same_eye"] == "yes"
    assert strangers() == ["8_OS_1.jpg", "8_OS_3.jpg", "8_OS_4.jpg"]  # Two against two.
    (OUT / "overrides.csv").write_text("image,excluded\n8_OS_2.jpg,blink\n8_OS_1.jpg,wrong person\n")
    defnet("report")
    assert strangers() == []


def test_a_grader_sees_a_misfiled_photo_first_and_only_then_can_accept_it(folder, review):  # noqa: F811
    (OUT / "overrides.csv").write_text("image,reviewed\n8_OS_3.jpg,yes\n")
    defnet("study", "--names", PATTERN)
    server = review()
    assert server.names()[:2] == server.names("show=filing") == ["8_OS_3.jpg", "9_OD_1.jpg"]
    assert server.view("8_OS_3.jpg")["reasons"][0].startswith("Filed under 8, visit 3: its vessels")
    server.edit(server.view("8_OS_3.jpg"), "accept")
    assert "Filed under" not in str(server.edit(server.view("9_OD_1.jpg"), "eye", eye="left")["reasons"])
    server.edit(server.view("007_OS_2.jpg"), "exclude", reason="blink")
    server.stop()
    assert float(participants()["8", "3"]["avr"]) == mean("avr", "8_OS_3")
    assert (participants()["9", "1"]["eyes"], participants()["007", "2"]["eyes"]) == ("left", "right")
    assert ("007", "left", "10") not in changes()


@pytest.mark.parametrize("way", ["shards", "Ray"])
def test_many_machines_give_the_same_tables(way, folder):
    shutil.copytree(OUT, "alone")
    defnet("study", "alone", "--names", PATTERN)
    if way == "shards":
        defnet("study", "--names", PATTERN, "--shard", "1/2")
        assert "not compared yet" in (OUT / "changes.csv").read_text()
        assert all(not row["avr"] for row in participants().values() if "not been matched" in row["note"])
        defnet("study", "--shard", "2/2")
    else:
        defnet("study", "--names", PATTERN, "--ray", "local")
    for name in ("participants.csv", "changes.csv", "results.csv"):
        assert (OUT / name).read_text() == Path("alone", name).read_text()


def test_withdrawing_a_participant_leaves_nothing_of_them(folder):
    Path("ids.csv").write_text(
        "image;participant;visit\n" + "".join(f"{name};p{name[0]}x;{name[-5]}\n" for name in rows() if "_" in name)
    )
    defnet("study", "--ids", "ids.csv")
    before, pairs = participants(), len(folder.study.read_pairs())
    assert "no participant is called p7x" in refusal("withdraw", OUT, "--participant", "p7x")
    assert "Withdrawn, and erased: 3" in defnet("withdraw", OUT, "--participant", "p8x")
    assert traces("p8x") == traces("8_OS") == []
    assert participants() == {key: row for key, row in before.items() if key[0] != "p8x"}
    assert len(folder.study.read_pairs()) == 2 < pairs


def test_a_photo_that_is_filed_twice_or_cannot_be_read_gives_no_value(folder):
    shutil.copy("photos/007_OS_2.jpg", "photos/7_OS_1.jpg")
    defnet("segment", "photos")
    Path("photos").rename("away")
    assert "different participants: 007 and 7" in defnet("study", "--names", PATTERN, status=1)
    assert not any(row["avr"] for row in participants().values())
    Path("away").rename("photos")
    (OUT / "overrides.csv").write_text("image,reviewed\n007_OS_2.jpg,yes\n")
    defnet("study")
    assert (participants()["007", "2"]["eyes"], participants()["7", "1"]["avr"]) == ("right", "")
    assert (changes()["007", "left", "10"]["same_eye"], changes()["007", "left", "10"]["avr_change_pct"]) == ("yes", "")
    defnet("withdraw", OUT, "7_OS_1.jpg")
    assert (participants()["007", "2"]["eyes"], bool(changes()["007", "left", "10"]["avr_change_pct"])) == (
        "both",
        True,
    )


def test_the_earlier_visit_is_shown_aligned(folder, review):  # noqa: F811
    defnet("study", "--names", PATTERN)
    server = review()
    assert [server.view(f"007_OD_{visit}.jpg")["earlier_visit"] for visit in (2, 10)] == ["", "Visit 2"]
    pictures = (
        server.ask(f"/api/photos/{server.ids['007_OD_10.jpg']}/{name}").content for name in ("picture", "earlier")
    )
    now, before = (
        np.asarray(Image.open(io.BytesIO(each)))[200:-200, 200:-200, 1].astype(np.float32) for each in pictures
    )
    details = [(each - cv2.GaussianBlur(each, (0, 0), 6)).ravel() for each in (now, before)]
    assert np.corrcoef(details)[0, 1] > 0.9


def test_the_report_counts_participants(folder, browser):
    defnet("study", "--names", PATTERN)
    defnet("report")
    browser.get((OUT / "report.html").resolve().as_uri())
    assert [each.text for each in browser.find_elements("css selector", "#participant-flow b")][:3] == ["3", "2", "2"]
    assert "avr ratio 2" in browser.find_element("id", "participants").text
    assert "Their ratio 3" in browser.find_element("id", "changes").text
    methods = browser.find_element("id", "methods").text
    assert all(part in methods for part in ("of 3 participants, apart from 1", "2 seemed misfiled", "were 4 pairs"))


def test_says_what_it_lacks(finished):
    assert "has not been measured; run `defnet measure" in refusal("study", "--names", PATTERN)
    defnet("measure")
    assert "either --names" in refusal("study")
    assert "names none of the photos. They are named as in results.csv, such as a.jpg" in refusal(
        "study", "--names", PATTERN
    )
    assert not (finished / "participants.csv").exists()
