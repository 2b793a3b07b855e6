"""overrides.csv, as people and spreadsheets save it."""

import time
from pathlib import Path

import pytest
from PIL import Image
from support import contents, defnet, refusal, rows

from defnet_deploy.errors import DefnetError
from defnet_deploy.results.overrides import read_overrides, row_key

PATH = Path("defnet-out/overrides.csv")


def test_each_column_reaches_the_table_and_follows_renames(photos):
    defnet("segment", photos, "--measure")
    before = rows()
    PATH.write_text("Image;excluded;eye;pixel_size_um;fovea_x;fovea_y\na.jpg;=blink;OD;12,5;;\nb.jpg;;;;400;430\n")
    (photos / "a.jpg").rename(photos / "spare.jpg")
    (photos / "b.jpg").rename(photos / "a.jpg")
    assert "1 done, 2 resumed" in defnet("segment", photos)
    assert PATH.read_text().splitlines()[1:] == ["a.jpg;=blink;OD;12,5;;", "b.jpg;;;;400;430"]
    moved, placed, untouched = (rows()[name] for name in ("spare.jpg", "a.jpg", "visit 2/a.jpg"))
    assert (moved["excluded"], moved["eye"], moved["pixel_size_source"]) == ("'=blink", "right", "given")
    assert float(moved["crve_um"]) == pytest.approx(12.5 * float(before["a.jpg"]["crve_px"]), rel=1e-3)
    assert (placed["fovea_x"], placed["fovea_y"], placed["anatomy_source"]) == ("400", "430", "edited")
    assert placed["disc_fovea_px"] != before["b.jpg"]["disc_fovea_px"]
    assert untouched == before["visit 2/a.jpg"]


@pytest.mark.parametrize("command", [("segment", "photos", "--overwrite"), ("measure",), ("report",)])
def test_a_bad_row_is_named_before_anything_changes(command, finished):
    PATH.write_text("image,eye\na.jpg,left\n\nb.jpg,both\n")
    before = {path: file for path, file in contents().items() if path.suffix != ".lock"}
    assert "overrides.csv, row 4: eye must be left or right" in refusal(*command)
    assert {path: file for path, file in contents().items() if path.suffix != ".lock"} == before


def test_an_unknown_photo_stops_the_command_and_one_that_is_not_found_yet_waits(photos, finished):
    PATH.write_text("image,excluded\nc.jpg,blink\n")
    assert "row 2: no photo is called 'c.jpg'" in refusal("report")
    Image.open(photos / "a.jpg").rotate(20).save(photos / "c.jpg")
    assert "Not applied until `defnet segment` has read the photo: overrides.csv, row 2" in defnet("report")
    defnet("segment", photos)
    assert rows()["c.jpg"]["excluded"] == "blink"


def test_a_row_is_for_the_photo_that_had_the_name_when_it_was_saved(photos, finished):
    PATH.write_text("image,excluded,reviewed\na.jpg,blink,yes\n")
    time.sleep(0.05)  # Files' times are this coarse.
    for name in ("a.jpg", "b.jpg"):
        Image.open(photos / name).rotate(20).save(photos / name)
    assert "entered for another photo of that name: overrides.csv, row 2, a.jpg, excluded" in defnet("segment", photos)
    assert (rows()["a.jpg"]["excluded"], rows()["a.jpg"]["reviewed"]) == ("", "")

    Image.open(photos / "b.jpg").rotate(20).save(photos / "b.jpg")
    time.sleep(0.05)
    PATH.write_text("image,excluded\nb.jpg,dark\n")
    defnet("segment", photos)
    assert rows()["b.jpg"]["excluded"] == "dark"


def test_emptying_a_cell_takes_it_back_and_a_column_of_notes_is_allowed(finished):
    PATH.write_text("image,excluded,my notes\na.jpg,1,ask the clinic\nb.jpg,dark,\n")
    assert "a column of your own in overrides.csv: my notes" in defnet("report")
    PATH.write_text("image,excluded,my notes\na.jpg,,ask the clinic\nb.jpg,dark,\n")
    assert "Taken back, since its cell has left overrides.csv: excluded of a.jpg" in defnet("report")
    assert [row["excluded"] for row in rows().values()] == ["", "dark", ""]
    PATH.write_text("image,excluded\n")
    defnet("report")
    assert not rows()["b.jpg"]["excluded"]


def test_a_table_that_is_moved_away_takes_nothing_back_and_changes_nothing_on_its_return(photos, finished):
    PATH.write_text("image,excluded\na.jpg,cataract\n")
    for old, new in (("a.jpg", "spare"), ("b.jpg", "a.jpg"), ("spare", "b.jpg")):
        (photos / old).rename(photos / new)
    assert "(it stays with b.jpg)" in defnet("segment", photos)
    PATH.rename("away")
    assert "overrides.csv is missing" in defnet("report")
    assert rows()["b.jpg"]["excluded"] == "cataract"
    Path("away").rename(PATH)
    defnet("withdraw", finished, "a.jpg")
    assert (rows()["b.jpg"]["excluded"], PATH.read_text()) == ("cataract", "image,excluded\na.jpg,cataract\n")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffimage,pixel_size_um\r\nvisit 2/\xe9.jpg,6.5\r\n,\r\n",
        'sep=;\n"image";"pixel_size_um";;\n"visit 2\\e\u0301.jpg";6,5;;\n',
        "\n PIXEL_SIZE_UM \timage\teye\r6.5E0\t./visit 2/\xe9.jpg ",
    ],
)
def test_a_file_as_it_is_really_saved(text):
    Path("o.csv").write_bytes(text.encode())
    assert read_overrides(Path("o.csv")).rows[row_key("visit 2/\xe9.jpg")].cells == {"pixel_size_um": 6.5}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"image,exclude\na.jpg,x", "call it excluded"),
        (b"file,eye\na.jpg,left", "needs the column image"),
        (b"image,eye\n'=b.jpg,left\n=b.jpg,right", "row 3: =b.jpg is in row 2 too"),
        *(
            (f"image;excluded\na.jpg;{cell}".encode(), "leave it empty")
            for cell in ("FALSE", "FALSCH", "Faux", "0.0", "0,00", "-", "\u2013", "--", "?", "#N/A", "#WERT!", "<NA>")
        ),
        (b"image,excluded\na.jpg,dark, blurred", "stands in no column"),
        (b'image,excluded\na.jpg,"dark\n=b.jpg,x', "quotation marks"),
        (b'image,pixel_size_um\na.jpg,"6,500"', "must be a number"),
        (b"image,pixel_size_um\na.jpg,nan", "must be a number"),
        (b"image,fovea_x\na.jpg,5", "both fovea_x and fovea_y"),
        ("image,excluded\na.jpg,\xe9".encode("cp1252"), "CSV UTF-8"),
        ("image,eye\na.jpg,left".encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(content, message):
    Path("o.csv").write_bytes(content)
    with pytest.raises(DefnetError, match=message):
        read_overrides(Path("o.csv"))
