"""The `tensorrt` backend through the real PyCUDA, on real engines. The driver and their execution are stand-ins."""

import gc
import json
import multiprocessing
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from stand_ins import Variables, environment
from support import ROOT, defnet, refusal, wait_for, without

from defnet_deploy import DefnetError, Segmenter
from defnet_deploy.backends.options import Options
from defnet_deploy.backends.selection import create_backend
from defnet_deploy.backends.tensorrt.library import load_library
from defnet_deploy.evaluation.metrics import dice
from defnet_deploy.export.engines import export_engine
from defnet_deploy.hardware import processor_name
from defnet_deploy.model.folder import BUNDLED_ANATOMY, SAMPLE_PHOTO, load_model
from defnet_deploy.model.precisions import FP16, INT8
from defnet_deploy.model.profile import Shapes

pytest.importorskip("tensorrt_rtx")
from stand_ins.engine import PRELUDE, Engine, Runtime

OUT_OF_MEMORY, ILLEGAL_ADDRESS = 2, 700
WITHOUT_TORCH = f"{without('torch', 'onnx')}\n{PRELUDE}"


def build(model=None, precision=FP16, **shapes):
    return export_engine(
        load_library(), model or load_model(), precision, Shapes(**shapes), Path("engines"), lambda *progress: None
    )


@pytest.fixture
def driver():
    """Whatever a test does, it must leave nothing on the device."""
    Runtime.install()
    yield (driver := Variables("libcuda.so.1"))
    gc.collect()
    assert (driver.retained, driver.pushed, driver.streams, driver.blocks) == (0, 0, 0, 0)


@pytest.fixture
def engine(driver):
    return build()


@pytest.mark.stand_in
def test_photos_share_batches_and_buffers_on_two_streams(driver, engine, clean):
    with Segmenter() as segmenter, ThreadPoolExecutor(6) as pool:
        allocated = driver.allocations
        for result in pool.map(segmenter.predict, [clean.canvas] * 6):
            np.testing.assert_allclose(result.vessels / 255, clean.vessels / 255, atol=0.03)
            assert (result.options.backend, result.options.precision) == ("tensorrt", "fp16")
        assert driver.allocations == allocated
    assert {1} < {shape[0] for shape in Runtime.shapes} <= {1, 2, 4}
    assert Runtime.most_running == 2


@pytest.mark.stand_in
def test_int8_takes_an_engine_of_its_own(driver, engine, clean):
    with pytest.raises(DefnetError, match="--int8"):
        Segmenter(backend="tensorrt", precision="int8")
    build(precision=INT8)
    with Segmenter(precision="int8") as segmenter:
        result = segmenter.predict(clean.canvas)
    assert (result.options.backend, result.options.precision) == ("tensorrt", "int8")
    assert 0.96 < dice(result.mask, clean.mask) < 0.998


@pytest.mark.stand_in
def test_anatomy_takes_engines_of_its_own(driver, engine, segmenter, rgb):
    with Segmenter(backend="tensorrt") as on_gpu:
        with pytest.raises(DefnetError, match=r"model landmarks.* run `defnet export --fp16`"):
            on_gpu.segment(rgb, anatomy=True)
        with Segmenter(backend="tensorrt", anatomy_models=shutil.copytree(BUNDLED_ANATOMY["landmarks"], "own")) as own:
            with pytest.raises(DefnetError, match="`defnet export --fp16 --anatomy own`"):
                own.segment(rgb, anatomy=True)
            defnet("export", "--fp16", "--anatomy", "own", prelude=without("torch"))
            assert own.segment(rgb, anatomy=True).anatomy.disc.any()
        ours, expected = (each.segment(rgb, anatomy=True).anatomy for each in (on_gpu, segmenter))
    assert min(dice(ours.arteries, expected.arteries), dice(ours.disc, expected.disc)) > 0.99


