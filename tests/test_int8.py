"""The quantised graph: close to FP32, fit for TensorRT, and never mixed with other rows."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime as ort
import pytest
import torch
from onnx import numpy_helper
from PIL import Image
from support import PHOTO, defnet, refusal, rows, with_network, without

from defnet_deploy import Segmenter
from defnet_deploy.backends.onnx_sessions import session_options
from defnet_deploy.evaluation.metrics import dice
from defnet_deploy.export.graphs import trace
from defnet_deploy.export.quantisation import quantise
from defnet_deploy.files import sha256
from defnet_deploy.model import zero_points
from defnet_deploy.model.folder import BUNDLED_MODELS, load_model
from defnet_deploy.model.precisions import FP16, FP32, INT8
from defnet_deploy.network.defnet import DEFNet
from defnet_deploy.settings import Architecture

ANNOUNCING_TRACES = """
import torch
export = torch.onnx.export
torch.onnx.export = lambda *arguments, **options: print("Tracing") or export(*arguments, **options)
"""


def run(graph, tiles, save_as=""):
    options = session_options()
    options.optimized_model_filepath = save_as
    return ort.InferenceSession(graph, options, ["CPUExecutionProvider"]).run(None, {"tiles": tiles})[0]


@pytest.mark.parametrize("name", BUNDLED_MODELS)
def test_the_graph_is_symmetric_and_the_cpu_runs_it_in_integers(name, clean):
    content = load_model(name).read_graph(INT8)
    graph = onnx.load_from_string(content).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    zeros = [constants[node.input[2]] for node in graph.node if node.op_type.endswith("uantizeLinear")]
    assert {zero.dtype for zero in zeros} == {np.dtype(np.int8)}
    assert not any(zero.any() for zero in zeros)

    tiles = clean.canvas.inputs[None, :, 200:456, 100:356].copy()
    as_stored, on_the_cpu = run(content, tiles), run(zero_points.unsigned(content), tiles, "optimised.onnx")
    assert dice(as_stored > 0.5, on_the_cpu > 0.5) > 0.97
    nodes = onnx.load("optimised.onnx").graph.node
    assert "Relu" not in {node.op_type for node in nodes}
    assert sum(node.op_type == "MaxPool" for node in nodes) == 1  # It is part of the contrasts, which stay in FP32.
    kernels = (onnx.helper.get_node_attr_value(node, "pads") for node in nodes if node.op_type == "Conv")
    assert not any(any(pads) for pads in kernels), "a 3 x 3 convolution is left in FP32"


def test_export_calibrates_on_photos_and_keeps_none_of_them(model_copy, photos):
    (model_copy / INT8.graph_file).unlink()
    assert "--int8" in refusal("segment", photos, "--model", model_copy, "--precision", "int8")
    shutil.copy(load_model("bundled").graph_path(INT8), model_copy)
    command = "segment", photos / "a.jpg", "--model", model_copy, "--precision", "int8"
    defnet(*command)
    before = {path.name: path.read_bytes() for path in model_copy.iterdir()}
    (photos / "broken.jpg").write_text("no photo")
    Image.fromarray(cv2.circle(np.zeros((600, 600, 3), np.uint8), (300, 300), 280, (200, 110, 50), -1)).save(
        photos / "blank.png"
    )
    output = defnet(
        "export", model_copy, "--int8", "--calibrate", photos, prelude=f"{without('tensorrt_rtx')}\n{ANNOUNCING_TRACES}"
    )
    assert output.count("Tracing") == 1
    assert "Left out" in output
    assert "another calibration" in refusal(*command)
    assert {path.name for path in model_copy.iterdir()} == {*before, INT8.graph_file}
    graph = (model_copy / INT8.graph_file).read_bytes()
    assert b"photos/" not in graph
    assert len(graph) < len(before[FP32.graph_file])
    with Segmenter(model_copy, precision="int8") as quantised, Segmenter(model_copy) as exact:
        assert 0.96 < dice(quantised.segment(PHOTO).mask, exact.segment(PHOTO).mask) < 1


def test_calibration_never_changes_a_bundled_model(photos):
    assert "export the copy" in refusal("export", "accurate", "--int8", "--calibrate", photos)
    assert "needs --int8" in refusal("export", "--calibrate", photos)


def test_another_architecture_is_quantised_too(model_copy, clean):
    torch.manual_seed(0)
    architecture = Architecture(channels=(8, 8), units=(1, 1), encoders=("plain",), fusion=False, cell=1)
    graph = trace(with_network(model_copy, DEFNet(architecture), architecture=architecture), FP32)
    tiles = clean.canvas.inputs[None, 1:2, 200:456, 100:356].copy()
    quantised = zero_points.unsigned(quantise(graph, list(tiles)))
    assert 0 < np.abs(run(quantised, tiles) - run(graph, tiles)).max() < 0.02


def test_int8_rows_never_join_others(photos):
    int8 = ("--precision", "int8")
    defnet("segment", photos, *int8, prelude=without("torch", "onnx"))
    assert {row["backend"] for row in rows().values()} == {"cpu int8"}
    assert "a run with --precision int8" in refusal("segment", photos)
    assert "never mixes" in refusal("segment", photos / "visit 2", "--overwrite")
    defnet("segment", photos, "--overwrite")
    assert {row["backend"] for row in rows().values()} == {"cpu fp32"}
    assert "a run without --precision int8" in refusal("segment", photos, *int8)


def test_f1_stays_within_half_a_point():
    scores = []
    for precision in ("fp32", "int8"):
        defnet("evaluate", PHOTO.parent, "--precision", precision, "--json", "scores.json")
        scores.append(json.loads(Path("scores.json").read_text())["sets"]["CHASE_DB1"]["model"]["pooled"]["f1"])
    assert 0 < abs(scores[0] - scores[1]) < 0.005


def test_it_builds_as_a_tensorrt_engine_with_fp16_anatomy_beside_it():
    pytest.importorskip("tensorrt_rtx")
    assert "Engine: engines/" in defnet("export", "--int8", prelude=without("torch", "onnx", "pycuda", "tensorrt"))
    engines = [path.read_bytes() for path in Path("engines").glob("*.engine")]
    for name, precision in (("bundled", INT8), ("arteries", FP16), ("landmarks", FP16)):
        assert any(sha256(load_model(name).read_graph(precision)).encode() in engine for engine in engines), name
    assert "vessel models only" in refusal("export", "arteries", "--int8")
