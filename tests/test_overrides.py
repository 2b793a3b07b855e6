"""overrides.csv, as people and spreadsheets save it."""

from pathlib import Path

import pytest
from PIL import Image
from support import contents, defnet, refusal, rows

from defnet_deploy.errors import DefnetError
from defnet_deploy.results.overrides import Override, Overrides

PATH = Path("defnet-out/overrides.csv")
IMAGES = {"a.jpg", "visit 2/\xe9.jpg", "=b.jpg"}


def test_each_column_reaches_the_table_and_follows_renames(photos):
    defnet("segment", photos, "--measure")
    before = rows()
    PATH.write_text("Image;excluded;eye;pixel_size_um;fovea_x;fovea_y\na.jpg;=blink;OD;12,5;;\nb.jpg;;;;400;430\n")
    (photos / "a.jpg").rename(photos / "spare.jpg")
    (photos / "b.jpg").rename(photos / "a.jpg")
    assert "1 done, 2 resumed" in defnet("segment", photos)
    assert PATH.read_text().splitlines()[1:] == ["spare.jpg;=blink;OD;12,5;;", "a.jpg;;;;400;430"]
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


def test_another_photo_under_the_same_name_is_not_reviewed(photos, finished):
    PATH.write_text("image,excluded,reviewed\na.jpg,blink,yes\n")
    Image.open(photos / "a.jpg").rotate(20).save(photos / "a.jpg")
    assert "a.jpg has changed; check" in defnet("segment", photos)
    assert (rows()["a.jpg"]["excluded"], rows()["a.jpg"]["reviewed"]) == ("blink", "")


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
    assert Overrides.read(Path("o.csv"), IMAGES).by_image == {"visit 2/\xe9.jpg": Override(pixel_size_um=6.5)}


def test_rows_are_as_long_as_the_header_and_go_once_they_say_nothing():
    Path("o.csv").write_text("sep=;\nimage;eye\na.jpg;left\n\n'=b.jpg;R\n")
    overrides = Overrides.read(Path("o.csv"), IMAGES).with_override("a.jpg", Override(eye="left", reviewed=True))
    assert overrides.sheet.encode().decode().split() == ["sep=;", "image;eye;reviewed", "a.jpg;left;yes", "'=b.jpg;R;"]
    overrides = overrides.with_override("a.jpg", Override()).with_override("=b.jpg", Override(eye="left"))
    assert overrides.sheet.encode().decode().split() == ["sep=;", "image;eye;reviewed", "'=b.jpg;left;"]
    assert overrides.by_image == {"=b.jpg": Override(eye="left")}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"image,exclude\na.jpg,x", "it has image, exclude"),
        (b"image,eye\nc.jpg,left", "row 2: no photo is called 'c.jpg'"),
        (b"image,eye\n'=b.jpg,left\n=b.jpg,right", "row 3: =b.jpg is in row 2 too"),
        (b"image,excluded\na.jpg,FALSE", "leave it empty"),
        (b"image,excluded\na.jpg,#N/A", "leave it empty"),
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
        Overrides.read(Path("o.csv"), IMAGES)
