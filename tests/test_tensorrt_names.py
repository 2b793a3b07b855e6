"""Every TensorRT name that we use exists in NVIDIA's real bindings.

$DEFNET_TENSORRT_BINDINGS names a folder with one installation per major version. The bindings import without
TensorRT itself once empty libraries of the right names are loaded; they can then be inspected, though not run.
"""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

SOURCES = [ROOT / "defnet_deploy/export/engines.py", *(ROOT / "defnet_deploy/backends/tensorrt").glob("*.py")]
CLASSES = {
    "builder": "Builder",
    "network": "INetworkDefinition",
    "parser": "OnnxParser",
    "config": "IBuilderConfig",
    "profile": "IOptimizationProfile",
    "cache": "ITimingCache",
    "self._runtime": "Runtime",
    "engine": "ICudaEngine",
    "self._engine": "ICudaEngine",
    "self._execution": "IExecutionContext",
}
ONLY_RTX = {"IBuilderConfig.num_compute_capabilities", "IBuilderConfig.set_compute_capability"}
ENTRY_POINTS = (
    *(f"create{kind}_INTERNAL" for kind in ("InferBuilder", "InferRuntime", "InferRefitter")),
    *("createNvOnnxParser_INTERNAL", "createNvOnnxParserRefitter_INTERNAL", "getNvOnnxParserVersion"),
    *("getPluginRegistry", "getBuilderPluginRegistry", "initLibNvInferPlugins"),
)
INSPECT = """
import ctypes, functools, json, pathlib, sys
for library in pathlib.Path().glob("lib*.so.*"):
    ctypes.CDLL(str(library.resolve()), ctypes.RTLD_GLOBAL)
import tensorrt_bindings as trt
def find(name):
    return functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), trt)
print(json.dumps([trt.__version__, [name for name in sys.argv[1:] if find(name) is None]]))
"""


def names_used():
    for path in SOURCES:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute):
                if (owner := ast.unparse(node.value)) in CLASSES:
                    yield f"{CLASSES[owner]}.{node.attr}"
                elif owner.split(".")[0] in ("trt", "api"):
                    yield ast.unparse(node).partition(".")[2]
    yield from (f"IProgressMonitor.{name}" for name in ("phase_start", "step_complete", "phase_finish"))
    yield from ("nptype", "ParserError.desc", "ILogger.log")


@pytest.mark.parametrize("major", ["10", "11"])
def test_names_exist(major):
    if not (folder := os.environ.get("DEFNET_TENSORRT_BINDINGS")):
        pytest.skip("DEFNET_TENSORRT_BINDINGS is not set")
    Path("empty.c").write_text("".join(f"void *{name}(void) {{ return 0; }}\n" for name in ENTRY_POINTS))
    for name in (f"lib{stem}.so.{major}" for stem in ("nvinfer", "nvinfer_plugin", "nvonnxparser")):
        subprocess.run(["cc", "-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", name, "empty.c"], check=True)

    names = set(names_used()) - ONLY_RTX
    assert {"IExecutionContext.execute_async_v3", "NetworkDefinitionCreationFlag.STRONGLY_TYPED"} < names
    environment = os.environ | {"PYTHONPATH": str(Path(folder, major))}
    command = [sys.executable, "-c", INSPECT, *names, "Builder.no_such_name"]
    version, missing = json.loads(subprocess.check_output(command, env=environment))
    assert version.startswith(f"{major}.")
    assert missing == ["Builder.no_such_name"]
