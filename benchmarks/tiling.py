"""Large tiles against the paper's 64 x 64 patches, on each set's test photos. Run this on an idle machine."""

import tempfile
from pathlib import Path

from common import argument_parser, record

from defnet_deploy.benchmarking.timed_run import gather, time_segment
from defnet_deploy.datasets.catalogue import find_datasets
from defnet_deploy.datasets.labels import read_label
from defnet_deploy.evaluation.metrics import Confusion, dice
from defnet_deploy.evaluation.pairing import with_masks
from defnet_deploy.imaging.decoding.reading import read_photo
from defnet_deploy.model.folder import BUNDLED_FOLDER

SETTINGS = {"default": (), "--tile 512": ("--tile", 512), "--tile 64 --stride 16": ("--tile", 64, "--stride", 16)}


def compare(samples):
    figures, masks = {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        inputs, out = (
            gather([sample.photo for sample in samples], len(samples), Path(scratch, "in")),
            Path(scratch, "out"),
        )
        for name, options in SETTINGS.items():
            timed = time_segment(inputs, out, "--overwrite", "--model", BUNDLED_FOLDER, *options)
            masks[name] = [read_photo(path).rgb[..., 0] > 0 for path in sorted(out.glob("masks/*.png"))]
            confusion = Confusion()
            for sample, mask in zip(samples, masks[name], strict=True):
                fov = read_label(sample.mask, mask.shape)
                confusion += Confusion.of(mask[fov], read_label(sample.label, mask.shape)[fov])
            agreement = min(map(dice, masks[name], masks["default"]))
            figures[name] = {"seconds": timed.seconds, "f1": confusion.f1, "lowest_dice_against_default": agreement}
    return figures


def main():
    data = argument_parser(__doc__).parse_args().data
    datasets = find_datasets([data / name for name in ("CHASE_DB1", "HRF", "STARE")], "test")
    record("tiling", {dataset.name: compare(dataset.samples) for dataset in with_masks(datasets, data / "fov-masks")})


if __name__ == "__main__":
    main()
