"""Whether each column repeats: between shots, between visits, and when one photo is turned, enlarged or cut.

Lengths are divided by the distance from disc to fovea between visits, since those are on several cameras.
"""

from collections import defaultdict
from itertools import combinations, compress, pairwise
from pathlib import Path

import cv2
import numpy as np
from accuracy import icc
from common import argument_parser, record

from defnet_deploy import PhotoError, Segmenter
from defnet_deploy.datasets.catalogue import find_datasets
from defnet_deploy.reporting.cohort import is_calibre

CHANGES = {
    "mirrored": (np.fliplr, 1),
    "turned": (np.rot90, 1),
    "doubled": (lambda rgb: cv2.resize(rgb, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC), 2),
}
CALIBRES = [side + name for side in ("", "zone_c_", "temporal_") for name in ("crae_px", "crve_px", "avr")]
SMALLEST_CHANGE = 1.96 * 2**0.5  # errors: two photos of an unchanged eye differ by more once in twenty
NOT_COMPARED = ("disc_x", "disc_y", "fovea_x", "fovea_y", "artery_count", "vein_count")


def trusted(result, scale=1, regions=False):
    """The numbers whose grade is good."""
    if isinstance(result, PhotoError):
        return {}
    is_good = result.quality.grade == "good", result.anatomy.calibre_quality == "good"
    return {
        name: value / (scale if "_px" in name or name == "disc_diameter" else 1)
        for name, value in result.values(regions=regions).items()
        if not isinstance(value, str) and name not in NOT_COMPARED and is_good[is_calibre(name)]
    }


def measured(photos, segmenter, **how):
    return [trusted(result, **how) for result in segmenter.segment_many(photos, anatomy=True)]


def errors(eyes, rows):
    """Each calibre's error: one photo's standard deviation, from all pairs of photos of one eye, so that tails count.

    It is that of the logarithm, and so about a share of the value. `given` counts the photos with a good value.
    """
    figures = {"photos": len(rows), "with_any_avr": sum("avr" in row or "temporal_avr" in row for row in rows)}
    for name in CALIBRES:
        by_eye = defaultdict(list)
        for eye, row in zip(eyes, rows, strict=True):
            if np.isfinite(row.get(name, np.nan)):
                by_eye[eye].append(np.log(row[name]))
        if changes := [after - before for each in by_eye.values() for before, after in combinations(each, 2)]:
            error = np.sqrt(np.mean(np.square(changes)) / 2)
            given = sum(name in row for row in rows)
            figures[name] = {
                "given": given,
                "pairs": len(changes),
                "error": error,
                "smallest_change": SMALLEST_CHANGE * error,
            }
    return figures


def between_shots(photos, rows):
    """Each eye's coefficient of variation, and then the median and the worst over eyes."""
    eyes = defaultdict(lambda: defaultdict(list))
    for photo, row in zip(photos, rows, strict=True):
        for name, value in row.items():
            eyes[name][photo.stem.split("_")[1]].append(value)
    figures = {"photos": len(photos), "with_any_avr": sum("avr" in row or "temporal_avr" in row for row in rows)}
    for name, shots in eyes.items():
        if variations := [np.std(each, ddof=1) / np.mean(each) for each in shots.values() if each[1:] and any(each)]:
            given = sum(map(len, shots.values()))
            figures[name] = {"photos": given, "median": np.median(variations), "worst": max(variations)}
    return figures


def between_visits(photos, rows):
    """ICC(2,1) over consecutive visits of one eye, and the share of such pairs that have both values."""
    eyes, columns = defaultdict(dict), defaultdict(list)
    for photo, row in zip(photos, rows, strict=True):
        eye, _, visit = photo.stem.rpartition("_")
        eyes[eye][int(visit)] = row
    pairs = [pair for visits in eyes.values() for pair in pairwise(row for _, row in sorted(visits.items()))]
    for first, second in pairs:
        for name in first.keys() & second.keys() - {"disc_fovea_px", "disc_diameter"}:
            columns[name] += [(first[name], second[name])] * (not np.isnan(first[name] + second[name]))
    figures = {"pairs": len(pairs), "with_any_avr": np.mean(["avr" in row or "temporal_avr" in row for row in rows])}
    return figures | {
        name: {"share": len(each) / len(pairs)} | icc(*np.transpose(each))
        for name, each in sorted(columns.items())
        if len(each) > 2
    }


