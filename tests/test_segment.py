"""Every photo in a folder is accounted for, and users' text stays text."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
from PIL import Image
from support import COUNTING_LEFTOVERS, PATIENT, correct_mask, defnet, dicom, encode, masks, read_mask, refusal, rows

from defnet_deploy.evaluation.metrics import dice
from defnet_deploy.imaging.decoding.limits import PixelBudget, admit


def test_outputs_match_the_api(photos, segmenter):
    output = defnet("segment", photos, "--backend", "cpu", "--save", "probability,overlay,fov")
    assert "Model: bundled" in output
    assert "3 done, 0 resumed, 0 failed" in output
    assert list(rows()) == ["a.jpg", "b.jpg", "visit 2/a.jpg"]
    for name, row in rows().items():
        expected = segmenter.segment(photos / name)
        assert (row["status"], row["width"], row["height"], row["quality"]) == ("ok", "840", "800", "good")
        assert np.array_equal(read_mask(f"defnet-out/{row['mask']}"), expected.mask)
        assert np.array_equal(read_mask(f"defnet-out/{row['fov']}"), expected.fov)
        clear = np.abs(expected.probability - expected.threshold) > 2 / 255
        assert np.array_equal(expected.mask[clear], expected.probability[clear] > expected.threshold)
        stored = np.asarray(Image.open(f"defnet-out/{row['probability']}")) / 255
        np.testing.assert_allclose(stored, expected.probability, atol=0.002)
        assert Image.open(f"defnet-out/{row['overlay']}").size == (840, 800)


def test_flips_give_a_mirrored_photo_the_mirrored_mask(rgb, clean):
    Path("photos").mkdir()
    Image.fromarray(rgb).save("photos/a.png")
    Image.fromarray(rgb[::-1, ::-1]).save("photos/b.png")
    disagreement = []
    for options in ((), ("--flips", "--overwrite")):
        defnet("segment", "photos", *options)
        upright, mirrored = (read_mask(f"defnet-out/{row['mask']}") for row in rows().values())
        disagreement.append(1 - dice(upright, mirrored[::-1, ::-1]))
    assert disagreement[1] < disagreement[0] / 2
    assert dice(upright, clean.mask) > 0.95


def test_bad_files_fail_and_litter_is_counted(photos):
    (photos / "cut.jpg").write_bytes((photos / "a.jpg").read_bytes()[:9000])
    (photos / "gone.jpg").symlink_to("nowhere")
    (photos / "loop").symlink_to(".")
    (photos / "up").symlink_to("..")
    (photos / "again").symlink_to("visit 2")
    os.mkfifo(photos / "pipe.jpg")
    (photos / "@eaDir").mkdir()
    for name in ("Thumbs.db", "._a.jpg", "@eaDir/a.jpg"):
        shutil.copy(photos / "a.jpg" if "a.jpg" in name else __file__, photos / name)

    output = defnet("segment", photos, status=1)
    causes = {name: row["error"].partition(":")[0] for name, row in rows().items()}
    assert causes == {"a.jpg": "", "b.jpg": "", "cut.jpg": "damaged", "gone.jpg": "unreadable", "visit 2/a.jpg": ""}
    assert rows()["cut.jpg"]["quality"] == rows()["cut.jpg"]["mask"] == ""
    for count in ("damaged: 1", "other files: 3", "repeated folders: 3", "hidden and system folders: 1"):
        assert count in output


def test_odd_names_stay_text_and_never_share_a_mask(photos):
    names = ["=1+1.jpg", "@x.jpg", "'q.jpg", "œil 右眼.JPG", "a.png", "A.jpg", "line\nbreak.jpg", "n" * 251 + ".jpg"]
    for name in (*names, os.fsdecode(b"caf\xe9.jpg")):
        shutil.copy(photos / "a.jpg", photos / name)
    (photos / "[bold]\x1b[31m.jpg").touch()

    output = defnet("segment", photos, status=1)
    assert r"[bold]\x1b[31m.jpg" in output
    assert {"'=1+1.jpg", "'@x.jpg", "''q.jpg", "œil 右眼.JPG", r"caf\xe9.jpg", r"line\x0abreak.jpg"} < rows().keys()
    assert len(masks()) == len({row["mask"].casefold() for row in rows().values() if row["mask"]}) == 12
    assert "0 done, 12 resumed" in defnet("segment", photos, status=1)


def test_no_output_has_a_name_that_windows_reserves(photos):
    for name in ("CON.png", "nul.v2.jpg", "aux/b.jpg", "visit./b.jpg", "CONTROL.jpg"):
        (photos / name).parent.mkdir(exist_ok=True)
        shutil.copy(photos / "a.jpg", photos / name)
    defnet("segment", photos)
    parts = [part for row in rows().values() for part in row["mask"].split("/")]
    assert not any(PureWindowsPath(part).is_reserved() or part.endswith(".") for part in parts)
    assert rows()["CONTROL.jpg"]["mask"] == "masks/CONTROL.jpg.png"


def test_a_result_does_not_change_when_its_array_is_reused(rgb, clean, segmenter):
    result = segmenter.segment(reused := rgb.copy())
    reused[:] = (0, 0, 255)
    assert result.quality == clean.quality


def test_a_finished_photo_leaves_memory_at_once(photos):
    Image.new("RGB", (800, 800)).save(photos / "blank.png")
    outputs = "overlay,probability,fov,arteries,veins,disc,segments"
    assert "left in memory: 0" in defnet(
        "segment", photos, "--regions", "--save", outputs, prelude=COUNTING_LEFTOVERS, status=1
    )
    correct_mask("a.jpg")
    assert "left in memory: 0" in defnet("report", prelude=COUNTING_LEFTOVERS)


def test_large_photos_take_turns_in_memory():
    budget, inside, most = PixelBudget(cores=2), [], []

    def decode(pixels):
        with budget.one_photo():
            admit(pixels, 1)
            inside.append(pixels)
            time.sleep(0.05)
            most.append(sum(inside))
            inside.remove(pixels)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(decode, [79_000_000, 8_000_000, 8_000_000] * 4))
    assert max(most) <= 80_000_000
    assert any(8_000_000 < total < 79_000_000 for total in most)


def test_several_inputs_are_named_from_their_common_parent(photos):
    shutil.copytree(photos / "visit 2", "other")
    defnet("segment", photos / "visit 2", "other", "other/a.jpg", photos / "b.jpg")
    assert list(rows()) == ["other/a.jpg", "photos/b.jpg", "photos/visit 2/a.jpg"]


def test_results_inside_the_input_are_not_read_back(photos):
    for out in ("out", "out", "second"):
        defnet("segment", photos, "-o", photos / out, "--save", "overlay")
        assert len(rows(photos / out)) == 3


@pytest.mark.parametrize("out", ["photos", "photos/visit 2"])
def test_inputs_are_never_written_to(out, photos):
    before = sorted(photos.rglob("*"))
    assert "-o" in refusal("segment", photos, "-o", out, "--overwrite")
    assert sorted(photos.rglob("*")) == before


def test_nothing_of_the_patient_reaches_an_output(rgb):
    captioned = rgb.copy()
    captioned[10:40, 10:150] = 255
    tags = Image.Exif()
    tags[0x010E] = PATIENT
    Path("in").mkdir()
    Path("in/1.2.840.1").write_bytes(dicom(captioned, PixelSpacing=[0.01, 0.01]))
    Path("in/tagged.jpg").write_bytes(encode(captioned, "JPEG", exif=tags, comment=PATIENT))
    output = defnet("segment", "in", "--save", "overlay,probability,fov", "--measure") + defnet("report")

    assert PATIENT not in output
    assert not any(PATIENT.encode() in path.read_bytes() for path in Path("defnet-out").rglob("*") if path.is_file())
    for row in rows().values():
        assert not np.asarray(Image.open(f"defnet-out/{row['overlay']}"))[10:40, 10:150].any()
    assert float(rows()["1.2.840.1"]["width_um"]) == pytest.approx(
        10 * float(rows()["1.2.840.1"]["width_px"]), rel=1e-3
    )
    assert rows()["tagged.jpg"]["width_um"] == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "does not exist"),
        (["empty"], "found no photo"),
        (["photos", "-o", "photos/a.jpg/out"], "cannot write"),
        (["photos", "--save", "masks"], "--save takes"),
        (["photos", "--shard", "0/2"], "I/N"),
        (["photos", "--pixel-size", "nan"], "above 0"),
        (["photos", "--pixel-size", "0.0065"], "give micrometres per pixel"),
        (["photos", "--model", "empty"], "not a model folder"),
    ],
)
def test_refuses_to_start_in_one_line(arguments, message, photos):
    Path("empty").mkdir()
    assert message in refusal("segment", *arguments)
    assert not Path("defnet-out").exists()


def test_imports_no_torch_and_opens_no_socket(photos):
    prelude = """
import atexit, os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        os._exit(9)
    if event == "import" and arguments[0] == "onnxruntime":
        print("telemetry off:", os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(watch)
atexit.register(lambda: print("torch:", "torch" in sys.modules))
"""
    output = defnet("segment", photos, "--backend", "cpu", "--measure", prelude=prelude)
    assert "telemetry off: 1" in output
    assert "torch: False" in output


def test_photos_beside_results_are_found_and_links_to_results_are_not(photos):
    defnet("segment", photos, "-o", ".", "--save", "overlay")
    (photos / "view").symlink_to("../overlays")
    defnet("segment", ".", "-o", "second")
    assert list(rows("second")) == ["photos/a.jpg", "photos/b.jpg", "photos/visit 2/a.jpg"]


def test_photos_need_no_extension(rgb):
    kinds = ["BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP"]
    for kind in kinds:
        Path(kind).write_bytes(encode(rgb[::2, ::2], kind))
    Path("notes").write_text("BMI, P6 and other notes")
    defnet("segment", ".")
    assert list(rows()) == kinds
