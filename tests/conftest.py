import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from simulated_device import Device
from support import defnet

from defnet_deploy import Segmenter
from defnet_deploy.backends.tensorrt.library import load_library
from defnet_deploy.backends.tensorrt.store import Origin, save_engine
from defnet_deploy.files import sha256
from defnet_deploy.hardware import gpu_name
from defnet_deploy.model import BUNDLED_FOLDER, SAMPLE_PHOTO
from defnet_deploy.profile import Shapes


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not gpu_name():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """No test sees the developer's ./defnet-model or engines."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))


@pytest.fixture(scope="session")
def data(request):
    if not (folder := os.environ.get("DEFNET_DATA")):
        pytest.skip("DEFNET_DATA does not name the folder of labelled photos")
    return request.config.invocation_params.dir / folder


@pytest.fixture(scope="session")
def segmenter():
    with Segmenter(BUNDLED_FOLDER, "cpu") as opened:
        yield opened


@pytest.fixture(scope="session")
def rgb():
    """The sample photo, with a black margin all round."""
    pixels = np.asarray(Image.open(SAMPLE_PHOTO).resize((760, 760), Image.Resampling.LANCZOS))
    return np.pad(pixels, ((20, 20), (40, 40), (0, 0)))


@pytest.fixture(scope="session")
def clean(segmenter, rgb):
    return segmenter.segment(rgb)


@pytest.fixture
def photos(tmp_path, rgb):
    """A folder of three different photos."""
    folder = tmp_path / "photos"
    (folder / "visit 2").mkdir(parents=True)
    for name, pixels in (("a.jpg", rgb), ("b.jpg", rgb[:, ::-1]), ("visit 2/a.jpg", rgb[::-1])):
        Image.fromarray(pixels).save(folder / name, quality=95)
    return folder


@pytest.fixture
def finished(photos):
    """The results of `photos`."""
    defnet("segment", photos)
    return Path("defnet-out").resolve()


@pytest.fixture
def model_copy(tmp_path):
    return Path(shutil.copytree(BUNDLED_FOLDER, tmp_path / "model"))


@pytest.fixture
def simulated_gpu(monkeypatch, segmenter):
    """A simulated device with TensorRT, PyCUDA and an engine for the bundled model that this user built."""
    device = Device(segmenter.backend.run)
    monkeypatch.setitem(sys.modules, "tensorrt", device.tensorrt())
    monkeypatch.setitem(sys.modules, "pycuda.driver", device.pycuda())
    for module in ("selection", "tensorrt.library", "tensorrt.backend"):
        monkeypatch.setattr(f"defnet_deploy.backends.{module}.gpu_name", lambda: "Simulated GPU")
    load_library.cache_clear()
    device.origin = Origin(sha256(segmenter.model.read_graph("fp16")), "TensorRT 11.4.0", "Simulated GPU")
    device.engine = Path("simulated.engine")
    content = json.dumps({"name": str(device.origin), "max_shape": (4, 1, 1024, 1024)}).encode()
    save_engine(device.engine, content, device.origin, Shapes())
    yield device
    load_library.cache_clear()
    assert device.pushed == 0, "a context was left pushed"
    assert not device.memory, "device memory was not freed"
