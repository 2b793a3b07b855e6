"""The bundled anatomy models on test photos; and whether measurements repeat, and agree with those of labels."""

from collections import Counter, defaultdict

import cv2
import numpy as np
from accuracy import icc
from common import argument_parser, record

from defnet_deploy import Segmenter
from defnet_deploy.analysis.classes import measure_classes
from defnet_deploy.analysis.measurements import Tree
from defnet_deploy.datasets.anatomy_labels import find_sets, read_classes
from defnet_deploy.evaluation.anatomy import evaluate_anatomy
from defnet_deploy.model.kinds import ARTERIES, LANDMARKS
from defnet_deploy.results.columns import class_values

CHANGES = {
    "mirrored": (np.fliplr, 1),
    "turned": (np.rot90, 1),
    "doubled": (lambda rgb: cv2.resize(rgb, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC), 2),
}


def values(vessels, classes, scale=1):
    """NaN where empty."""
    found = {name: getattr(vessels, name) for name in vessels.__struct_fields__} | class_values(classes)
    return {name: (value or np.nan) / (scale if name.endswith("_px") else 1) for name, value in found.items()}


def measured(result, scale=1):
    return values(result.measurements, result.anatomy.measurements, scale)


def scores(data, segmenter, split):
    sets = [
        (kind, each)
        for kind, name in ((ARTERIES, "Fundus-AVSeg"), (LANDMARKS, "IDRiD"))
        for each in find_sets(kind, [data / name], split)
    ]
    found = {each.name: evaluate_anatomy(each, kind, segmenter, lambda: None).model for kind, each in sets}
    return {
        name: {metric: [each.pooled[metric], *ends] for metric, ends in each.intervals.items()}
        for name, each in found.items()
    }


def eyes(data, segmenter, split):
    sides = {
        "CHASE_DB1": {
            path: "left" if path.stem.endswith("L") else "right" for path in sorted(data.glob("CHASE_DB1/*.jpg"))
        }
    }
    samples = find_sets(LANDMARKS, [data / "IDRiD" / "centres"], split)[0].samples
    sides["IDRiD"] = {
        each.photo: "left" if each.centres.fovea.real > each.centres.disc.real else "right" for each in samples
    }
    counts = defaultdict(Counter)
    for name, truth in sides.items():
        for result, side in zip(segmenter.segment_many(truth, anatomy=True), truth.values(), strict=True):
            eye = result.anatomy.landmarks.eye
            counts[f"{name}, {result.quality.grade}"]["empty" if not eye else "right" if eye == side else "wrong"] += 1
    return counts


def repeatability(data, segmenter, split):
    """Each eye's coefficient of variation over its good photos, and then the median and the worst over eyes."""
    photos, by_eye = sorted(data.glob("RIDB/*")), defaultdict(list)
    for photo, result in zip(photos, segmenter.segment_many(photos, anatomy=True), strict=True):
        if result.quality.grade == "good":
            by_eye[photo.stem.split("_")[1]].append(measured(result))
    rows = [row for shots in by_eye.values() for row in shots]
    figures = {"photos": len(photos), "good": len(rows)}
    for name in rows[0]:
        given = [[row[name] for row in shots if not np.isnan(row[name])] for shots in by_eye.values()]
        variations = [np.std(each, ddof=1) / np.mean(each) for each in given if len(each) > 1]
        figures[name] = {"photos": sum(map(len, given)), "median": np.median(variations), "worst": max(variations)}
    return figures


def invariance(data, segmenter, split):
    """On 24 photos of three cameras."""
    sets = find_sets(ARTERIES, [data / name for name in ("CHASE_DB1", "HRF", "Fundus-AVSeg")], split)
    changes = defaultdict(list)
    for sample in (each.samples[index * len(each.samples) // 8] for each in sets for index in range(8)):
        rgb = segmenter.prepare(sample.photo).photo.rgb
        original = measured(segmenter.segment(rgb, anatomy=True))
        for change, scale in CHANGES.values():
            for name, value in measured(segmenter.segment(change(rgb), anatomy=True), scale).items():
                changes[name].append(abs(value / original[name] - 1))
    given = {name: np.array(each)[~np.isnan(each)] for name, each in changes.items()}
    return {
        name: {
            "pairs": len(each),
            "median": np.median(each),
            "within_3_percent": np.mean(each <= 0.03),
            "worst": each.max(),
        }
        for name, each in given.items()
    }


def agreement(data, segmenter, split):
    """Fundus-AVSeg labels no disc, so both use the model's."""
    pairs = []
    for sample in find_sets(ARTERIES, [data / "Fundus-AVSeg"], split)[0].samples:
        result = segmenter.segment(sample.photo, anatomy=True)
        label, retina = read_classes(sample, result.canvas), result.canvas.retina
        tree = Tree(label.vessels, retina)
        classes = measure_classes(tree, label.arteries, label.veins, result.anatomy.landmarks.disc)
        # In thousandths of the retina's diameter, or the set's two picture sizes would pass for agreement.
        scale = retina.diameter / 1000
        pairs.append((values(tree.measure(), classes, scale), measured(result, scale)))
    columns = {name: np.array([(label[name], ours[name]) for label, ours in pairs]) for name in pairs[0][0]}
    given = {name: each[~np.isnan(each).any(axis=1)] for name, each in columns.items()}
    return {name: {"photos": len(each)} | icc(*each.T) for name, each in given.items()}


def main():
    parts = {part.__name__: part for part in (scores, eyes, repeatability, invariance, agreement)}
    parser = argument_parser(__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    options = parser.parse_args()
    cv2.setNumThreads(0)
    with Segmenter("bundled", threads=1) as segmenter:
        figures = {name: parts[name](options.data, segmenter, "test") for name in options.only}
    record("anatomy", {"models": [each.hash for each in segmenter.models.values()]} | figures)


if __name__ == "__main__":
    main()
