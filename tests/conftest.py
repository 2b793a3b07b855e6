import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import stand_ins
from PIL import Image
from support import ROOT, defnet, with_network

from defnet_deploy import Segmenter
from defnet_deploy.hardware import has_gpu
from defnet_deploy.model.folder import BUNDLED_FOLDER, SAMPLE_PHOTO
from defnet_deploy.model.precisions import FP16
from defnet_deploy.settings import Architecture


def pytest_configure():
    if "PYTEST_XDIST_WORKER" in os.environ:  # The workers already fill the cores.
        os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_modifyitems(items):
    """Libraries are found when a process starts, so a `stand_in` test is handed to a pytest of its own."""
    for index, item in enumerate(items):
        if item.get_closest_marker("stand_in") and not stand_ins.is_inside():
            items[index] = pytest.Function.from_parent(item.parent, name=item.name, callobj=delegate(item))


def delegate(item):
    def run():
        command = sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", item.nodeid
        environment = stand_ins.environment()
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "1 passed" in done.stdout

    return run


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """No test sees the developer's ./defnet-model or engines."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))
    monkeypatch.setenv("DEFNET_SHARED_ENGINES", str(tmp_path / ".shared"))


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


@pytest.fixture(scope="session")
def wide_field(rgb):
    """The sample photo fills the middle, and thin vessels run on from it to a rim 2.6 times as far out."""
    random, middle = np.random.default_rng(0), 500 + 500j
    lines = np.zeros((1000, 1000), np.uint8)
    for turn in np.linspace(0, 2 * np.pi, 36, endpoint=False):
        path = middle + np.linspace(170, 500, 23) * np.exp(1j * (turn + random.normal(0, 0.012, 23).cumsum()))
        cv2.polylines(lines, [np.c_[path.real, path.imag].astype(np.int32)], False, 255, 2, cv2.LINE_AA)
    outer = np.median(rgb[200:600, 220:620], axis=(0, 1)) * (1 - lines[..., None] / 255 * (0.06, 0.22, 0.15))
    inner = np.pad(cv2.resize(rgb, (420, 400), interpolation=cv2.INTER_AREA), ((300, 300), (290, 290), (0, 0)))
    distances = np.hypot(*np.indices(lines.shape) - 500)[..., None]
    blended = outer + np.clip((185 - distances) / 20, 0, 1) * (inner - outer)
    return (blended * (distances < 495)).astype(np.uint8)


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
def browser():
    from selenium import webdriver

    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    for flag in ("headless", "disable-gpu", "disable-background-networking", "disable-component-update"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.fixture
def firefox():
    from selenium import webdriver

    binary, driver = shutil.which("firefox"), shutil.which("geckodriver")
    if not (binary and driver):
        pytest.skip("firefox and geckodriver are not on PATH")
    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    options.set_preference("network.dns.forceResolve", "127.0.0.1")  # It calls no other machine.
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as opened:
        yield opened


@pytest.fixture
def model_copy(tmp_path):
    return Path(shutil.copytree(BUNDLED_FOLDER, tmp_path / "model"))


@pytest.fixture
def three_in_two_out(model_copy):
    """An untrained model with an FP16 graph, some tiles, and PyTorch's answer to them."""
    import torch

    from defnet_deploy.export.graphs import trace
    from defnet_deploy.network.defnet import DEFNet

    torch.manual_seed(0)
    architecture = Architecture(channels=(8, 8), units=(1, 1), encoders=("rc",), fusion=False)
    network = DEFNet(architecture, inputs=3, outputs=2).eval()
    channels = {"inputs": ("red", "green", "blue"), "outputs": ("arteries", "veins")}
    model = with_network(model_copy, network, architecture=architecture, **channels)
    model.graph_path(FP16).write_bytes(trace(model, FP16))
    tiles = torch.randint(256, (4, 3, 96, 128), dtype=torch.uint8)
    return model, tiles.numpy(), network(tiles.float()).sigmoid().detach().numpy()
