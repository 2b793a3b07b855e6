"""The bundled models with default settings on test photos, and how their measurements agree with the labels'."""

from contextlib import ExitStack
from pathlib import Path

import msgspec
import numpy as np
from common import argument_parser, record

from defnet_deploy import Segmenter
from defnet_deploy.analysis.measurements import Measurements
from defnet_deploy.datasets.catalogue import find_datasets
from defnet_deploy.datasets.labels import load_sample, read_label
from defnet_deploy.evaluation.job import evaluate
from defnet_deploy.evaluation.pairing import with_masks
from defnet_deploy.model.folder import BUNDLED_MODELS

WITHOUT_MASKS = ("CHASE_DB1", "STARE")


def icc(first, second):
    """Two-way, single rater: ICC(2,1) counts a constant offset against agreement, ICC(3,1) does not."""
    ratings = np.column_stack([first, second])
    count = len(ratings)
    photos, raters = 2 * ratings.mean(axis=1).var(ddof=1), count * ratings.mean(axis=0).var(ddof=1)
    error = np.diff(ratings).var(ddof=1) / 2
    return {
        "absolute": float((photos - error) / (photos + error + 2 * (raters - error) / count)),
        "consistency": float((photos - error) / (photos + error)),
        "bias": float(np.mean(second) / np.mean(first) - 1),
    }


def agreement(dataset, segmenter):
    rows = {"label": [], "model": [], "second_observer": []}
    for sample in dataset.samples:
        labelled = load_sample(sample, segmenter.model.description.preprocessing)
        result = segmenter.predict(labelled.canvas)
        masks = {"label": labelled.vessels, "model": result.mask}
        if sample.second_label:
            masks["second_observer"] = read_label(sample.second_label, result.mask.shape)
        for source, mask in masks.items():
            found = segmenter.pipeline.predict(labelled.canvas, mask).measurements
            rows[source].append(msgspec.structs.astuple(found))
    truth = np.transpose(rows.pop("label"))
    return {
        source: dict(zip(Measurements.__struct_fields__, map(icc, truth, np.transpose(values)), strict=True))
        for source, values in rows.items()
        if values
    }


def share_of_haemorrhages_drawn(folder, segmenter):
    """Some of it is right: vessels run through haemorrhages, and IDRiD does not label them."""
    drawn = total = 0
    for path in sorted((folder / "haemorrhages").iterdir()):
        mask = segmenter.segment(folder / "images" / f"{path.stem}.jpg").mask
        outlined = read_label(path, mask.shape)
        drawn, total = drawn + np.count_nonzero(mask & outlined), total + np.count_nonzero(outlined)
    return {"pixels": int(drawn), "share": float(drawn / total)}


def score(model, datasets, data, *, quick):
    variants = {} if quick else {"with_flips": {"flips": True}, "int8": {"precision": "int8"}}
    with ExitStack() as opened:
        segmenter = opened.enter_context(Segmenter(model))
        others = {name: opened.enter_context(Segmenter(model, **changes)) for name, changes in variants.items()}
        haemorrhages = share_of_haemorrhages_drawn(data / "IDRiD" / "outlines" / "test", segmenter)
        figures = {"model": segmenter.model.hash, "drawn_in_haemorrhages": haemorrhages}
        for dataset in datasets:
            masked = with_masks([dataset], data / "fov-masks")[0] if dataset.name in WITHOUT_MASKS else dataset
            scores = evaluate(masked, segmenter, None, lambda: None)
            f1 = {name: photo["f1"] for name, photo in scores.model.photos.items()}
            figures[dataset.name] = {
                "photos": len(f1),
                "scores": scores.model.pooled,
                "f1_interval": scores.model.intervals["f1"],
                **{name: evaluate(masked, each, None, lambda: None).model.pooled for name, each in others.items()},
                "worst_photos": {name: f1[name] for name in sorted(f1, key=f1.get)[:3]},
                "second_observer_f1": scores.second_observer and scores.second_observer.pooled["f1"],
                **({} if quick else {"icc": agreement(dataset, segmenter)}),
            }
    return figures


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--drive", type=Path, help="DRIVE's folder; without it, DRIVE is left out")
    parser.add_argument("--only", choices=BUNDLED_MODELS)
    parser.add_argument("--compare", type=Path, metavar="MODEL", help="score this folder instead, under its name")
    options = parser.parse_args()
    datasets = [
        *find_datasets([options.data / name for name in ("CHASE_DB1", "HRF", "Fundus-AVSeg")], "test"),
        *find_datasets([options.data / "STARE"], None),
        *(find_datasets([options.drive], "test") if options.drive else ()),
    ]
    for model in [chosen] if (chosen := options.compare or options.only) else BUNDLED_MODELS:
        record("accuracy", {Path(model).name: score(model, datasets, options.data, quick=bool(options.compare))})


if __name__ == "__main__":
    main()
