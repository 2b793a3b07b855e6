"""The main job from end to end, for `.ci/lowest`. The suite covers each step, so a plain pytest leaves this out."""

import base64
from pathlib import Path

import numpy as np
from PIL import Image
from pydicom import uid
from support import LABEL, PHOTO, defnet, dicom, encode, read_mask, rows
from test_serve import serving

from defnet_deploy.evaluation.metrics import dice


def test_train_export_verify_segment_report_and_serve():
    rgb = np.asarray(Image.open(PHOTO))
    for folder, file in (("images", PHOTO), ("labels", LABEL)):
        Path("data", folder).mkdir(parents=True)
        for turns in range(2):
            Image.fromarray(np.rot90(Image.open(file), turns)).save(f"data/{folder}/{turns}.png", compress_level=1)
    Path("short.toml").write_text("schedule = { steps = 4, batch_size = 2 }\ndata = { validations = 1 }")
    assert "segment" in defnet("--help")
    defnet("train", "--from", "bundled", "--recipe", "short.toml")
    defnet("export", "--fp16")
    defnet("verify")

    study = {"StudyInstanceUID": uid.generate_uid(), "SeriesInstanceUID": uid.generate_uid()}
    photos = {f"eye.{kind}": encode(rgb, kind) for kind in ("jpeg", "png", "tiff")} | {"eye.dcm": dicom(rgb, **study)}
    Path("photos").mkdir()
    for name, content in photos.items():
        Path("photos", name).write_bytes(content)
    assert "Model: defnet-model" in defnet("segment", "photos", "--measure", "--save", "overlay,dicom")
    assert rows().keys() == photos.keys()
    for row in rows().values():
        assert row["tortuosity"]
        assert dice(read_mask(Path("defnet-out", row["mask"])), read_mask(LABEL)) > 0.7
    assert rows()["eye.dcm"]["dicom"]

    defnet("report", "defnet-out")
    assert "eye.png" in Path("defnet-out/report.html").read_text()
    with serving() as server:
        _, answer = server.ask("/segment?measure=true", photos["eye.png"])
    assert base64.b64decode(answer["mask"]) == Path("defnet-out", rows()["eye.png"]["mask"]).read_bytes()
