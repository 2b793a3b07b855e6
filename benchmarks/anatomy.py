"""The bundled anatomy models on test photos; and whether their measurements agree with those of labels."""

from collections import Counter, defaultdict

import cv2
import numpy as np
from accuracy import icc
from common import argument_parser, record
from repeatability import trusted

from defnet_deploy import Segmenter
from defnet_deploy.datasets.anatomy_labels import find_sets, read_classes
from defnet_deploy.evaluation.anatomy import evaluate_anatomy
from defnet_deploy.model.kinds import ARTERIES, LANDMARKS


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


def agreement(data, segmenter, split):
    """Fundus-AVSeg labels no disc, so both use the model's."""
    pairs = defaultdict(list)
    for sample in find_sets(ARTERIES, [data / "Fundus-AVSeg"], split)[0].samples:
        result = segmenter.segment(sample.photo, anatomy=True)
        (mask, arteries, veins), anatomy = read_classes(sample, result.canvas), result.anatomy
        parts = {"mask": mask, "arteries": arteries, "veins": veins, "disc": anatomy.disc}
        labelled = segmenter.measure(sample.photo, **parts, fovea=anatomy.landmarks.fovea)
        # In thousandths of the retina's diameter, or the set's two picture sizes would pass for agreement.
        label, ours = (trusted(each, result.canvas.retina.diameter / 1000) for each in (labelled, result))
        for name in label.keys() & ours.keys() - {"disc_diameter", "disc_fovea_px"}:
            pairs[name].append((label[name], ours[name]))
    return {name: {"photos": len(each)} | icc(*np.transpose(each)) for name, each in sorted(pairs.items())}


def main():
    parts = {part.__name__: part for part in (scores, eyes, agreement)}
    parser = argument_parser(__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    options = parser.parse_args()
    cv2.setNumThreads(0)
    with Segmenter("bundled", threads=1) as segmenter:
        figures = {name: parts[name](options.data, segmenter, "test") for name in options.only}
    record("anatomy", {"models": [each.hash for each in segmenter.models.values()]} | figures)


if __name__ == "__main__":
    main()
