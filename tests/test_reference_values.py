"""Each stage's values on the sample photo are pinned to its version, so that no definition changes unannounced.

After raising a version in `DEFINITIONS`, or bundling another model, run this file with Python to record them.
"""

import io
import json
import zlib

import numpy as np
import pydicom
import pytest
from support import ROOT, dicom, narrowed_arteries, read_mask

from defnet_deploy import Segmenter, compare
from defnet_deploy.model.folder import BUNDLED_FOLDER
from defnet_deploy.results import encoders
from defnet_deploy.results.runs import DEFINITIONS

REFERENCE, PHOTO = ROOT / "tests/reference-values.json", ROOT / "examples/retina.jpg"
DRAWN = {"mask": "masks", "arteries": "arteries", "veins": "veins", "disc": "discs"}
TOLERANCES = {"vessels": 2e-3, "quality": 5e-3, "anatomy": 5e-3, "measurements": 1e-3, "dicom": 0, "comparison": 2e-2}
"""Networks answer a little differently on other processors. The measurements are of stored masks."""


def stage_values(segmenter):
    result = segmenter.segment(PHOTO, anatomy=True)
    vessels, *anatomy = (model.hash for model in segmenter.models.values())
    drawn = {
        name: read_mask(ROOT / "tests/stored/results-4" / folder / "retina.jpg.png") for name, folder in DRAWN.items()
    }
    measured = segmenter.measure(PHOTO, **drawn, fovea=(708, 703)).values(regions=True, pixel_size="disc")
    uids = {"StudyInstanceUID": "1.2", "SeriesInstanceUID": "1.3", "SOPInstanceUID": "1.4", "Laterality": "L"}
    canvas = segmenter.prepare(dicom(result.canvas.photo.full_size(), **uids))
    tags = pydicom.dcmread(io.BytesIO(encoders.dicom(canvas, "", (), tuple(drawn), *drawn.values())))
    later = segmenter.measure(narrowed_arteries(segmenter.measure(PHOTO, **drawn), 0.9), **drawn)
    changes = compare(segmenter.measure(PHOTO, **drawn), later).values()
    stages = {
        "comparison": ([], {name: changes[name] for name in ("artery_change_pct", "avr_margin_pct")}),
        "vessels": (
            [vessels],
            {"pixels": result.mask.sum(), "mean": result.probability.mean(), "fov": result.fov.sum()},
        ),
        "quality": ([vessels], {"score": result.quality.score, "gradable": result.quality.gradable_share}),
        "anatomy": (
            [vessels, *anatomy],
            {name: getattr(result.anatomy, name).sum() for name in ("arteries", "veins", "disc")}
            | dict(zip(("fovea_x", "fovea_y"), result.anatomy.landmarks.fovea, strict=True)),
        ),
        "measurements": ([], {name: value for name, value in measured.items() if not isinstance(value, str)}),
        "dicom": (
            [],
            {
                "tags": zlib.crc32(str([each.tag for each in tags.iterall()]).encode()),
                "pixels": zlib.crc32(tags.PixelData),
            },
        ),
    }
    return {
        stage: {
            "made_by": [getattr(DEFINITIONS, stage), *models],
            "values": {
                name: float(np.format_float_positional(value, 10, fractional=False)) for name, value in values.items()
            },
        }
        for stage, (models, values) in stages.items()
    }


def agree(stage, now, recorded):
    return now["values"] == pytest.approx(recorded["values"], rel=TOLERANCES[stage])


def test_no_stage_changes_without_its_version(segmenter):
    now, recorded = stage_values(segmenter), json.loads(REFERENCE.read_text())
    assert set(now) == set(DEFINITIONS.__struct_fields__)
    for stage in now:
        assert now[stage]["made_by"] == recorded[stage]["made_by"], f"record {stage}'s values: run {__file__}"
        assert agree(stage, now[stage], recorded[stage]), f"{stage} gives other values: raise it in DEFINITIONS"


if __name__ == "__main__":
    stages, before = stage_values(Segmenter(BUNDLED_FOLDER, "cpu")), json.loads(REFERENCE.read_text())
    for stage in stages.keys() & before.keys():
        if stages[stage]["made_by"] == before[stage]["made_by"]:
            assert agree(stage, stages[stage], before[stage]), f"raise {stage} in DEFINITIONS first"
            stages[stage] = before[stage]
    REFERENCE.write_text(json.dumps(stages, indent=1) + "\n")