@pytest.mark.stand_in
def test_every_fault_is_noticed(driver, engine, rgb):
    setting_up = "deserialize_cuda_engine", "set_tensor_address", "set_input_shape", "execute_async_v3"
    for Runtime.failing in setting_up:
        with pytest.raises(DefnetError, match="could not"):
            Segmenter(backend="tensorrt")
    Runtime.failing = None
    for Runtime.answer in (0, np.nan):
        with pytest.raises(DefnetError, match="probe"):
            Segmenter(backend="tensorrt")
    with Segmenter() as segmenter:
        assert "probe" in segmenter.passed_over["tensorrt"]

    Runtime.answer = None
    with Segmenter(backend="tensorrt") as segmenter:
        Runtime.answer = np.nan
        with pytest.raises(DefnetError, match="NaN"):
            segmenter.segment(rgb)
        Runtime.answer, driver.synchronise_error = 0.5, ILLEGAL_ADDRESS
        with pytest.raises(DefnetError, match="illegal memory access"):
            segmenter.segment(rgb)


@pytest.mark.stand_in
def test_little_memory_gives_a_smaller_batch_and_none_a_remedy(driver, engine):
    driver.capacity = (3 + 2) * 896**2 * 2  # the colours and FP16 answers of two tiles
    with Segmenter(backend="tensorrt") as segmenter:
        assert (segmenter.backend.batch_limit, segmenter.backend.lanes) == (2, 1)
    for driver.capacity, Runtime.failing in ((1000, None), (2**40, "create_execution_context")):
        with pytest.raises(DefnetError, match=r"out of GPU memory.*--profile"):
            Segmenter(backend="tensorrt")


@pytest.mark.stand_in
def test_a_smaller_engine_is_taken_where_the_best_has_no_room(engine, monkeypatch):
    build(batch=1, max_batch=1)
    create, engines = Engine.create_execution_context, {}

    def only_in_the_second(self):
        return create(self) if engines.setdefault(self, len(engines)) else None

    monkeypatch.setattr(Engine, "create_execution_context", only_in_the_second)
    Segmenter(backend="tensorrt").close()
    assert len(engines) == 2
    engines.clear()


@pytest.mark.stand_in
def test_only_an_engine_that_this_user_built_for_this_model_is_found(engine, monkeypatch):
    with pytest.raises(DefnetError, match="another graph"):
        Segmenter(ROOT / "tests" / "stored" / "model-1", engine=engine)
    with monkeypatch.context() as upgraded:
        upgraded.setattr(load_library(), "version", "TensorRT-RTX 99.0")
        with pytest.raises(DefnetError, match="built no engine"):
            Segmenter(backend="tensorrt")
    engine.write_bytes(engine.read_bytes() + b" ")
    with pytest.raises(DefnetError, match=f"{engine.name} has changed since it was built"):
        Segmenter(backend="tensorrt")
    assert not Runtime.shapes
    assert "Backend: tensorrt" in defnet("segment", SAMPLE_PHOTO, "--engine", engine, prelude=PRELUDE)


@pytest.mark.stand_in
def test_the_context_is_released_from_any_thread_and_when_forgotten(driver, engine, rgb):
    Segmenter(backend="tensorrt")
    assert driver.retained == 0
    first, second = Segmenter(backend="tensorrt"), Segmenter(backend="tensorrt")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(first.close).result()
    assert driver.retained == 1
    assert second.segment(rgb).mask.any()
    second.close()


@pytest.mark.stand_in
def test_closing_ends_predictions_that_are_under_way(engine, clean):
    segmenter, errors = Segmenter(backend="tensorrt", tile=64, stride=2), []

    def predict():
        with pytest.raises(DefnetError) as error:
            segmenter.predict(clean.canvas)
        errors.append(str(error.value))

    for _ in range(3):
        threading.Thread(target=predict, daemon=True).start()
    wait_for(lambda: len(Runtime.shapes) > 3)
    segmenter.close()
    wait_for(lambda: len(errors) == 3, seconds=20)
    assert set(errors) == {"this Segmenter is closed"}


@pytest.mark.stand_in
def test_a_forked_child_is_refused_and_leaves_the_gpu_to_its_parent(engine, rgb):
    def in_child():
        with pytest.raises(DefnetError, match="spawn"):
            segmenter.segment(rgb)
        segmenter.close()

    with Segmenter(backend="tensorrt") as segmenter:
        (child := multiprocessing.get_context("fork").Process(target=in_child, daemon=True)).start()
        child.join(20)
        assert child.exitcode == 0
        assert segmenter.segment(rgb).mask.any()


