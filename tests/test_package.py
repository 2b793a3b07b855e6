"""What users install, and what the README tells them to type."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from support import ROOT, defnet, rows

from defnet_deploy import __version__


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_one_package_and_small_models(wheel):
    files = zipfile.ZipFile(wheel).infolist()
    assert {file.filename.split("/")[0] for file in files if ".dist-info" not in file.filename} == {"defnet_deploy"}
    bundled = [file for file in files if "/bundled/" in file.filename]
    assert sum(file.filename.endswith("model.fp16.onnx") for file in bundled) == 4
    assert sum(file.file_size for file in bundled) < 20e6
    assert any(file.filename.endswith("report.html.jinja") for file in files)


def test_every_extra_that_a_message_names_exists():
    source = "".join(path.read_text() for path in (ROOT / "defnet_deploy").rglob("*.py"))
    named = set(re.findall(r"""(?:install_hint\(|require_extra\(|, extra=)["'](\w+)""", source))
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {"torch", "serve"} < named <= declared.keys()


def test_a_plain_install_needs_neither_scikit_image_nor_scipy():
    """The tests' own extras install them, so nothing else would notice."""
    source = "".join(each.read_text() for each in ROOT.glob("defnet_deploy/**/*.py") if each.parent.name != "training")
    assert not re.findall(r"^ *(?:from|import) (?:skimage|scipy)\b.*", source, re.MULTILINE)


@pytest.mark.parametrize(("image", "extras"), [("cpu", ["serve"]), ("gpu", ["serve", "cuda", "tensorrt"])])
def test_an_image_pins_every_dependency_within_its_range(image, extras):
    """If not, run docker/pin."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = [*project["dependencies"], *(line for name in extras for line in project["optional-dependencies"][name])]
    lines = (ROOT / "docker" / f"{image}.txt").read_text().splitlines()
    pins = {each.name: str(each.specifier).removeprefix("==") for each in in_the_image(lines)}
    for requirement in in_the_image(wanted):
        assert requirement.specifier.contains(pins[requirement.name]), requirement


def in_the_image(lines):
    machine = {"sys_platform": "linux", "platform_machine": "x86_64", "python_full_version": "3.11.2"}
    requirements = (Requirement(line) for line in lines if not line.startswith("#"))
    return [each for each in requirements if not each.marker or each.marker.evaluate(machine)]


def test_help_loads_no_heavy_library():
    prelude = "import atexit, sys; atexit.register(lambda: print(sorted({'numpy', 'cv2'} & set(sys.modules))))"
    assert defnet("--help", prelude=prelude).endswith("[]\n")


def test_the_readmes_examples_run():
    readme = (ROOT / "README.md").read_text()
    shutil.copytree(ROOT / "examples", "examples")
    commands = re.findall(r"defnet ((?:segment examples/|report defnet-out)[^#\n]*)", readme)
    assert len(commands) >= 2
    for command in commands:
        defnet(*shlex.split(command))
    assert rows()["retina.jpg"]["status"] == "ok"
    for page in (readme, (ROOT / "docs" / "python.md").read_text()):
        (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
        subprocess.run([sys.executable, "-c", code], check=True)


def test_the_citation_names_this_release():
    assert f"\nversion: {__version__}\n" in (ROOT / "CITATION.cff").read_text()


def test_the_docs_links_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("[!.]*/*.md")):
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert Path(page.parent, target).exists(), f"{page.name}: {target}"
