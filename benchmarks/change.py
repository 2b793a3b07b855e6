"""How well change is measured on the same vessels, and how well the vessels tell eyes apart.

RIDB's shots of one eye have no true change. GRAPE's visits lie years and cameras apart, and do. The comparison's
constants were set on GRAPE's subjects numbered 1 mod 4, so the others are given apart.
"""

import random
import time
from collections import Counter
from itertools import combinations, pairwise
from pathlib import Path

import cv2
import numpy as np
from common import argument_parser, record
from degradations import with_narrower_arteries

from defnet_deploy import Segmenter
from defnet_deploy.comparing.change import KINDS
from defnet_deploy.comparing.comparison import compare_maps, map_of

NARROWING, OTHER_EYES = 0.95, 1000


def summary(comparisons):
    """The error is one photo's, as in repeatability.py: a change's standard deviation is 1.41 times that."""
    figures = {"pairs": len(comparisons), "same_eye": Counter(each.same_eye for each in comparisons)}
    for kind in KINDS:
        changes = [each.changes[kind] for each in comparisons if kind in each.changes]
        figures[kind] = {
            "given": len(changes),
            "error": np.sqrt(np.mean([each.logarithm**2 for each in changes]) / 2),
            "median_margin": np.median([each.margin for each in changes]),
            "within_margin": np.mean([abs(each.logarithm) <= each.margin for each in changes]),
        }
    return figures


def shots(options, segmenter):
    photos = sorted(options.data.glob("RIDB/*"))
    results = dict(zip(photos, segmenter.segment_many(photos, anatomy=True), strict=True))
    maps, eye = {photo: map_of(result) for photo, result in results.items()}, lambda photo: photo.stem.split("_")[1]
    pairs = [pair for pair in combinations(photos, 2) if eye(pair[0]) == eye(pair[1])]
    compared = {pair: compare_maps(*map(maps.get, pair)) for pair in pairs}
    good = [
        it for pair, it in compared.items() if all(results[each].anatomy.calibre_quality == "good" for each in pair)
    ]

    found = []
    for first, second in (pair for own in map(sorted, grouped(photos, eye)) for pair in pairwise(own)):
        if results[second].anatomy.analysis.classes:
            narrower = segmenter.segment(with_narrower_arteries(results[second], NARROWING), anatomy=True)
            found.append(compare_maps(maps[first], map_of(narrower)).changes)
    medians = {kind: np.median([each[kind].percent for each in found if kind in each]) for kind in KINDS}
    return {
        "all": summary(list(compared.values())),
        "both_good": summary(good),
        "arteries_5_percent_narrower": {"pairs": sum("artery" in each for each in found), "median_pct": medians},
    }


def visits(options, segmenter):
    photos = sorted(options.grape.glob("*.jpg"), key=lambda photo: int(photo.stem.split("_")[2]))
    maps, seconds = {}, Counter()
    for photo in photos:
        started = time.process_time()
        (result := segmenter.segment(photo, anatomy=True)).values()
        measured, maps[photo] = time.process_time(), map_of(result)
        seconds.update(measuring=measured - started, mapping=time.process_time() - measured)

    def eye(photo):
        return photo.stem.rpartition("_")[0]

    pairs, started = [pair for own in grouped(photos, eye) for pair in pairwise(own)], time.process_time()
    compared = {pair: compare_maps(*map(maps.get, pair)) for pair in pairs}
    per_pair = (time.process_time() - started) / len(pairs) + 2 * seconds["mapping"] / len(photos)
    unseen = [it for pair, it in compared.items() if int(pair[0].name.split("_")[0]) % 4 != 1]
    # Two right eyes are more alike than a right and a left one.
    alike = [
        pair
        for pair in combinations(photos, 2)
        if eye(pair[0]) != eye(pair[1]) and eye(pair[0])[-2:] == eye(pair[1])[-2:]
    ]
    others = (compare_maps(*map(maps.get, pair)) for pair in random.Random(0).sample(alike, OTHER_EYES))
    return {
        "all": summary(list(compared.values())),
        "other_subjects": summary(unseen),
        "not_matched": {
            " ".join(each.stem for each in pair): it.note for pair, it in compared.items() if it.same_eye != "yes"
        },
        "different_eyes": Counter(each.same_eye for each in others),
        "compare_over_measuring_one": per_pair / (seconds["measuring"] / len(photos)),
    }


def grouped(photos, key):
    return [[photo for photo in photos if key(photo) == own] for own in dict.fromkeys(map(key, photos))]


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--grape", type=Path, help="GRAPE's photos, named SUBJECT_EYE_VISIT; without it, no visits")
    options = parser.parse_args()
    cv2.setNumThreads(0)
    with Segmenter("bundled", threads=1) as segmenter:
        record(
            "change", {part.__name__: part(options, segmenter) for part in (shots, visits)[: 1 + bool(options.grape)]}
        )


if __name__ == "__main__":
    main()