@pytest.mark.stand_in
def test_buffers_are_sized_from_the_engine(driver, three_in_two_out):
    model, tiles, expected = three_in_two_out
    build(model)
    with closing(create_backend(model, Options(backend="tensorrt", tile=128))) as backend:
        np.testing.assert_allclose(backend.run(tiles), expected, atol=0.01)


def test_an_engine_is_built_for_the_gpu_that_is_present():
    def segment(capability, status):
        gpu = environment(capability=capability)
        return defnet("segment", SAMPLE_PHOTO, "--backend", "tensorrt", prelude=PRELUDE, env=gpu, status=status)

    no_gpu = environment(init_error=100)
    assert "for compute capability 8.0, 8.6, 8.9, 12.0, 12.1)" in defnet("export", "--fp16", env=no_gpu)
    assert "1 done" in segment(89, status=0)
    assert "built no engine" in segment(75, status=2)
    assert "for compute capability 7.5)" in defnet("export", "--fp16", env=environment(capability=75))
    assert "Backend: tensorrt" in segment(75, status=0)
    assert "does not support Stand-in GPU (sm_90)" in segment(90, status=2)


@pytest.mark.parametrize("backend", ["tensorrt", "cuda"])
@pytest.mark.parametrize(
    ("fault", "diagnosis"),
    [
        ({"driver": 12080}, "driver supports CUDA 12.8, but CUDA 13.0 is needed; install driver 580 or later"),
        ({"start_error": OUT_OF_MEMORY}, "out of GPU memory; free the GPU, or use the cpu backend"),
        ({"init_error": OUT_OF_MEMORY}, "ran out of memory while starting; free the GPU, or raise the memory limit"),
        ({"init_error": 804}, "could not start (CUDA error 804); see what nvidia-smi says"),
        ({"capability": 70}, "too old for CUDA 13, which needs compute capability 7.5 or later"),
    ],
    ids=["old driver", "full GPU", "no memory for the driver", "broken driver", "old GPU"],
)
def test_a_gpu_that_cannot_start_is_diagnosed(backend, fault, diagnosis):
    if backend == "tensorrt":
        defnet("export", "--fp16", env=environment())
    line = refusal("segment", SAMPLE_PHOTO, "--backend", backend, prelude=PRELUDE, env=environment(**fault))
    assert line.endswith(diagnosis)


def test_engines_that_segment_would_miss_fail_verify_and_are_explained():
    gpu = {"prelude": PRELUDE, "env": environment(cudnn=False)}
    defnet("export", "--int8", **gpu)
    assert "only INT8 passed on the GPU" in defnet("verify", status=1, **gpu)
    (engine,) = Path("engines").glob(f"*{load_model('arteries').hash[:8]}*")
    engine.write_bytes(b"altered")
    output = defnet("segment", SAMPLE_PHOTO, "--precision", "int8", "--measure", **gpu)
    assert (
        f"for arteries: cpu FP32 on {processor_name()}\n    not tensorrt: the engine {engine.resolve()} has" in output
    )


def test_verify_holds_a_given_engine_to_its_own_precision_only():
    defnet("export", "--fp16", env=environment())
    (engine,) = Path("engines").glob(f"*{load_model().hash[:8]}*.engine")
    assert "no engine runs in fp32" in refusal("verify", "--engine", engine, "--precision", "fp32")
    defnet("verify", "--engine", engine, "--json", "v.json", prelude=WITHOUT_TORCH, env=environment(cudnn=False))
    rows = json.loads(Path("v.json").read_text())["backends"]
    assert [(row["precision"], row["passed"]) for row in rows if row["backend"] == "tensorrt"] == [("fp16", True)]


def test_verify_needs_a_backend_to_pass_on_the_gpu():
    def on_gpu(status):
        output = defnet(
            "verify", "--json", "v.json", prelude=WITHOUT_TORCH, env=environment(cudnn=False), status=status
        )
        rows = json.loads(Path("v.json").read_text())["backends"]
        return output, {
            row["backend"]: row["passed"] for row in rows if row["backend"] != "cpu" and row["precision"] != "int8"
        }

    output, verdicts = on_gpu(status=1)
    assert "no backend passed on it" in output
    assert set(verdicts.values()) == {None}
    defnet("export", "--fp16", env=environment())
    assert on_gpu(status=0)[1]["tensorrt"] is True
