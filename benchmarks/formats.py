"""Every format, small and large, through the command, the Python API and the service, with each output.

Each cell is milliseconds per photo with all cores at work. The command's start-up is left out, like the others'.
--against names the Python of another installation, whose command is timed too. Run this on an idle machine.
"""

import io
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import attrgetter
from pathlib import Path

import numpy as np
import pydicom
from common import argument_parser, post, record, service
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from defnet_deploy import Segmenter
from defnet_deploy.benchmarking.timed_run import gather
from defnet_deploy.hardware import available_cores
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.naming import OF_ANATOMY, OUTPUTS

PHOTOS, FOLDER_PHOTOS, ROUNDS = 8 * available_cores(), 48, 3
CPU = "--model", "bundled", "--backend", "cpu"
IN_PYTHON = {"mask": "mask", "probability": "probability", "fov": "fov"} | {
    each: f"anatomy.{each}" for each in OF_ANATOMY
}


def saved(kind, photo, **options):
    content = io.BytesIO()
    Image.open(photo).save(content, kind, **options)
    return content.getvalue()


def dicom(photo, *, keeps_jpeg):
    data = pydicom.Dataset()
    data.SOPClassUID = uid.OphthalmicPhotography8BitImageStorage
    data.StudyInstanceUID, data.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
    data.set_pixel_data(np.asarray(Image.open(photo)), "RGB", 8)
    if keeps_jpeg:
        data.file_meta.TransferSyntaxUID, data.PhotometricInterpretation = uid.JPEGBaseline8Bit, "YBR_FULL_422"
        data.PixelData = encapsulate([photo.read_bytes()])
    content = io.BytesIO()
    data.save_as(content, enforce_file_format=True)
    return content.getvalue()


FORMATS = {
    "JPEG": Path.read_bytes,
    "PNG": partial(saved, "PNG"),
    "TIFF": partial(saved, "TIFF"),
    "TIFF, LZW": partial(saved, "TIFF", compression="tiff_lzw"),
    "DICOM": partial(dicom, keeps_jpeg=False),
    "DICOM, JPEG": partial(dicom, keeps_jpeg=True),
}


def seconds_for(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def segment(python, folder, out, *options):
    """The whole command's seconds. It runs outside the checkout, so that each Python takes its own defnet."""
    shutil.rmtree(out, ignore_errors=True)
    command = python, "-m", "defnet_deploy", "segment", folder, "-o", out, *CPU, *options, "--quiet"
    return seconds_for(partial(subprocess.run, command, cwd=folder, check=True))


def by_command(python, folder, out, output):
    segment(python, folder, out, "--save", output)
    finished = sorted(record.finished for record in ResultsFolder(out).journal.read().values())
    cores = available_cores()  # Each finishes its first photo at about the same time.
    return 1000 * (np.mean(finished[-cores:]) - np.mean(finished[:cores])) / (len(finished) - cores)


def by_python(segmenter, photos, output):
    def run(some):
        for result in segmenter.segment_many(some, anatomy=output in OF_ANATOMY):
            attrgetter("mask", IN_PYTHON[output])(result)

    run(photos[: available_cores()])
    return 1000 * seconds_for(partial(run, photos)) / len(photos)


def by_service(port, photos, output):
    def ask(photo):
        status, answer, _ = post(port, photo.read_bytes(), f"?save={output}")
        assert status == 200, answer

    with ThreadPoolExecutor(2 * available_cores()) as clients:
        list(clients.map(ask, photos[: available_cores()]))
        return 1000 * seconds_for(lambda: list(clients.map(ask, photos))) / len(photos)


def whole_folders(other, folders, out):
    """How many times as fast the command is, start-up included. The two take turns."""
    return {
        name: statistics.median(
            segment(other, folder, out) / segment(sys.executable, folder, out) for _ in range(ROUNDS)
        )
        for name, folder in folders.items()
    }


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--against", metavar="PYTHON")
    options = parser.parse_args()
    sources = {
        "small": sorted(options.data.glob("RIDB/*.[jJ]*"))[:4],
        "large": sorted(options.data.glob("HRF/images/*"))[-4:],
    }
    cells, folders = defaultdict(partial(defaultdict, dict)), {}
    with tempfile.TemporaryDirectory() as name, Segmenter("bundled", "cpu") as segmenter, service(*CPU) as (_, port):
        scratch, out = Path(name), Path(name, "out")
        for size, originals in sources.items():
            for kind, convert in FORMATS.items():
                case = f"{size} {kind}"
                files = [scratch / f"{case} {index}" for index in range(len(originals))]
                for file, original in zip(files, originals, strict=True):
                    file.write_bytes(convert(original))
                folders[case] = gather(files, FOLDER_PHOTOS, scratch / f"all {case}")
                folder = gather(files, PHOTOS, scratch / case)
                photos = sorted(folder.iterdir())
                for output in (each for each in OUTPUTS if each != "dicom" or kind.startswith("DICOM")):
                    cells["command"][case][output] = by_command(sys.executable, folder, out, output)
                    cells["service"][case][output] = by_service(port, photos, output)
                    if output in IN_PYTHON:
                        cells["python"][case][output] = by_python(segmenter, photos, output)
        fives = sorted(options.data.glob("FIVES/Original/*"))
        folders["FIVES's own PNGs"] = gather(fives, FOLDER_PHOTOS, scratch / "fives")
        faster = {"times_as_fast": whole_folders(options.against, folders, out)} if options.against else {}
    record("formats", {"ms_per_photo": cells} | faster)


if __name__ == "__main__":
    main()
