"""The bundled model with default settings on test photos, and how its measurements agree with the labels'."""

from pathlib import Path

import msgspec
import numpy as np
from common import argument_parser, record

from defnet_deploy import Segmenter
from defnet_deploy.analysis.measurements import Measurements, measure_retina
from defnet_deploy.datasets.catalogue import find_datasets
from defnet_deploy.datasets.labels import load_sample, read_label
from defnet_deploy.evaluation.job import evaluate
from defnet_deploy.evaluation.pairing import with_masks
from defnet_deploy.model.folder import BUNDLED_FOLDER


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
        retina = labelled.canvas.retina
        for source, mask in masks.items():
            found = measure_retina(mask, retina)
            rows[source].append(msgspec.structs.astuple(found))
    truth = np.transpose(rows.pop("label"))
    return {
        source: dict(zip(Measurements.__struct_fields__, map(icc, truth, np.transpose(values)), strict=True))
        for source, values in rows.items()
        if values
    }


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--drive", type=Path, help="DRIVE's folder; without it, DRIVE is left out")
    options = parser.parse_args()
    datasets = [
        *find_datasets([options.data / "CHASE_DB1", options.data / "HRF"], "test"),
        *find_datasets([options.data / "STARE"], None),
        *(find_datasets([options.drive], "test") if options.drive else ()),
    ]
    figures = {}
    with Segmenter(BUNDLED_FOLDER) as segmenter, Segmenter(BUNDLED_FOLDER, flips=True) as flipping:
        for dataset in datasets:
            masked = with_masks([dataset], options.data / "fov-masks")[0]
            scores, flipped = (evaluate(masked, each, None, lambda: None) for each in (segmenter, flipping))
            f1 = {name: photo["f1"] for name, photo in scores.model.photos.items()}
            figures[dataset.name] = {
                "photos": len(f1),
                "scores": scores.model.pooled,
                "with_flips": flipped.model.pooled,
                "worst_photos": {name: f1[name] for name in sorted(f1, key=f1.get)[:3]},
                "second_observer_f1": scores.second_observer and scores.second_observer.pooled["f1"],
                "icc": agreement(dataset, segmenter),
            }
        record("accuracy", {"model": segmenter.model.hash, **figures})


if __name__ == "__main__":
    main()
