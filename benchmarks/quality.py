"""Whether the quality grade means it: on untouched photos, on degraded copies, and on IDRiD's real bad ones.

The limits in defnet_deploy/analysis/quality.py were set on training photos. This reports on others.
"""

from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from common import argument_parser, record
from degradations import degraded

from defnet_deploy import PhotoError, Segmenter
from defnet_deploy.datasets.catalogue import find_datasets
from defnet_deploy.hardware import available_cores

COPIES = {
    "blur": 4,
    "shake": 2,
    "smear": 2,
    "haze": 3,
    "shadow": 3,
    "glare": 3,
    "dark": 2,
    "overexposed": 2,
    "noise": 2,
}
LONGEST_SIDE = 1300
# Model-labelled from a thumbnail and a crop of each test photo, without its grade. The other 36 were unclear.
IDRID = {
    "sharp": "4 6 8 9 12 18 20 21 29 30 31 34 35 36 37 38 39 41 44 46 47 54 55 56 60 63 64 66 68 69 71 74 75 76 78 79"
    " 80 82 84 86 88 89 90 96 99 100 101 103",
    "bad": "1 5 7 15 16 17 23 24 42 61 67 72 81 83 87 93 94 97 98",
}


def untouched_sets(options):
    data, split = options.data, options.split
    named = [data / name for name in ("CHASE_DB1", "HRF", "Fundus-AVSeg")]
    sets = {each.name: [sample.photo for sample in each.samples] for each in find_datasets(named, split)}
    if split == "train":
        return sets
    hrf = sorted(data.glob("HRF/images/1[1-5]*"))
    sets |= {"HRF": hrf, "STARE": sorted(data.glob("STARE/stare-images/*")), "RIDB": sorted(data.glob("RIDB/*"))}
    sets |= {"DRIVE": sorted(options.drive.glob("test/images/*"))} if options.drive else {}
    folder = data / "IDRiD" / "centres" / "test"
    return sets | {
        f"IDRiD, {label}": [folder / f"IDRiD_{number:0>3}.jpg" for number in numbers.split()]
        for label, numbers in IDRID.items()
    }


def sizes(result):
    classes = result.anatomy.measurements
    return np.array([result.measurements.width_px, classes.crae_px, classes.crve_px], float)


def degraded_rows(seed, photo, segmenter):
    rgb = segmenter.prepare(photo).photo.rgb
    if (scale := LONGEST_SIDE / max(rgb.shape)) < 1:
        rgb = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    original, random, rows = segmenter.segment(rgb, anatomy=True), np.random.default_rng(seed), []
    for kind, count in COPIES.items() if original.quality.grade == "good" else ():
        for strength in (np.arange(count) + random.random(count)) / count:
            copy = degraded(rgb, original.fov, original.canvas.retina.circle, kind, float(strength), random)
            row = {"kind": kind, "rise": -1, "errors": None}
            try:
                result = segmenter.segment(copy)
                row["rise"] = round(result.quality.score, 3) - round(original.quality.score, 3)
                if result.quality.grade == "good":
                    row["errors"] = np.abs(sizes(segmenter.pipeline.with_anatomy(result)) / sizes(original) - 1)
            except PhotoError:
                pass
            rows.append(row)
    return rows


def summary(rows):
    """A calibre that is left empty is not a wrong one, and is counted apart."""
    errors = np.array([row["errors"] for row in rows if row["errors"] is not None]).reshape(-1, 3)
    return {
        "copies": len(rows),
        "score_raised": sum(row["rise"] > 0 for row in rows),
        "largest_rise": max(0, *(row["rise"] for row in rows)),
        "good": len(errors),
        "with_calibres": int((~np.isnan(errors).any(axis=1)).sum()),
        "width_crae_crve_off_by_a_tenth": (errors > 0.1).sum(axis=0).tolist(),
        "any_off_by_a_tenth": int((errors > 0.1).any(axis=1).sum()),
    }


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--split", choices=("train", "test"), default="test", help="train is printed, not recorded")
    parser.add_argument("--drive", type=Path, help="DRIVE's folder; without it, DRIVE is left out")
    parser.add_argument("--each", type=int, default=4, help="photos to degrade from each set")
    parser.add_argument("--model", default="bundled")
    options = parser.parse_args()
    sets = untouched_sets(options)
    sharp = (photos for name, photos in sets.items() if name not in ("IDRiD, bad", "RIDB"))
    chosen = [photos[index * len(photos) // options.each] for photos in sharp for index in range(options.each)]
    cv2.setNumThreads(0)
    with Segmenter(options.model, threads=1) as segmenter, ThreadPoolExecutor(available_cores()) as pool:
        grades = {
            name: Counter(each.quality.reason or "good" for each in segmenter.segment_many(photos))
            for name, photos in sets.items()
        }
        rows = [
            row for each in pool.map(lambda pair: degraded_rows(*pair, segmenter), enumerate(chosen)) for row in each
        ]
    kinds = defaultdict(list)
    for row in rows:
        kinds[row["kind"]].append(row)
    figures = {
        "model": segmenter.model.hash,
        "untouched": grades,
        "degraded": {kind: summary(each) for kind, each in (kinds | {"all": rows}).items()},
    }
    if options.split == "train":
        print(figures)
    else:
        record("quality", {Path(options.model).name: figures})


if __name__ == "__main__":
    main()
