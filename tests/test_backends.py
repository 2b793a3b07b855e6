"""One contract for every backend."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from support import defnet, refusal

from defnet_deploy import DefnetError, Segmenter
from defnet_deploy.backends.predictor import Predictor
from defnet_deploy.backends.protocol import Request
from defnet_deploy.backends.selection import open_backend
from defnet_deploy.backends.tensorrt.library import load_library
from defnet_deploy.errors import BackendError, DeviceMemoryError
from defnet_deploy.evaluation.metrics import dice
from defnet_deploy.export.engines import export_engine
from defnet_deploy.hardware import gpu_name
from defnet_deploy.imaging.tiling import Tiling
from defnet_deploy.model import BUNDLED_FOLDER, SAMPLE_PHOTO, load_model
from defnet_deploy.profile import Shapes

MODEL = load_model(BUNDLED_FOLDER)
ON_GPU = ("torch fp32", "torch fp16", "cuda fp32", "cuda fp16", "tensorrt fp16")


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    return export_engine(load_library(), MODEL, Shapes(), tmp_path_factory.mktemp("engines"), lambda *progress: None)


@pytest.fixture(
    params=[
        *("cpu fp32", "cpu fp16", "torch fp32", "tensorrt fp16 simulated"),
        *(pytest.param(f"{variant} gpu", marks=pytest.mark.gpu) for variant in ON_GPU),
    ]
)
def backend(request):
    name, precision, *where = request.param.split()
    engine = None
    if where == ["simulated"]:
        request.getfixturevalue("simulated_gpu")
    elif name == "tensorrt":
        if not (find_spec("pycuda") and (find_spec("tensorrt") or find_spec("tensorrt_rtx"))):
            pytest.skip("TensorRT and PyCUDA are not installed")
        engine = request.getfixturevalue("engine")
    elif name == "cuda" and "CUDAExecutionProvider" not in pytest.importorskip("onnxruntime").get_available_providers():
        pytest.skip("onnxruntime-gpu is not installed")
    with closing(open_backend(name, MODEL, Request(precision, 896, batch_size=4, engine=engine))) as opened:
        assert opened.lanes or not where
        yield opened


@pytest.fixture
def tiles(clean):
    return np.stack([clean.canvas.pixels[top : top + 128, 100:292] for top in (200, 300, 400, 500)])


def assert_close(actual, expected, backend):
    np.testing.assert_allclose(actual, expected, atol=1e-4 if backend.precision == "fp32" else 0.03)


def test_any_batch_and_shape_matches_the_reference(backend, tiles):
    with closing(open_backend("torch", MODEL, Request("fp32"))) as reference:
        for batch in (tiles, tiles[:1], tiles[:3, :64, :64]):
            result = backend.run(batch)
            assert result.dtype == np.float32
            assert_close(result, reference.run(batch), backend)


def test_results_belong_to_the_caller(backend, tiles):
    first = backend.run(tiles)
    kept = first.copy()
    backend.run(255 - tiles)
    assert np.array_equal(first, kept)


def test_threads_get_their_own_results(backend, tiles):
    with closing(Predictor(backend, Tiling.of())) as predictor, ThreadPoolExecutor(8) as pool:
        expected = [predictor(tile) for tile in tiles]
        assert_close(list(pool.map(predictor, [*tiles] * 4)), expected * 4, backend)


def test_overlapping_patches_stitch_alike(backend, clean, segmenter):
    pixels, tiling = clean.canvas.pixels[300:450, 100:200], Tiling.of(64, 16)
    with closing(Predictor(backend, tiling)) as predictor:
        assert_close(predictor(pixels), Predictor(segmenter.backend, tiling)(pixels), backend)


def test_a_whole_photo_gives_the_same_mask(backend, clean):
    with closing(Predictor(backend, Tiling.of())) as predictor:
        probability = predictor(clean.canvas.pixels) * clean.canvas.inside
    assert dice(probability > clean.threshold, clean.canvas_probability > clean.threshold) >= 0.998


class Cramped:
    """An identity backend with room for `room` tiles."""

    batch_limit, lanes = 16, 1

    def __init__(self, room):
        self.room, self.sizes = room, set()

    def run(self, tiles):
        if len(tiles) > self.room:
            raise DeviceMemoryError
        self.sizes.add(len(tiles))
        return np.float32(tiles)

    def close(self):
        pass


def test_out_of_memory_shrinks_the_batch_then_names_the_remedy(tiles):
    with closing(Predictor(cramped := Cramped(5), Tiling.of(64, 16))) as predictor:
        np.testing.assert_allclose(predictor(tiles[0]), tiles[0], atol=1e-3)
    assert cramped.sizes == {1, 4}
    with closing(Predictor(Cramped(0), Tiling.of())) as predictor, pytest.raises(BackendError, match="lower --tile"):
        predictor(tiles[0])


@pytest.mark.skipif(bool(gpu_name()), reason="needs a machine without a GPU")
@pytest.mark.parametrize("name", ["cuda", "tensorrt"])
def test_a_named_backend_never_falls_back(name):
    assert f"the {name} backend cannot run: no NVIDIA GPU" in refusal("segment", SAMPLE_PHOTO, "--backend", name)
    assert not Path("defnet-out").exists()


@pytest.mark.skipif(bool(gpu_name()), reason="needs a machine without a GPU")
def test_onnx_runtimes_silent_fallback_is_caught(monkeypatch):
    monkeypatch.setattr("defnet_deploy.backends.onnx_runtime.gpu_name", lambda: "Simulated GPU")
    with pytest.raises(DefnetError, match="CUDA"):
        Segmenter(backend="cuda")


def test_info_explains_each_backend():
    lines = {line.split()[0]: line for line in defnet("info").splitlines() if line}
    assert "validation F1" in lines["Model:"]
    assert " yes " in lines["cpu"]
    assert all(len(lines[name].split()) > 3 for name in ("tensorrt", "cuda", "torch", "auto"))


def test_a_device_fault_is_not_blamed_on_the_photo(monkeypatch, rgb):
    def fail(*arguments):
        raise RuntimeError("CUDA error: unspecified launch failure")

    with Segmenter(backend="torch", precision="fp32") as segmenter:
        monkeypatch.setattr("torch.sigmoid", fail)
        with pytest.raises(BackendError, match="launch failure"):
            segmenter.segment(rgb)