def changes_between(pairs):
    changes = defaultdict(list)
    for before, after in pairs:
        for name in before.keys() & after.keys():
            changes[name] += [after[name] / before[name] - 1] if before[name] else []
    return {
        name: {
            "pairs": len(each),
            "median": np.median(each),
            "median_size": np.median(np.abs(each)),
            "within_3_percent": np.mean(np.abs(each) <= 0.03),
            "worst": np.abs(each).max(),
        }
        for name, each in sorted(changes.items())
        if each
    }


def narrowed(rgb, result):
    """The same pixels through a field two thirds as wide, as near the disc as it can lie."""
    (x, y, radius), disc = result.canvas.retina.circle, result.anatomy.landmarks.disc
    shift = complex(disc.x - x, disc.y - y) if disc else 0j
    shift *= min(1, radius / 3 / max(abs(shift), 1))
    centre = round(x + shift.real), round(y + shift.imag)
    return rgb * cv2.circle(np.zeros(rgb.shape[:2], np.uint8), centre, round(radius * 2 / 3), 1, cv2.FILLED)[..., None]


def one_photo(options, segmenter):
    """On 24 photos of three cameras."""
    sets = find_datasets([options.data / name for name in ("CHASE_DB1", "HRF", "Fundus-AVSeg")], options.split)
    changed, cut = [], []
    for sample in (each.samples[index * len(each.samples) // 8] for each in sets for index in range(8)):
        rgb = segmenter.prepare(sample.photo).photo.rgb
        original = trusted(result := segmenter.segment(rgb, anatomy=True))
        for change, scale in CHANGES.values():
            changed.append((original, *measured([change(rgb)], segmenter, scale=scale)))
        cut.append((original, *measured([narrowed(rgb, result)], segmenter)))
    return {"mirrored_turned_or_doubled": changes_between(changed), "cut": changes_between(cut)}


def shots(options, segmenter):
    photos = sorted(options.data.glob("RIDB/*"))
    rows = measured(photos, segmenter, regions=True)
    return {"errors": errors([photo.stem.split("_")[1] for photo in photos], rows)} | between_shots(photos, rows)


def visits(options, segmenter):
    """The calibres' definitions were chosen on the subjects numbered 1 mod 4, so the others' errors are given apart."""
    photos, rows = sorted(options.grape.iterdir()), []
    for result in segmenter.segment_many(photos, anatomy=True):
        ruler = result.anatomy.measurements.disc_fovea_px or np.nan
        values = trusted(result, regions=True)
        rows.append({name: value / (ruler if "_px" in name else 1) for name, value in values.items()})
    eyes = np.array([photo.stem.rpartition("_")[0] for photo in photos])
    is_seen = np.array([int(eye.partition("_")[0]) % 4 == 1 for eye in eyes])
    parts = {"errors": np.ones_like(is_seen), "errors_of_seen_subjects": is_seen, "errors_of_other_subjects": ~is_seen}
    figures = {name: errors(eyes[chosen], list(compress(rows, chosen))) for name, chosen in parts.items()}
    return figures | between_visits(photos, rows)


def main():
    parts = {part.__name__: part for part in (shots, visits, one_photo)}
    parser = argument_parser(__doc__)
    parser.add_argument("--grape", type=Path, help="GRAPE's photos, named SUBJECT_EYE_VISIT; without it, no visits")
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    parser.add_argument("--split", choices=("train", "test"), default="test", help="train is printed, not recorded")
    options = parser.parse_args()
    cv2.setNumThreads(0)
    with Segmenter("bundled") as segmenter:
        figures = {name: parts[name](options, segmenter) for name in options.only if options.grape or name != "visits"}
    if options.split == "train":
        print(figures)
    else:
        record("repeatability", {"models": [each.hash for each in segmenter.models.values()]} | figures)


if __name__ == "__main__":
    main()
