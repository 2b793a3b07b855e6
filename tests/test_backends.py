"""One contract for every backend, against the bare PyTorch network."""

import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import stand_ins
import torch
from support import defnet, refusal, rows

from defnet_deploy import DefnetError, Options, Segmenter
from defnet_deploy.backends.predictor import Predictor
from defnet_deploy.backends.pytorch import TorchBackend
from defnet_deploy.backends.selection import create_backend, open_backend
from defnet_deploy.backends.tensorrt.library import load_library
from defnet_deploy.errors import BackendError, BackendFault, DeviceMemoryError
from defnet_deploy.evaluation.metrics import dice
from defnet_deploy.export.engines import export_engine
from defnet_deploy.export.job import Order
from defnet_deploy.hardware import has_gpu
from defnet_deploy.imaging.canvases.tiling import MARGIN, padded
from defnet_deploy.model.folder import BUNDLED_FOLDER, SAMPLE_PHOTO, load_model
from defnet_deploy.model.precisions import FP16, FP32, PRECISIONS
from defnet_deploy.model.profile import Sizing
from defnet_deploy.network.deployed import Deployed
from defnet_deploy.network.weights import load_network

MODEL = load_model(BUNDLED_FOLDER)
ON_GPU = ("torch fp32", "torch fp16", "cuda fp32", "cuda fp16", "tensorrt fp16")
without_gpu = pytest.mark.skipif(has_gpu(), reason="needs a machine without a GPU")


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    """benchmarks/gpu.py names the folder in which it has already built this one."""
    try:
        (library := load_library()).target()
    except BackendError as error:
        pytest.skip(str(error))
    folder = Path(os.environ.get("DEFNET_TEST_ENGINES") or tmp_path_factory.mktemp("engines"))
    return export_engine(library, MODEL, FP16, Order(MODEL, [FP16], Sizing()).shapes, folder, lambda *progress: None)


@pytest.fixture(
    params=[
        *("cpu fp32", "cpu fp16", "torch fp32", "torch fp16"),
        *(pytest.param(f"{variant} gpu", marks=pytest.mark.gpu) for variant in ON_GPU),
    ]
)
def backend(request):
    name, precision, *on_gpu = request.param.split()
    engine = request.getfixturevalue("engine") if name == "tensorrt" else None
    options = Options(backend=name, precision=precision, batch_size=4, engine=engine)
    if name == "torch" and not on_gpu:  # Users are refused FP16 here, but it takes the fast path's own steps.
        network = Deployed(
            load_network(MODEL), fold=precision == "fp16", dtype=getattr(torch, PRECISIONS[precision].dtype)
        )
        opened = TorchBackend(network, MODEL.description.preprocessing, options, use_gpu=False)
    else:
        opened = opened_or_skipped(options) if on_gpu else open_backend(MODEL, options)
    with closing(opened):
        if on_gpu and not opened.on_gpu:
            pytest.skip(opened.device)
        yield opened


def opened_or_skipped(options):
    """The backend itself knows best what it lacks. One that has all it needs, and fails, fails the test."""
    if options.engine and stand_ins.is_inside():
        from stand_ins.engine import Runtime

        Runtime.install()
    try:
        return open_backend(MODEL, options)
    except BackendFault:
        raise
    except BackendError as error:
        pytest.skip(str(error))


@pytest.fixture
def tiles(clean):
    return np.stack([clean.canvas.inputs[:, top : top + 128, 100:292] for top in (200, 300, 400, 500)])


def canvas_of(pixels, clean):
    return replace(clean.canvas, pixels=pixels, inside=np.ones(pixels.shape[:2], bool))


@torch.no_grad()
def bare_network(tiles):
    return load_network(MODEL)(torch.tensor(tiles).float()).sigmoid().numpy()


def bare_stitching(pixels, tile, stride):
    """Gaussian-weighted sums, written out."""
    planes = np.pad(pixels, [*((MARGIN, padded(side) - side - MARGIN) for side in pixels.shape[:2]), (0, 0)])
    whole = planes[..., 0]
    sides = [min(tile, length) for length in whole.shape]
    starts = [
        {*range(0, length - side, stride), length - side} for length, side in zip(whole.shape, sides, strict=True)
    ]
    windows = [np.s_[top : top + sides[0], left : left + sides[1]] for top, left in product(*starts)]
    bell = np.outer(*(np.exp(-0.5 * np.linspace(-4, 4, side) ** 2) for side in sides))
    total, weight = np.zeros((2, *whole.shape))
    answers = bare_network(np.stack([planes[each].transpose(2, 0, 1) for each in windows]))
    for window, answer in zip(windows, answers, strict=True):
        total[window] += answer[0] * bell
        weight[window] += bell
    return (total / weight)[None, MARGIN : MARGIN + pixels.shape[0], MARGIN : MARGIN + pixels.shape[1]]


