"""`defnet withdraw` erases one patient, and touches no one else."""

import shutil
from pathlib import Path

from support import contents, correct_mask, defnet, refusal, rows, traces


def test_nothing_of_the_patient_stays_and_no_other_row_or_file_changes(photos):
    defnet("segment", photos, "--measure", "--save", "overlay,disc,segments")
    for image in ("a.jpg", "visit 2/a.jpg"):
        correct_mask(image)
    Path("defnet-out/overrides.csv").write_text("image,excluded\nvisit 2/a.jpg,blink\nb.jpg,dark\n")
    with Path("defnet-out/overlays/visit 2/a.jpg.jpg").open("ab") as overlay:
        overlay.write(b"annotated")
    with Path("defnet-out/results.csv").open("a") as table:
        table.write("a remark")
    defnet("measure")
    defnet("report")
    Path("defnet-out/masks/visit 2/unrecorded.jpg.png").write_bytes(b"left by a killed run")
    assert len([path for path in traces("visit 2") if "set-aside" in path.parts and path.is_file()]) == 2
    before, theirs = rows(), {path: file for path, file in contents().items() if ".jpg." in path.name}

    assert "photo itself is yours to delete" in defnet("withdraw", "defnet-out", "visit 2/")
    del before["visit 2/a.jpg"]
    assert (traces("visit 2"), rows()) == ([], before)
    assert {path: file for path, file in theirs.items() if "visit 2" not in path.parts}.items() <= contents().items()
    assert "a remark" in next(Path("defnet-out").glob("set-aside/*/results.csv")).read_text()

    (photos / "visit 2").rename(photos / "returned")
    for options in ((), ("--overwrite",)):
        assert "Withdrawn earlier, and so left out: 1" in defnet("segment", photos, *options)
        assert (traces("returned"), rows()) == ([], before)


def test_what_cannot_be_erased_is_named(photos):
    shutil.copy(photos / "b.jpg", photos / "twin.jpg")
    defnet("segment", photos)
    defnet("report")
    with Path("defnet-out/report.html").open("a") as page:
        page.write("a remark")
    Path("defnet-out/masks/b.jpg.xcf").write_text("layers")
    output = defnet("withdraw", "defnet-out", photos / "b.jpg", status=1)
    left = [path for path in traces("b.jpg") if path.is_file()]
    assert len(left) == 2
    assert all(f"Not erased, and may hold them: {path.absolute()}" in output for path in left)
    assert "and kept: twin.jpg" in output
    assert "3 resumed" in defnet("segment", photos)
    assert list(rows()) == ["a.jpg", "twin.jpg", "visit 2/a.jpg"]


def test_a_path_that_matches_nothing_erases_nothing(finished):
    for path in ("a", "visit", "", ".", "..", "c.jpg"):
        assert "no photo or subfolder is called" in refusal("withdraw", finished, "b.jpg", path)
    assert len(rows()) == 3


def test_set_aside_tables_lose_the_right_rows_whatever_the_photos_were_called(photos, finished):
    before = rows()
    with (finished / "results.csv").open("a") as table:
        table.write("a remark")
    defnet("report")
    shutil.copy(finished / "results.csv", finished / "results - Copy.csv")
    for old, new in (("a.jpg", "spare"), ("b.jpg", "a.jpg"), ("spare", "b.jpg")):
        (photos / old).rename(photos / new)
    defnet("segment", photos)
    assert "results - Copy.csv" in defnet("withdraw", finished, "b.jpg", status=1)
    kept = rows(next(finished.glob("set-aside/*")))
    assert ("a.jpg" in kept, kept["b.jpg"]) == (False, before["b.jpg"])


def test_anothers_new_correction_does_not_get_the_models_values(photos):
    defnet("segment", photos, "--measure")
    correct_mask("a.jpg")
    defnet("withdraw", "defnet-out", "b.jpg")
    assert (rows()["a.jpg"]["mask_source"], rows()["a.jpg"]["vessel_density"]) == ("edited", "")
