"""Graphs, engines, and the proof that they match PyTorch."""

import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import stand_ins
import torch
from onnx import numpy_helper
from support import PHOTO, ROOT, defnet, refusal, start, with_network, without

from defnet_deploy.backends.onnx_cpu import CpuBackend
from defnet_deploy.backends.options import Options
from defnet_deploy.backends.tensorrt.library import Library
from defnet_deploy.errors import BackendError, CheckError
from defnet_deploy.export.engines import build_engine
from defnet_deploy.export.graphs import export_graph, trace
from defnet_deploy.export.samples import preparing_for
from defnet_deploy.export.torch_reference import TorchReference
from defnet_deploy.files import sha256
from defnet_deploy.model.folder import BUNDLED_ANATOMY, BUNDLED_FOLDER, BUNDLED_MODELS, SAMPLE_PHOTO, load_model
from defnet_deploy.model.precisions import FP16, FP32
from defnet_deploy.model.profile import Shapes, Tolerances
from defnet_deploy.network.defnet import DEFNet
from defnet_deploy.network.weights import load_network
from defnet_deploy.settings import read_toml
from defnet_deploy.training.recipe import Recipe

BARE = without("torch", "onnx", "pycuda", "tensorrt")


def scale_kernels(path, factors):
    graph = onnx.load(path)
    kernels = [tensor for tensor in graph.graph.initializer if tensor.dims[2:] == [3, 3]]
    for tensor, factor in zip(kernels, factors, strict=False):
        values = numpy_helper.to_array(tensor)
        tensor.CopyFrom(numpy_helper.from_array(values * values.dtype.type(factor), tensor.name))
    onnx.save(graph, path)


def verdicts(*options, status):
    defnet("verify", "--json", "verify.json", *options, status=status)
    return {
        f"{row['backend']} {row['precision']}": row for row in json.loads(Path("verify.json").read_text())["backends"]
    }


@pytest.mark.parametrize("name", ["model.onnx", "model.fp16.onnx"])
def test_graphs_are_folded_and_describe_themselves(name):
    graph = onnx.load(BUNDLED_FOLDER / name)
    onnx.checker.check_model(graph)
    assert "BatchNormalization" not in {node.op_type for node in graph.graph.node}
    assert graph.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.UINT8
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    assert json.loads(metadata["defnet"]) == json.loads((BUNDLED_FOLDER / "model.json").read_text())
    assert b".py" + b'", line' not in graph.SerializeToString()


def test_verify_passes_the_bundled_model(photos):
    found = verdicts(photos, "--tile", 512, status=0)
    assert found["cpu fp32"]["parity"]["max_error"] <= 1e-4
    assert found["cpu fp16"]["parity"]["dice"] >= 0.998
    assert found["cpu fp16"]["parity"]["max_error"] > 1e-4


def test_verify_fails_on_corrupted_weights_and_on_overflow(model_copy):
    scale_kernels(model_copy / "model.onnx", [1.01])
    scale_kernels(model_copy / "model.fp16.onnx", [1000, 1000, 1000])
    found = verdicts("--model", model_copy, status=1)
    assert found["cpu fp32"]["passed"] is found["cpu fp16"]["passed"] is False
    assert found["cpu fp32"]["parity"]["max_error"] > 1e-4


def test_verify_fails_on_a_corrupted_anatomy_model():
    own = shutil.copytree(BUNDLED_ANATOMY["landmarks"], Path("own"))
    scale_kernels(own / "model.onnx", [1.01])
    found = verdicts("--anatomy", own, "--precision", "fp32", status=1)
    assert {name: row["passed"] for name, row in found.items()} == {"cpu fp32": True, "cuda fp32": None}
    anatomy = json.loads(Path("verify.json").read_text())["anatomy"]
    assert {kind: each["backends"][0]["passed"] for kind, each in anatomy.items()} == {
        "arteries": True,
        "landmarks": False,
    }


def test_a_faint_fovea_does_not_fail_fp16(data):
    photo = data / "STARE" / "stare-images" / "im0044.ppm.gz"
    assert verdicts(photo, "--model", "landmarks", "--precision", "fp16", status=0)["cpu fp16"]["passed"]


