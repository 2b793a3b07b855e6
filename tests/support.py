"""Helpers that drive defnet as a user does."""

import csv
import io
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import msgspec
import numpy as np
from forking import CAN_FORK, run_forked
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate

from defnet_deploy.files import sha256
from defnet_deploy.model.folder import load_model

ROOT = Path(__file__).resolve().parent.parent
COMMAND = (sys.executable, "-m", "defnet_deploy")
NO_EXPORT = "import defnet_deploy.training.publishing as publishing; publishing.export_graph = lambda *_: None"
"""A prelude for tests that look only at the weights, since an export takes ten seconds."""
COUNTING_LEFTOVERS = """
import atexit, gc
gc.disable(); gc.freeze = lambda: None
heavy = {"Canvas", "Photo", "Segmentation", "VesselMap"}
atexit.register(lambda: print("left in memory:", sum(type(each).__name__ in heavy for each in gc.get_objects())))
"""
"""A prelude. The collector seldom runs, so a photo that is caught in a cycle of references makes memory grow."""
PHOTO, LABEL = (ROOT / "tests" / "labelled" / name for name in ("Image_12R.jpg", "Image_12R_1stHO.png"))
PATIENT = "PLACEHOLDER^NAME"


def command_after(prelude):
    return (sys.executable, "-c", f"{prelude}\nfrom defnet_deploy.cli.app import main\nmain()") if prelude else COMMAND


def defnet(*arguments, status=0, prelude=None, **options):
    """Run the command and return all that it printed. `prelude` is Python to run first in the same process.

    A call that might depend on how its process starts gets a new one.
    """
    words = list(map(str, arguments))
    if CAN_FORK and prelude in (None, NO_EXPORT) and options.keys() <= {"cwd"} and not {"bench", "--ray"} & {*words}:
        returned, output = run_forked(words, prelude or "", **options)
    else:
        done = subprocess.run([*command_after(prelude), *words], capture_output=True, text=True, **options)
        returned, output = done.returncode, done.stdout + done.stderr
    assert returned == status, output
    assert "Traceback" not in output, output
    return output


def refusal(*arguments, **options):
    """The one line with which the command refuses to start."""
    *_, line = defnet(*arguments, status=2, **options).splitlines()
    assert line.startswith("Error: ")
    return line


def without(*modules):
    """A prelude that makes modules look uninstalled."""
    return f"import sys; sys.modules.update(dict.fromkeys({modules!r}))"


def start(*arguments, prelude=None, **options):
    return subprocess.Popen(
        [*command_after(prelude), *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # A shell's background job ignores Ctrl-C, and its children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **options,
    )


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def rows(out="defnet-out"):
    with Path(out, "results.csv").open(newline="", encoding="utf-8") as table:
        return {row["image"]: row for row in csv.DictReader(table)}


def masks(out="defnet-out"):
    return {name: Path(out, row["mask"]).read_bytes() for name, row in rows(out).items() if row["mask"]}


def read_mask(path):
    return np.asarray(Image.open(path).convert("L")) > 127


def correct_mask(image, out="defnet-out"):
    """Rub out the top half, as in a paint program. Returns the file's new content."""
    path = Path(out, rows(out)[image]["mask"])
    picture = Image.open(path).convert("RGB")
    picture.paste((0, 0, 0), (0, 0, picture.width, picture.height // 2))
    picture.save(path)
    return path.read_bytes()


def with_comment(jpeg):
    """The file's content with one more tag, and the same pixels."""
    return b"\xff\xd8\xff\xfe\0\6anon" + Path(jpeg).read_bytes()[2:]


def many_photos(folder, rgb, count):
    folder = Path(folder)
    folder.mkdir()
    for index in range(count):
        Image.fromarray(np.roll(rgb, index, axis=1)).save(folder / f"{index:03}.jpg")
    return folder


def with_network(folder, network, **changes):
    """Put other weights into a model folder. With an architecture of their own, they take one enhanced channel."""
    import safetensors.torch

    from defnet_deploy.network.weights import snapshot

    weights = safetensors.torch.save(snapshot(network.state_dict()))
    description = load_model(folder).description
    green = msgspec.structs.replace(description.preprocessing, channel="green")
    changes = {"preprocessing": green, "inputs": ("enhanced",)} | changes if "architecture" in changes else changes
    (folder / "weights.safetensors").write_bytes(weights)
    msgspec.structs.replace(description, weights_sha256=sha256(weights), **changes).save(folder)
    return load_model(folder)


def encode(pixels, kind, **options):
    content = io.BytesIO()
    (Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels).save(content, kind, **options)
    return content.getvalue()


def nested(**tags):
    """A DICOM sequence of one item."""
    (item := Dataset()).update(tags)
    return [item]


def dicom(pixels, syntax=uid.ExplicitVRLittleEndian, compressed=None, **tags):
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = syntax
    data.SOPClassUID, data.SOPInstanceUID = uid.OphthalmicPhotography8BitImageStorage, uid.generate_uid()
    data.PatientName = PATIENT
    data.Rows, data.Columns = pixels.shape[:2]
    data.SamplesPerPixel, data.PhotometricInterpretation = (3, "RGB") if pixels.ndim == 3 else (1, "MONOCHROME2")
    data.BitsAllocated = data.BitsStored = 8 * pixels.itemsize
    data.PixelRepresentation = data.PlanarConfiguration = 0
    data.update(tags)
    data.HighBit = data.BitsStored - 1
    stored = pixels.transpose(2, 0, 1) if data.PlanarConfiguration else pixels
    data.PixelData = encapsulate([compressed]) if compressed else stored.tobytes()
    content = io.BytesIO()
    data.save_as(content, enforce_file_format=True)
    return content.getvalue()


def traces(name, out="defnet-out"):
    """The files and folders that hold a name, or are called by it."""
    return [
        path
        for path in Path(out).rglob("*")
        if name in str(path) or (path.is_file() and name.encode() in path.read_bytes())
    ]


def kept_drawings(out="defnet-out"):
    return [path.read_bytes() for path in Path(out).glob("corrections/drawings/*")]


def contents(out="defnet-out"):
    """Every file, with its time, so that a rewritten one shows."""
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path(out).rglob("*") if path.is_file()}


def with_lashes(rgb, root, tips, thickness=9):
    """Soft brown hairs fan out from `root` to each tip."""
    cover = np.zeros(rgb.shape[:2], np.uint8)
    for tip in tips:
        cv2.line(cover, root, tip, 255, thickness, cv2.LINE_AA)
    return (rgb * (1 - cv2.GaussianBlur(cover, (0, 0), 2)[..., None] / 255 * (0.4, 0.42, 0.45))).astype(np.uint8)


def narrowed_arteries(result, factor):
    """The result's photo, as the benchmark draws it with its arteries that many times as wide."""
    return runpy.run_path(ROOT / "benchmarks/degradations.py")["with_narrower_arteries"](result, factor)


def doubled(rgb, down, across):
    return cv2.addWeighted(rgb, 0.6, np.roll(rgb, (down, across), axis=(0, 1)), 0.4, 0)
