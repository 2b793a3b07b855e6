"""`--save dicom`, before an independent validator and a real archive."""

import io
import json
import shutil
import socket
import subprocess
import urllib.request
from pathlib import Path

import highdicom
import numpy as np
import pydicom
import pytest
from pydicom import uid
from support import correct_mask, defnet, dicom, encode, read_mask, rows

NAME = "PLACEHOLDER^Ñæ目"
OUTPUTS = ("mask", "arteries", "veins", "disc")


def program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or pytest.skip(f"{name} is not installed")


@pytest.fixture
def segmented(rgb):
    """The sides are odd, so that frames do not end on a byte."""
    Path("in").mkdir()
    study = {"StudyInstanceUID": uid.generate_uid(), "SeriesInstanceUID": uid.generate_uid(), "PatientID": "0001"}
    patient = {"SpecificCharacterSet": "ISO_IR 192", "PatientName": NAME, "Laterality": "L"}
    Path("in/eye.dcm").write_bytes(dicom(rgb[1:, 3:], **patient, **study))
    Path("in/no-study.dcm").write_bytes(dicom(rgb))
    Path("in/plain.jpg").write_bytes(encode(rgb, "JPEG"))
    assert "identifiers" in defnet("segment", "in", "--save", "dicom,arteries,veins,disc")
    return Path("defnet-out", rows()["eye.dcm"]["dicom"])


def saved_masks():
    return [read_mask(Path("defnet-out", rows()["eye.dcm"][output])) for output in OUTPUTS]


def test_it_holds_the_masks_refers_to_its_photo_and_alone_names_the_patient(segmented):
    result, photo = pydicom.dcmread(segmented), pydicom.dcmread("in/eye.dcm")
    np.testing.assert_array_equal(result.pixel_array, saved_masks())
    assert [each.SegmentLabel for each in result.SegmentSequence] == ["Vessels", "Arteries", "Veins", "Optic disc"]
    assert (result.PatientName, result.StudyInstanceUID) == (NAME, photo.StudyInstanceUID)
    assert (
        result.ReferencedSeriesSequence[0].ReferencedInstanceSequence[0].ReferencedSOPInstanceUID
        == photo.SOPInstanceUID
    )
    assert [
        path for path in Path("defnet-out").rglob("*.*") if path.is_file() and b"PLACEHOLDER" in path.read_bytes()
    ] == [segmented]
    assert [(rows()[name]["dicom"], rows()[name]["dicom_note"]) for name in ("no-study.dcm", "plain.jpg")] == [
        ("", "the photo has no StudyInstanceUID to refer to"),
        ("", "the photo is not DICOM"),
    ]

    photo.PatientID = "0002"
    photo.save_as("in/eye.dcm")
    defnet("segment", "in")
    assert (renamed := pydicom.dcmread(segmented).SOPInstanceUID) != result.SOPInstanceUID

    correct_mask("eye.dcm")
    assert "1 done, 2 resumed" in defnet("segment", "in")
    corrected = pydicom.dcmread(segmented)
    np.testing.assert_array_equal(corrected.pixel_array, saved_masks())
    assert corrected.SOPInstanceUID != renamed
    assert corrected.SegmentSequence[0].SegmentAlgorithmType == "SEMIAUTOMATIC"
    Path("in/eye.dcm").unlink()
    defnet("segment", "in", "--overwrite")
    assert not list(Path("defnet-out").rglob("eye*"))


def test_highdicom_finds_the_frames_by_their_photo_and_the_eye(segmented):
    result, photo = highdicom.seg.segread(segmented), pydicom.dcmread("in/eye.dcm")
    (frames,) = result.get_pixels_by_source_instance([photo.SOPInstanceUID])
    np.testing.assert_array_equal(np.moveaxis(frames, -1, 0), saved_masks())
    sides = {
        each.AnatomicRegionSequence[0].AnatomicRegionModifierSequence[0].CodeMeaning for each in result.SegmentSequence
    }
    assert (result.ImageLaterality, sides) == ("L", {"Left"})


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_text_that_does_not_fit_its_character_set_keeps_its_bytes(syntax, rgb):
    method = pydicom.Dataset()
    method.CodeMeaning = "method~~"
    text = {"PatientID": "id~~", "PatientName": "name~~", "DeidentificationMethodCodeSequence": [method]}
    study = {"StudyInstanceUID": uid.generate_uid(), "SeriesInstanceUID": uid.generate_uid()}
    photo = dicom(rgb, syntax, SpecificCharacterSet="ISO_IR 192", **text, **study)
    Path("in").mkdir()
    misfits = {"a.dcm": b"\xe9\\", "b.dcm": b"\xe8\\"}
    for name, misfit in misfits.items():
        Path("in", name).write_bytes(photo.replace(b"~~", misfit, 3))
    defnet("segment", "in", "--save", "dicom")
    results = [Path("defnet-out", rows()[name]["dicom"]).read_bytes() for name in misfits]
    for result, misfit in zip(results, misfits.values(), strict=True):
        assert all(word + misfit in result for word in (b"id", b"name", b"method"))
    first, second = (pydicom.dcmread(io.BytesIO(result)) for result in results)
    assert first.SOPInstanceUID != second.SOPInstanceUID
    assert "ImageLaterality" not in first


def test_the_same_result_has_the_same_uids(segmented):
    first = pydicom.dcmread(segmented)
    segmented.unlink()
    defnet("segment", "in")
    assert pydicom.dcmread(segmented).SOPInstanceUID == first.SOPInstanceUID


def test_dciodvfy_finds_no_error(segmented):
    report = subprocess.run([program("dciodvfy"), segmented], capture_output=True, text=True, errors="replace").stderr
    assert "Segmentation" in report.splitlines()
    assert not [line for line in report.splitlines() if line.startswith("Error")]


def test_orthanc_files_it_in_the_photos_study_and_gives_it_back(segmented):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "HttpPort": port,
        "RemoteAccessAllowed": False,
        "DicomServerEnabled": False,
        "StorageDirectory": "archive",
    }
    Path("orthanc.json").write_text(json.dumps(settings | {"DefaultEncoding": "Utf8"}))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(path, body=None):
        with opener.open(f"http://127.0.0.1:{port}/{path}", body) as response:
            return response.read()

    with subprocess.Popen([program("Orthanc"), "orthanc.json"], stderr=subprocess.PIPE, text=True) as archive:
        try:
            assert any("Orthanc has started" in line for line in archive.stderr)
            photo, result = (
                json.loads(ask("instances", path.read_bytes())) for path in (Path("in/eye.dcm"), segmented)
            )
            assert result["ParentStudy"] == photo["ParentStudy"]
            assert result["ParentSeries"] != photo["ParentSeries"]
            assert json.loads(ask(f"instances/{result['ID']}/simplified-tags"))["PatientName"] == NAME
            stored = pydicom.dcmread(io.BytesIO(ask(f"instances/{result['ID']}/file")))
        finally:
            archive.kill()
    np.testing.assert_array_equal(stored.pixel_array, saved_masks())
