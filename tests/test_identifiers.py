"""Who each photo shows, by a pattern or by a table as people save it."""

from pathlib import Path

import pytest

from defnet_deploy.errors import DefnetError
from defnet_deploy.results.study.identifiers import from_pattern, from_table
from defnet_deploy.results.study.visits import read_visits


def plain(identifiers):
    return {image: (participant, eye, visit.label) for image, (participant, eye, visit) in identifiers.by_image.items()}


@pytest.mark.parametrize(
    ("pattern", "image", "expected"),
    [
        ("{participant}_{eye}_{visit}", "site/P_007_od_02.JPG", ("P_007", "right", "02")),
        ("{participant}_{eye}_{visit}.jpg", "007_Left_1.png", ("007", "left", "1")),
        ("{participant}_{visit}", "a_b_2024_01_05.ppm.gz", ("a_b", None, "2024-01-05")),
        ("*/{participant}/V{visit}/*", "clinic/=1+1/V3/x.dcm", ("=1+1", None, "3")),
        ("{participant}_*", "12_left_0001.jpg", ("12", None, "")),
        ("Image_{participant}{eye}", "Image_01L.jpg", ("01", "left", "")),
        ("{participant}_{eye}_{visit}", "007_OU_1.jpg", None),
        ("*/{participant}/*", "007/a.jpg", None),
    ],
)
def test_a_pattern_reads_the_end_of_a_path(pattern, image, expected):
    assert plain(from_pattern(pattern, [image])).get(image) == expected


@pytest.mark.parametrize(
    "pattern", ["{eye}", "{participant}_{id}", "{participant}{visit}", "{participant}_{eye", "*{participant}"]
)
def test_a_pattern_that_cannot_be_meant_is_refused(pattern):
    with pytest.raises(DefnetError, match="--names needs"):
        from_pattern(pattern, [])


@pytest.mark.parametrize(
    "in_order",
    [
        ["-1", "0,5", "2", "10"],
        ["20191231", "20200102", "20201019"],
        ["2023-12-01", "2024/1/5", "2024-01-06 00:00:00", "2024-10-01T08:30"],
        ["02.01.2024", "13.01.2024", "01.02.2024"],
        ["1/2/2024", "1/13/2024", "2/1/2024"],
        ["5 Dec 2023", "Jan 5, 2024", "05-April-2024"],
    ],
)
def test_visits_sort_as_numbers_or_dates(in_order):
    visits = read_visits(in_order)
    assert sorted(visits, key=visits.get) == in_order


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.jpg,1,01/02/2024", "could have its day or its month first"),
        ("a.jpg,1,13/02/2024\nb.jpg,1,02/14/2024", "day first, and others their month"),
        ("a.jpg,1,03042024\nb.jpg,1,1152025", "a date with its year last"),
        ("a.jpg,1,24-02-13", "neither a number nor a date"),
        ("a.jpg,1,2024-02-30", "neither a number nor a date"),
        ("a.jpg,1,baseline", "'baseline' is neither"),
        ("a.jpg,1,1\nb.jpg,1,2024-02-03", "mix numbers and dates"),
        ("a.jpg,1,1\na.jpg,2,1", "row 3: an earlier row says otherwise"),
        ("a.jpg,1.23457E+11,1", "a spreadsheet has rounded"),
    ],
)
def test_what_is_ambiguous_in_a_table_is_named(rows, message):
    Path("ids.csv").write_text(f"image,participant,visit\n{rows}\n")
    with pytest.raises(DefnetError, match=message):
        from_table(Path("ids.csv"), ["a.jpg", "b.jpg"])


def test_a_column_that_is_nearly_visit_is_not_passed_over():
    Path("ids.csv").write_text("image,participant,visit_date\na.jpg,1,2024-01-01\n")
    with pytest.raises(DefnetError, match="call it visit"):
        from_table(Path("ids.csv"), ["a.jpg"])


def test_a_table_as_it_is_really_saved():
    lines = (
        "Image;Age;Participant;Eye;Visit",
        "v 1\\a.jpg;61;007;OD;1",
        "b.jpg;;'008;NA;1,0",
        "c.jpg;;9;L;",
        "d.jpg;;9;L;2",
    )
    Path("ids.csv").write_bytes("\r\n".join((*lines, ";;;;")).encode("utf-8-sig"))
    found = from_table(Path("ids.csv"), ["v 1/a.jpg", "b.jpg", "c.jpg"])
    assert (plain(found), found.unknown) == (
        {"v 1/a.jpg": ("007", "right", "1"), "b.jpg": ("008", None, "1")},
        ["d.jpg"],
    )