@pytest.mark.parametrize("name", [*BUNDLED_MODELS, *BUNDLED_ANATOMY])
def test_a_bundled_graph_matches_pytorch_on_whole_photos(name):
    """This is what lets `defnet verify` take it for the reference."""
    model = load_model(name)
    with preparing_for(model.description) as prepare:
        reference = TorchReference(model, [prepare(PHOTO), prepare(SAMPLE_PHOTO)], Options(), use_gpu=False)
    assert reference.compare(CpuBackend(model, Options())).max_error <= 2e-5


def test_verify_without_pytorch_takes_the_graph_and_never_passes_it_against_itself(model_copy):
    output = defnet("verify", "--json", "verify.json", prelude=BARE)
    report = json.loads(Path("verify.json").read_text())
    assert "Against the FP32 ONNX graph" in output
    assert report["reference_backend"] == "cpu"
    assert [(row["backend"], row["precision"]) for row in report["backends"] if row["passed"]] == [("cpu", "int8")]
    assert "nothing was compared" in defnet("verify", "--model", "landmarks", prelude=BARE, status=1)
    assert "only the bundled models" in refusal("verify", "--model", model_copy, prelude=BARE)


def test_a_graph_that_is_off_the_probe_is_no_reference(model_copy):
    scale_kernels(model_copy / "model.onnx", [1.0005])
    as_if_bundled = f"{BARE}\nfrom defnet_deploy.model.folder import Model; Model.is_bundled = True"
    assert "cannot be the reference" in defnet("verify", "--model", model_copy, prelude=as_if_bundled, status=1)


@pytest.fixture
def small_model():
    """It is traced in half the time of a bundled one."""
    return shutil.copytree(ROOT / "tests/stored/model-2", Path("small"))


def rescaled_inner_unit(network, factor):
    """The same function, but with one activation `factor` times larger and the next variance to match."""
    first, second = network.decoder[-1].body
    with torch.no_grad():
        first.norm.weight *= factor
        first.norm.bias *= factor
        second.norm.running_mean *= factor
        second.norm.running_var *= factor**2
    return network


def test_a_variance_beyond_fp16_is_folded_away(small_model):
    network = rescaled_inner_unit(load_network(load_model(small_model)), 100)
    unit = network.encoders[0].blocks[0].body[0]
    with torch.no_grad():
        unit.conv.weight *= 1e4
        unit.norm.running_mean *= 1e4
        unit.norm.running_var *= 1e8
    assert unit.norm.running_var.max() > np.finfo(np.float16).max
    assert export_graph(with_network(small_model, network), FP16).dice >= 0.998


def test_a_graph_that_overflows_only_in_fp16_is_not_written(small_model):
    model = with_network(small_model, rescaled_inner_unit(load_network(load_model(small_model)), 3e5))
    with pytest.raises(CheckError, match="FP16 graph does not match"):
        export_graph(model, FP16)
    assert not (small_model / "model.fp16.onnx").exists()


def test_rounding_that_pytorch_shares_is_no_mismatch(small_model):
    network = load_network(load_model(small_model))
    block = network.decoder[-1]
    with torch.no_grad():  # The same function, with a large offset that is added and then taken away.
        block.shortcut.bias += 4000
        network.head.bias -= 4000 * network.head.weight.sum(dim=(1, 2, 3))
    model = with_network(small_model, network)
    parity = export_graph(model, FP32)
    assert 1e-4 < parity.max_error < 1e-3
    assert not TorchReference(model, [], Options(), use_gpu=False).accepts(parity, FP32, Tolerances(fp32_error=1e-4))


def test_a_slight_error_that_is_not_rounding_is_a_mismatch(model_copy):
    scale_kernels(model_copy / "model.onnx", [1.0005])
    found = verdicts("--model", model_copy, "--precision", "fp32", status=1)["cpu fp32"]
    assert found["passed"] is False
    assert 1e-4 < found["parity"]["max_error"] < 1e-3


@pytest.fixture(scope="session")
def rtx():
    return Library(pytest.importorskip("tensorrt_rtx"))


