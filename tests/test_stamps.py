"""A change reruns the stages that import what changed, and no others."""

import shutil
import tomllib

import pytest

from nemo2onnx.core.files import write_text
from nemo2onnx.core.installation import PACKAGE, TEMPLATE
from nemo2onnx.pipeline.stamps import code
from nemo2onnx.pipeline.workspace import STAGES


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgraded") / "nemo2onnx"
    return shutil.copytree(PACKAGE, folder, ignore=shutil.ignore_patterns("__pycache__"))


@pytest.fixture(scope="module")
def before():
    return {stage: code.stamp(stage) for stage in STAGES}


@pytest.mark.parametrize(
    "file, affected",
    [
        ("export/pack/bzip2.py", {"package"}),
        ("export/graph/convert.py", {"convert"}),
        ("export/calibrate/choose.py", {"calibrate", "parity"}),
        ("export/assemble/data/sherpa.py.jinja", {"metadata", "parity", "evaluate"}),
        ("standins/data/eou.nemo", {"download"}),
        ("cli/main.py", set()),
        ("core/version.py", set()),
        ("tools/curate/run.py", set()),
        ("tools/ray/cluster.py", set()),
        ("__init__.py", set(STAGES)),
    ],
)
def test_a_change_to_the_package_restamps_only_the_stages_that_import_it(package, before, file, affected):
    original = (package / file).read_bytes()
    (package / file).write_bytes(original + b"\nCHANGED = 1\n")
    try:
        assert {stage for stage in STAGES if code.stamp(stage, package) != before[stage]} == affected
    finally:
        (package / file).write_bytes(original)


def test_every_kind_of_import_and_all_data_count_and_line_endings_do_not(tmp_path):
    files = {
        "stages/start.py": "import kit.whole\nfrom ..deep.part import used\ndef run():\n    from . import late\n",
        "stages/late.py": "",
        "whole.py": "",
        "deep/__init__.py": "from .beside import *\n",
        "deep/beside.py": "",
        "deep/part.py": "used = 1\n",
        "deep/data/inner/table.txt": "1\n",
    }
    unused = {"idle.py": "", "other/__init__.py": "", "other/data/table.txt": ""}
    for name, text in (files | unused).items():
        write_text(tmp_path / "kit" / name, text)
    first = code.stamp("start", tmp_path / "kit")
    for name, text in (files | unused).items():
        write_text(tmp_path / "kit" / name, text + "changed = 1\n")
        assert (code.stamp("start", tmp_path / "kit") != first) == (name in files), name
        write_text(tmp_path / "kit" / name, text.replace("\n", "\r\n"))
        assert code.stamp("start", tmp_path / "kit") == first


def test_every_pinned_library_that_shapes_an_output_is_stamped(before):
    required = tomllib.loads((TEMPLATE / "pyproject.toml").read_text())["project"]["dependencies"]
    pinned = {line.partition("==")[0].partition("[")[0] for line in required if "==" in line}
    beneath = {"language_data", "lightning", "transformers"}  # only other libraries import these
    assert pinned - set(code.LIBRARIES.values()) == {"dvc", "huggingface_hub", "hydra-core", "omegaconf"} | beneath
    assert all("\nkaldialign " in before[stage] for stage in ("calibrate", "parity", "evaluate"))


def test_a_librarys_version_restamps_its_users_and_the_manifest(before, monkeypatch):
    installed = code.library_version
    monkeypatch.setattr(code, "library_version", lambda name: "99" if name == "sherpa_onnx" else installed(name))
    assert {stage for stage in STAGES if code.stamp(stage) != before[stage]} == {"parity", "package"}
