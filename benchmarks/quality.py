"""Whether the two grades mean it: on untouched photos, on degraded copies, and on real bad and widefield ones.

The limits in defnet_deploy/grading were set on what `--split train` names. This reports on other photos.
"""

import csv
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from common import argument_parser, record
from degradations import UNSEEN, narrowed, shrunk

from defnet_deploy import PhotoError, Segmenter
from defnet_deploy.datasets.catalogue import find_datasets
from defnet_deploy.hardware import available_cores
from defnet_deploy.training.grade.damage import REASONS, damaged

DAMAGE = {each.__name__: each for each in (*REASONS, *UNSEEN)}
COPIES = dict.fromkeys(DAMAGE, 1) | dict.fromkeys(("blur", "smudge", "double", "lashes"), 2)
LARGEST_DIAMETER, SMALL_DIAMETER = 1300, 512
NARROW_FIELD = 2 / 3
WHOLE_RETINA, CENTRAL = ("vessel_density", "width_px"), ("crae_px", "crve_px")
CALIBRES = (*CENTRAL, "temporal_crae_px", "temporal_crve_px", "zone_c_crae_px", "zone_c_crve_px")
HEALTHY = {"HRF": "_h", "Fundus-AVSeg": "_N"}
"""These sets say in a photo's name whether its eye is healthy."""
# Model-labelled from a thumbnail and a crop of each test photo, without its grade. The other 36 were unclear.
IDRID = {
    "sharp": "4 6 8 9 12 18 20 21 29 30 31 34 35 36 37 38 39 41 44 46 47 54 55 56 60 63 64 66 68 69 71 74 75 76 78 79"
    " 80 82 84 86 88 89 90 96 99 100 101 103",
    "bad": "1 5 7 15 16 17 23 24 42 61 67 72 81 83 87 93 94 97 98",
}


class Graded(NamedTuple):
    """Each reason is "good" if there is none."""

    quality: str
    calibres: str
    score: float
    values: dict

    @classmethod
    def of(cls, result):
        quality = result.quality
        return cls(quality.reason or "good", result.anatomy.calibre_reason or "good", quality.score, result.values())


class Copy(NamedTuple):
    kind: str
    graded: Graded
    original: Graded
    scale: float = 1

    def error(self, columns):
        """The result is the worst of those columns' errors, or None: a value that is left empty is not a wrong one."""
        mine, its = self.graded.values, self.original.values
        errors = [abs(mine[name] / self.scale / its[name] - 1) for name in columns if name in mine and name in its]
        return max(errors, default=None)


def graded(photo, segmenter):
    try:
        return Graded.of(segmenter.segment(photo, anatomy=True))
    except PhotoError:
        return Graded("refused", "refused", 0, {})


def eyeq_sets(folder, is_test):
    """By the grade that people gave. Patients numbered 1 mod 4 are those on which a limit was set."""
    sets = defaultdict(list)
    for table in sorted(folder.glob("Label_EyeQ_*.csv")):
        for row in csv.DictReader(table.read_text().splitlines()):
            if (folder / row["image"]).exists() and (int(row["image"].split("_")[0]) % 4 != 1) == is_test:
                sets[f"EyeQ, {('good', 'usable', 'rejected')[int(row['quality'])]}"].append(folder / row["image"])
    return sets


def untouched_sets(options):
    data, is_test = options.data, options.split == "test"
    named = [data / name for name in ("CHASE_DB1", "HRF", "Fundus-AVSeg")]
    sets = {each.name: [sample.photo for sample in each.samples] for each in find_datasets(named, options.split)}
    if options.drive:
        sets["DRIVE"] = sorted(options.drive.glob("test/images/*" if is_test else "training/images/*"))
    if options.grape:
        photos = sorted(options.grape.glob("*.jpg"))
        sets["GRAPE"] = [photo for photo in photos if (int(photo.name.split("_")[0]) % 4 != 1) == is_test]
    if options.wide:
        sets["widefield"] = sorted(options.wide.glob("*.jpg"))[is_test::2]
    if options.eyeq:
        sets |= eyeq_sets(options.eyeq, is_test)
    if not is_test:
        return sets
    hrf = sorted(data.glob("HRF/images/1[1-5]*"))
    sets |= {"HRF": hrf, "STARE": sorted(data.glob("STARE/stare-images/*")), "RIDB": sorted(data.glob("RIDB/*"))}
    folder = data / "IDRiD" / "centres" / "test"
    return sets | {
        f"IDRiD, {label}": [folder / f"IDRiD_{number:0>3}.jpg" for number in numbers.split()]
        for label, numbers in IDRID.items()
    }