def assert_close(actual, expected, backend, rounding=0):
    np.testing.assert_allclose(actual, expected, atol=rounding + (1e-4 if backend.precision == FP32 else 0.03))


def test_any_batch_and_shape_matches_the_network(backend, tiles):
    for batch in (tiles, tiles[:1], tiles[:3, :, :64, :64]):
        result = backend.run(batch)
        assert result.dtype == np.float32
        assert_close(result, bare_network(batch), backend)


def test_results_belong_to_the_caller(backend, tiles):
    first = backend.run(tiles)
    kept = first.copy()
    backend.run(255 - tiles)
    assert np.array_equal(first, kept)


def test_threads_get_their_own_results(backend, tiles, clean):
    canvases = [canvas_of(np.dstack(tile), clean) for tile in tiles]
    expected = [bare_stitching(canvas.pixels, 1024, 1024) for canvas in canvases]
    with closing(Predictor(backend, Options())) as predictor, ThreadPoolExecutor(8) as pool:
        assert_close(list(pool.map(predictor, canvases * 4)), expected * 4, backend)


def test_overlapping_patches_are_blended(backend, clean):
    pixels = clean.canvas.pixels[300:450, 100:200]
    with closing(Predictor(backend, Options(tile=64, stride=16))) as predictor:
        assert_close(predictor(canvas_of(pixels, clean)), bare_stitching(pixels, 64, 16), backend)


def test_threads_stitch_at_once(backend, tiles, clean):
    canvases = [canvas_of(np.dstack(tile)[:60, :90], clean) for tile in tiles]
    expected = [bare_stitching(canvas.pixels, 64, 32) for canvas in canvases]
    with closing(Predictor(backend, Options(tile=64, stride=32))) as predictor, ThreadPoolExecutor(8) as pool:
        assert_close(list(pool.map(predictor, canvases * 2)), expected * 2, backend)


def test_a_whole_photo_gives_the_networks_mask(backend, clean):
    expected = bare_stitching(clean.canvas.pixels, 1024, 1024) * clean.canvas.answered
    with closing(Predictor(backend, Options())) as predictor:
        assert dice(predictor(clean.canvas) > clean.threshold, expected > clean.threshold) >= 0.998


@pytest.mark.parametrize(("name", "precision"), [("cpu", "fp16"), ("torch", "fp32")])
def test_channels_go_in_and_come_out(name, precision, three_in_two_out):
    model, tiles, expected = three_in_two_out
    with closing(create_backend(model, Options(backend=name, precision=precision))) as backend:
        np.testing.assert_allclose(backend.run(tiles), expected, atol=0.01)
        with closing(Predictor(backend, Options(tile=64, stride=32, flips=True))) as predictor:
            first, second = predictor.probabilities(tiles[0], np.ones(tiles.shape[2:], bool))
    assert first.shape == tiles.shape[2:]
    assert np.abs(first - second).mean() > 0.01
    with pytest.raises(DefnetError, match="no use for a model that maps red"):
        Segmenter(model)


def test_levels_are_the_rounded_probabilities(backend, tiles):
    """Of mixed shapes and from many threads, so that on a GPU they share batches, lanes and graphs."""
    canvases = [tile[:, :, :width] for width in (64, 192, 128) for tile in tiles]
    with closing(Predictor(backend, Options())) as predictor, ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(predictor.levels, canvases))
    for canvas, levels in zip(canvases, answers, strict=True):
        assert levels.dtype == np.uint8
        assert_close(levels / 255, bare_network(canvas[None])[0], backend, rounding=0.5 / 255)


def test_the_exact_probability_is_not_rounded(segmenter, clean):
    errors = np.abs(255 * segmenter.exact_probability(clean.canvas) - clean.vessels)
    assert 0.49 < errors.max() < 0.501


class Cramped:
    """An identity backend with room for `room` tiles."""

    batch_limit, lanes, on_gpu = 256, 1, True

    def __init__(self, room):
        self.room, self.sizes = room, set()

    def run(self, tiles):
        if len(tiles) > self.room:
            raise DeviceMemoryError
        self.sizes.add(len(tiles))
        return np.float32(tiles)

    def close(self):
        pass


def test_out_of_memory_shrinks_the_batch_then_names_the_remedy(tiles, clean):
    canvas = canvas_of(np.dstack(tiles[0]), clean)
    with closing(Predictor(cramped := Cramped(5), Options(tile=64, stride=16))) as predictor:
        np.testing.assert_allclose(predictor(canvas), tiles[0], atol=1e-3)
    assert cramped.sizes == {1, 4}
    with closing(Predictor(Cramped(0), Options())) as predictor, pytest.raises(BackendError, match="lower --tile"):
        predictor(canvas)


