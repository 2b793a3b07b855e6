"""Degrades labelled photos step by step, and checks that the quality flag follows the collapse of Dice.

The limits in defnet_deploy/analysis/quality.py are set on `--split train`, with the help of `--signals`.
"""

import json
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from common import argument_parser, record

from defnet_deploy import PhotoError, Segmenter
from defnet_deploy.analysis.quality import read_signals
from defnet_deploy.datasets.catalogue import find_datasets
from defnet_deploy.datasets.labels import load_sample
from defnet_deploy.evaluation.metrics import dice
from defnet_deploy.hardware import available_cores
from defnet_deploy.imaging.frame import resize
from defnet_deploy.model.folder import BUNDLED_MODELS

DIAMETER = 900
COLLAPSED = 0.6


def sensor_noise(rgb, sigma):
    return rgb + np.random.default_rng(0).standard_normal(rgb.shape, np.float32) * sigma


def shadow(rgb, share):
    """As from an eyelid or a small pupil."""
    return rgb * np.clip((np.linspace(0, 1, len(rgb)) - share) * 8, 0.01, 1)[:, None, None]


DEGRADATIONS = {
    "dark": ((0.25, 0.12, 0.06, 0.03), lambda rgb, gain: sensor_noise(rgb * gain, 1)),
    "overexposed": ((2, 3, 4, 6), lambda rgb, gain: rgb * gain),
    "blurred": ((2, 3.5, 5, 8), lambda rgb, sigma: sensor_noise(cv2.GaussianBlur(rgb, (0, 0), sigma), 1)),
    "hazy": (
        (0.7, 0.85, 0.93),
        lambda rgb, veil: sensor_noise(rgb * (1 - veil) + veil * np.float32([190, 140, 110]), 2),
    ),
    "noisy": ((8, 16, 32), sensor_noise),
    "shadowed": ((0.25, 0.5, 0.7), shadow),
}


def degraded_rows(sample, segmenter):
    labelled = load_sample(sample, segmenter.model.description.preprocessing)
    scale = DIAMETER / labelled.canvas.retina.diameter
    shape = tuple(round(side * scale) for side in labelled.fov.shape)
    truth, fov = (resize(mask * np.uint8(255), shape) > 127 for mask in (labelled.vessels, labelled.fov))
    rgb = resize(labelled.canvas.photo.rgb, shape).astype(np.float32)
    rows = []
    for kind, (levels, degrade) in DEGRADATIONS.items():
        for level in levels:
            photo = np.rint(np.where(fov[..., None], degrade(rgb, level), 0).clip(0, 255)).astype(np.uint8)
            row = {"photo": sample.name, "step": f"{kind} {level}", "dice": 0.0, "reason": "failed"}
            try:
                result = segmenter.segment(photo)
            except PhotoError:
                rows.append(row)
            else:
                rows.append(row | judged(result) | {"dice": dice(result.mask, truth)})
    return rows


def judged(result):
    signals = read_signals(result.canvas, result.canvas_probability, result.threshold)
    return {"reason": result.quality.reason, **signals._asdict()}


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--split", choices=("train", "test"), default="test")
    parser.add_argument("--every", type=int, default=2, help="degrade every so many photos")
    parser.add_argument("--signals", type=Path, help="write each picture's signals here, instead of the results")
    parser.add_argument("--model", choices=BUNDLED_MODELS, default="bundled")
    options = parser.parse_args()
    samples = [
        sample
        for dataset in find_datasets(
            [options.data / name for name in ("CHASE_DB1", "FIVES", "HRF", "STARE")], options.split
        )
        for sample in dataset.samples[:: options.every]
        if (sample.split or "train") == options.split
    ]
    patterns = ("CHASE_DB1/*.jpg", "HRF/images/*", "FIVES/Original/*", "STARE/stare-images/*", "unlabelled/*")
    paths = [path for pattern in patterns for path in sorted(options.data.glob(pattern))]
    with Segmenter(options.model, threads=1) as segmenter, ThreadPoolExecutor(available_cores()) as pool:
        untouched = list(pool.map(lambda path: {"photo": path.name} | judged(segmenter.segment(path)), paths))
        degraded = [row for rows in pool.map(lambda sample: degraded_rows(sample, segmenter), samples) for row in rows]
    if options.signals:
        options.signals.write_text(json.dumps({"untouched": untouched, "degraded": degraded}))
        return

    steps = defaultdict(list)
    for row in degraded:
        steps[row["step"]].append((row["dice"], bool(row["reason"])))
    segmented = [row for row in degraded if row["reason"] != "failed"]
    figures = {
        "photos_degraded": len(samples),
        "untouched": Counter(row["reason"] or "good" for row in untouched),
        "failed_outright": len(degraded) - len(segmented),
        "dice_below_0.6": Counter(row["reason"] or "good" for row in segmented if row["dice"] < COLLAPSED),
        "dice_above_0.75": Counter(row["reason"] or "good" for row in segmented if row["dice"] > 0.75),
        "mean_dice_and_share_flagged": {step: np.mean(pairs, axis=0).tolist() for step, pairs in steps.items()},
    }
    record("quality", {options.model: figures})


if __name__ == "__main__":
    main()