def built_shapes(*options):
    """(batch, side, max_batch, max_side, workspace_mib) of each engine that an export adds, smallest tiles first."""
    state = Path(os.environ["XDG_STATE_HOME"])
    before = set(state.rglob("*.json"))
    defnet("export", "--fp16", *options, prelude=BARE)
    added = (tuple(json.loads(path.read_text())["shapes"].values()) for path in set(state.rglob("*.json")) - before)
    return sorted(added, key=lambda shapes: shapes[1])


def test_one_export_without_torch_builds_each_models_engine_once_at_its_own_size(rtx):
    assert built_shapes() == [(4, side, 4, side, None) for side in (320, 672, 896)]
    (engine,) = Path("engines").glob(f"*{load_model().hash[:8]}*.engine")
    assert sha256((BUNDLED_FOLDER / "model.fp16.onnx").read_bytes()).encode() in engine.read_bytes()
    built = {path: path.stat().st_mtime_ns for path in Path("engines").iterdir()}
    assert built_shapes("accurate") == [(4, 1024, 4, 1024, None)]
    assert built_shapes("arteries") == []
    assert built_shapes("--profile", ROOT / "export" / "patches.toml") == [(256, 64, 256, 128, None)]
    assert built == {path: path.stat().st_mtime_ns for path in built}


def test_a_profiles_memory_limits_hold_for_every_engine(rtx):
    small = built_shapes("--profile", ROOT / "export" / "small-gpu.toml")
    assert small == [(1, side, 1, side, 512) for side in (320, 672, 896)]


@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM"])
def test_an_interrupt_ends_a_build(stop, rtx):
    """The signal is handled inside the logger, where TensorRT swallows exceptions."""
    prelude = f"""
import signal
from defnet_deploy.backends.tensorrt.library import load_library
logger = type(load_library().logger)
logger.log = lambda self, severity, text: "ngine generation" in text and signal.raise_signal(signal.{stop})
"""
    with start("export", "--fp16", prelude=prelude) as run:
        output, _ = run.communicate()
    assert run.returncode == 130, output
    assert "Traceback" not in output
    assert not list(Path().rglob("*.engine"))


def test_an_old_tensorrt_is_refused():
    with pytest.raises(BackendError, match="too old"):
        Library(SimpleNamespace(__name__="tensorrt", __version__="10.3.0"))


def test_an_engine_builds_at_the_papers_width(rtx, model_copy):
    architecture = read_toml(ROOT / "train" / "paper.toml", Recipe).architecture
    graph = trace(with_network(model_copy, DEFNet(architecture), architecture=architecture), FP16)
    phases = []
    engine = build_engine(rtx, graph, "paper", Shapes(), Path("timings"), lambda *phase: phases.append(phase))
    assert len(engine) > 2 * 21e6
    assert phases


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_damaged_timing_cache_is_replaced(rtx, monkeypatch):
    monkeypatch.setattr(rtx, "is_rtx", False)  # It accepts the calls that standard TensorRT needs.
    Path("timings").write_bytes(b"damaged")
    assert build_engine(rtx, load_model().read_graph(FP16), "cached", Shapes(), Path("timings"), print)
    assert Path("timings").read_bytes() != b"damaged"


def test_the_real_parser_rejects_a_bad_graph(rtx):
    graph = onnx.load(BUNDLED_FOLDER / "model.fp16.onnx")
    graph.graph.node[-1].op_type = "NoSuchOperator"
    with pytest.raises(BackendError, match="could not parse the graph"):
        build_engine(rtx, graph.SerializeToString(), "bad", Shapes(), Path("timings"), print)


@pytest.mark.parametrize("has_gpu", [True, False])
def test_a_missing_engine_is_an_error_only_on_a_machine_with_a_gpu(has_gpu):
    machine = stand_ins.environment() if has_gpu else os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    no_tensorrt = without("tensorrt", "tensorrt_rtx")
    output = defnet("export", "--fp16", prelude=no_tensorrt, env=machine, status=2 if has_gpu else 0)
    assert "TensorRT is not installed" in output
    assert "model.fp16.onnx" in output