def test_a_gpu_sees_three_batch_sizes_whatever_is_left_over(clean):
    with closing(Predictor(roomy := Cramped(256), Options(tile=64, stride=64))) as predictor:
        for side in range(32, 864, 64):
            predictor(canvas_of(clean.canvas.pixels[:side, :side], clean))
    assert roomy.sizes == {64, 128, 256}


@pytest.mark.parametrize("name", ["cpu", "torch"])
def test_closing_ends_a_prediction_that_is_under_way(name, clean):
    segmenter = Segmenter(backend=name, tile=64, stride=1)
    with ThreadPoolExecutor(1) as pool:
        prediction = pool.submit(segmenter.predict, clean.canvas)
        threading.Timer(0.5, segmenter.close).start()
        assert "closed" in str(prediction.exception(timeout=30))


@without_gpu
@pytest.mark.parametrize("name", ["cpu", "torch"])
def test_a_forked_worker_may_use_close_or_replace_what_it_inherits(name, rgb, clean):
    held = [Segmenter(backend=name, threads=2) for _ in range(2)]
    for segmenter in held:
        segmenter.segment(rgb)

    def in_child():
        assert dice(held[0].segment(rgb).mask, clean.mask) > 0.999
        held[0].close()
        held[1] = Segmenter(backend=name)

    (child := multiprocessing.get_context("fork").Process(target=in_child, daemon=True)).start()
    child.join(60)
    assert child.exitcode == 0


def test_torch_instances_take_turns_with_the_processs_flags(tiles, monkeypatch):
    cudnn, sigmoid, inside, most = torch.backends.cudnn, torch.sigmoid, set(), []

    def watched(values):
        inside.add(threading.get_ident())
        time.sleep(0.01)
        most.append((len(inside), cudnn.conv.fp32_precision))
        inside.remove(threading.get_ident())
        return sigmoid(values)

    before = cudnn.conv.fp32_precision
    backends = [open_backend(MODEL, Options(backend="torch", precision="fp32")) for _ in range(3)]
    monkeypatch.setattr("torch.sigmoid", watched)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda backend: backend.run(tiles[:1]), backends))
    assert set(most) == {(1, "ieee")}
    assert cudnn.conv.fp32_precision == before


@without_gpu
@pytest.mark.parametrize("name", ["cuda", "tensorrt"])
def test_a_named_backend_never_falls_back(name):
    assert f"the {name} backend cannot run: no NVIDIA GPU" in refusal("segment", SAMPLE_PHOTO, "--backend", name)
    assert not Path("defnet-out").exists()


@without_gpu
def test_info_explains_each_backend():
    lines = {line.split()[0]: " ".join(line.split()[1:]) for line in defnet("info").splitlines() if line}
    assert "validation F1" in lines["Model:"]
    assert lines["tensorrt"] == lines["cuda"] == "no no NVIDIA GPU with a working driver was found"
    assert lines["torch"].startswith("yes torch FP32 on")
    assert lines["cpu"] == lines["auto"]
    assert lines["cpu"].startswith("yes cpu FP32 on")


def test_precision_and_batch_size_reach_the_backend():
    prelude = """
from defnet_deploy.backends.onnx_cpu import CpuBackend
run = CpuBackend.run
CpuBackend.run = lambda self, tiles: print("batch of", len(tiles)) or run(self, tiles)
"""
    options = "--backend", "cpu", "--precision", "fp16", "--tile", 512, "--stride", 512, "--batch-size", 3
    output = defnet("segment", SAMPLE_PHOTO, *options, prelude=prelude)
    assert [line[-1] for line in output.splitlines() if line.startswith("batch of")] == ["1", "3", "1"]
    assert rows()["retina.jpg"]["backend"] == "cpu fp16"


def test_options_travel_with_the_result(rgb):
    with Segmenter(options=Options(backend="cpu", tile=512), batch_size=2) as segmenter:
        assert segmenter.segment(rgb).options == Options(backend="cpu", precision="fp32", tile=512, batch_size=2)


@pytest.mark.parametrize("tile", [None, 512])
def test_nan_is_never_rounded_into_a_mask(tile, monkeypatch, clean):
    with Segmenter(backend="torch", precision="fp32", tile=tile) as segmenter:
        monkeypatch.setattr("torch.sigmoid", lambda values: values.index_fill(2, torch.tensor(10), torch.nan))
        with pytest.raises(BackendError, match="returned NaN"):
            segmenter.predict(clean.canvas)


def test_a_device_fault_is_not_blamed_on_the_photo(monkeypatch, rgb):
    def fail(*arguments):
        raise RuntimeError("CUDA error: unspecified launch failure")

    with Segmenter(backend="torch", precision="fp32") as segmenter:
        monkeypatch.setattr("torch.sigmoid", fail)
        with pytest.raises(BackendError, match="launch failure"):
            segmenter.segment(rgb)