def copies_of(seed, photo, segmenter):
    canvas = segmenter.prepare(photo)
    rgb = shrunk(canvas.photo.full_size(), min(1, LARGEST_DIAMETER / canvas.retina.diameter))
    result, random = segmenter.segment(rgb, anatomy=True), np.random.default_rng(seed)
    original, circle, landmarks = Graded.of(result), result.canvas.retina.circle, result.anatomy.landmarks
    copies = []

    def add(kind, pixels, scale=1):
        copies.append(Copy(kind, graded(pixels, segmenter), original, scale))

    for kind, count in COPIES.items():
        for strength in (np.arange(count) + random.random(count)) / count:
            add(kind, damaged(rgb, result.fov, circle, DAMAGE[kind], float(strength), random))
    scale = SMALL_DIAMETER / (2 * circle.radius)
    add("small", shrunk(rgb, scale), scale)
    for name, place in (("disc", landmarks.disc), ("fovea", landmarks.fovea)):
        if place and NARROW_FIELD * 2 * circle.radius > SMALL_DIAMETER:
            add(f"cut around the {name}", narrowed(rgb, circle, complex(*place[:2]), NARROW_FIELD))
    return copies


def yields(rows):
    has_avr = [row.calibres == "good" and not {"avr", "temporal_avr"}.isdisjoint(row.values) for row in rows]
    return {
        "photos": len(rows),
        "quality": Counter(row.quality for row in rows),
        "calibre_quality": Counter(row.calibres for row in rows),
        "good_calibres_with_avr": sum(has_avr),
    }


def by_health(sets, rows):
    groups = defaultdict(list)
    for name, suffix in HEALTHY.items():
        for photo, row in zip(sets[name], rows[name], strict=True):
            groups["healthy" if photo.stem.endswith(suffix) else "diseased"].append(row)
    return {health: yields(each) for health, each in groups.items()}


def within(copies, columns, tolerance=0.1):
    errors = [error for copy in copies if (error := copy.error(columns)) is not None]
    return {"measured": len(errors), "within": sum(int(error <= tolerance) for error in errors)}


def honesty(copies):
    """Only copies of a good original count. A cut or shrunk copy is not meant to keep its whole-retina values."""
    of_good = [copy for copy in copies if copy.original.quality == "good"]
    spoilt = [copy for copy in of_good if copy.kind in COPIES]
    trusted = [copy for copy in copies if copy.original.calibres == copy.graded.calibres == "good"]
    return {
        "copies": len(of_good),
        "good": sum(copy.graded.quality == "good" for copy in of_good),
        "score_raised": sum(round(copy.graded.score, 3) > round(copy.original.score, 3) for copy in spoilt),
        "density_and_width": within([copy for copy in spoilt if copy.graded.quality == "good"], WHOLE_RETINA),
        "calibres": within(trusted, CALIBRES),
        "whole_calibres": within(trusted, CENTRAL),
        "calibres_to_7_percent": within(trusted, CALIBRES, 0.07),
    }


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--split", choices=("train", "test"), default="test", help="train is printed, not recorded")
    parser.add_argument("--drive", type=Path, help="DRIVE's folder; without it, DRIVE is left out")
    parser.add_argument("--grape", type=Path, help="a folder of GRAPE's photos")
    parser.add_argument("--wide", type=Path, help="a folder of widefield photos")
    parser.add_argument("--eyeq", type=Path, help="a folder of EyePACS photos, with EyeQ's two tables of labels")
    parser.add_argument("--each", type=int, default=2, help="photos to degrade from each set")
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--anatomy-model", action="append", default=[], help="in place of a bundled one")
    parser.add_argument("--workers", type=int, default=available_cores())
    options = parser.parse_args()
    sets = untouched_sets(options)
    sharp = (photos for name, photos in sets.items() if not name.startswith(("IDRiD, bad", "RIDB", "wide", "EyeQ")))
    chosen = [photos[index * len(photos) // options.each] for photos in sharp for index in range(options.each)]
    cv2.setNumThreads(0)
    with (
        Segmenter(options.model, anatomy_models=options.anatomy_model, threads=1) as segmenter,
        ThreadPoolExecutor(options.workers) as pool,
    ):
        rows = {name: list(pool.map(lambda photo: graded(photo, segmenter), photos)) for name, photos in sets.items()}
        copies = [
            copy for each in pool.map(lambda pair: copies_of(*pair, segmenter), enumerate(chosen)) for copy in each
        ]
    kinds = defaultdict(list)
    for copy in copies:
        kinds[copy.kind].append(copy)
        kinds["unseen"] += [copy] if DAMAGE.get(copy.kind) in UNSEEN else []
    figures = {
        "model": segmenter.model.hash,
        "untouched": {name: yields(each) for name, each in rows.items()},
        "by_health": by_health(sets, rows),
        "degraded": {kind: honesty(each) for kind, each in (kinds | {"all": copies}).items()},
    }
    if options.split == "train":
        print(figures)
    else:
        record("quality", {Path(options.model).name: figures})


if __name__ == "__main__":
    main()
