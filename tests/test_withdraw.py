"""`defnet withdraw` erases one patient, and touches no one else."""

import shutil
from pathlib import Path

import msgspec
from PIL import Image
from support import contents, correct_mask, defnet, kept_drawings, refusal, rows, traces, with_comment

from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.naming import name_digest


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

    output = defnet("withdraw", "defnet-out", "visit 2/", status=1)  # No one can vouch for an edited table.
    assert "photo itself is yours to delete" in output
    assert (output.count("Not erased"), len(kept_drawings())) == (1, 1)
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


def test_a_photo_that_no_run_has_seen_stays_out_and_so_does_one_with_other_tags(photos, finished):
    Image.open(photos / "a.jpg").rotate(20).save(photos / "visit 2/unseen.jpg")
    assert "Withdrawn, and erased: 2;" in defnet("withdraw", finished, "visit 2")
    (photos / "anonymous.jpg").write_bytes(with_comment(photos / "visit 2/unseen.jpg"))
    for _ in range(2):
        assert "Withdrawn earlier, and so left out: 3" in defnet("segment", photos)
        assert (list(rows()), traces("anonymous")) == (["a.jpg", "b.jpg"], [])


def test_a_row_that_comes_back_with_an_older_overrides_file_is_named(photos, finished):
    (finished / "overrides.csv").write_text(older := "image,excluded\na.jpg,blink\nb.jpg,drusen\n")
    defnet("withdraw", finished, "b.jpg")
    assert "b.jpg" not in (finished / "overrides.csv").read_text()
    (finished / "overrides.csv").write_text(older)
    assert "Withdrawn, but back in your table; delete the row: overrides.csv, row 3, b.jpg" in defnet("report")
    assert [path.name for path in traces("drusen")] == ["overrides.csv"]
    assert rows()["a.jpg"]["excluded"] == "blink"
    Image.open(photos / "a.jpg").rotate(20).save(photos / "b.jpg")
    assert "back in your table" in defnet("segment", photos)
    assert not rows()["b.jpg"]["excluded"]


def test_a_former_name_is_refused_and_a_new_one_that_no_run_has_seen_will_do(photos, finished):
    correct_mask("visit 2/a.jpg")
    (photos / "visit 2").rename(photos / "later")
    defnet("segment", photos)
    assert "is now called later/a.jpg" in refusal("withdraw", finished, "visit 2")
    (photos / "later/a.jpg").rename(photos / "z.jpg")
    defnet("withdraw", finished, "z.jpg")
    defnet("segment", photos)
    assert (list(rows()), kept_drawings()) == (["a.jpg", "b.jpg"], [])


def test_every_file_that_we_did_not_write_is_named(finished):
    table, mine = (
        (finished / "results.csv").read_text(),
        [finished / f"analysis/{number}/t.txt" for number in range(25)],
    )
    for path in (mine := [*mine, finished / "journal/diary.txt", finished / "masks/Thumbs.db"]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(table, encoding="utf-16")
    for options, status in (("--dry-run",), 0), ((), 1):
        output = defnet("withdraw", finished, "b.jpg", *options, status=status)
        assert [
            line.partition(": ")[2]
            for line in output.splitlines()
            if "/defnet-out/" in line and "Would erase" not in line
        ] == sorted(map(str, mine))


def test_a_table_that_we_set_aside_is_cleaned_and_needs_no_one(photos, finished):
    later = (
        "import msgspec, defnet_deploy.results.runs as runs;"
        "runs.DEFINITIONS = msgspec.structs.replace(runs.DEFINITIONS, dicom=99)"
    )
    defnet("segment", photos, prelude=later)
    for name in ("a.jpg", "b.jpg"):
        defnet("withdraw", finished, name, prelude=later)
    assert list(rows(next(finished.glob("set-aside/*")))) == ["visit 2/a.jpg"]


def test_a_fifth_of_10_000_rows_goes_in_seconds(finished):
    record = ResultsFolder(finished).journal.read()["a.jpg"]
    with (finished / "journal/1-of-2.jsonl").open("wb") as journal:
        for name in (f"clinic-{number % 5}/{number}.jpg" for number in range(10_000)):
            journal.write(
                msgspec.json.encode(record.revised(image=name, stem=name, digest=name_digest(name[::-1]), pixels=""))
                + b"\n"
            )
    (finished / "overrides.csv").write_text(
        "image,eye\n" + "".join(f"clinic-{n % 5}/{n}.jpg,L\n" for n in range(10_000))
    )
    defnet("withdraw", finished, "b.jpg")
    with (finished / "results.csv").open("a") as table:
        table.write("a remark")
    shutil.copy(finished / "results.csv", finished / "copy.csv")
    defnet("withdraw", finished, "clinic-3", status=1, timeout=60)
    assert (len(rows()), [path.name for path in traces("clinic-3")]) == (8002, ["copy.csv"])
