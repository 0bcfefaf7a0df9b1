"""A change reruns the stages that it can affect, and no others."""

import shutil
import tomllib

import pytest

from nemo2onnx.config import reach, stamps
from nemo2onnx.workspace import TEMPLATE


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgraded") / "nemo2onnx"
    return shutil.copytree(stamps.PACKAGE, folder, ignore=shutil.ignore_patterns("__pycache__"))


@pytest.fixture(scope="module")
def before():
    return {stage: stamps.stamp(stage) for stage in stamps.STAGES}


@pytest.mark.parametrize(
    "file, added, affected",
    [
        ("release/bzip2.py", "PIECE_BYTES = 1", {"package"}),
        ("graph/convert.py", "BATCH_NORM_EPSILON = 1", {"convert"}),
        ("calibrate/choose.py", "RECIPES['int8'] = ()", {"calibrate", "parity"}),
        ("release/data/sherpa.py.jinja", "", {"metadata"}),
        ("standins/data/eou.nemo", "", {"download"}),
        ("cli/main.py", "def main(): pass", set()),
        ("files.py", "# A comment.\ndef not_called_by_any_stage(): pass", set()),
        ("errors.py", "def exit_on_error(): pass", set()),
        ("workspace.py", "class Workspace: pass", set(stamps.STAGES)),
    ],
)
def test_a_change_to_the_package_restamps_only_the_stages_that_use_it(
    package, before, monkeypatch, file, added, affected
):
    original = (package / file).read_bytes()
    (package / file).write_bytes(original + f"\n{added}\n".encode())
    monkeypatch.setattr(stamps, "PACKAGE", package)
    reach._parse.cache_clear()
    try:
        assert {stage for stage in before if stamps.stamp(stage) != before[stage]} == affected
    finally:
        (package / file).write_bytes(original)


def test_every_way_of_naming_code_reaches_it(tmp_path):
    (root := tmp_path / "kit").mkdir()
    sources = {
        "start": "import kit.whole\nfrom kit.part import used as alias\nfrom kit.unused import idle\n"
        "def run():\n    from kit import late\n    return alias()",
        "part": "from kit.deep import A, C\nfrom kit.noisy import nothing\ndef used(): return A\ndef spare(): return C",
        "deep": "A, B = 'first', 'second'\nC = 'unreached'",
        "noisy": "print('on import')\nnothing = 'unreached'",
        "whole": "X = 'whole'",
        "late": "Y = 'late'",
        "unused": "idle = 'bound by the start'",
    }
    for name, text in sources.items():
        (root / f"{name}.py").write_text(text)
    strings = {text for statement in reach.reached(root, "kit.start") for text in statement.strings}
    assert strings == {"first", "second", "on import", "whole", "late", "bound by the start"}


def test_layout_comments_and_docstrings_mean_nothing(tmp_path):
    (root := tmp_path / "kit").mkdir()
    (root / "plain.py").write_bytes(b"def f(x):\n    return x + 1\n")
    (root / "dressed.py").write_bytes(
        b'"""Doc."""\r\ndef f(\r\n x,\r\n):\r\n  """Doc."""\r\n  return (x + 1)  # why\r\n'
    )
    (root / "other.py").write_bytes(b"def f(x):\n    return x + 1.0\n")
    plain, dressed, other = (
        [s.meaning for s in reach.reached(root, f"kit.{n}")] for n in ("plain", "dressed", "other")
    )
    assert plain == dressed != other


def test_every_pinned_library_that_shapes_an_output_is_stamped(before):
    required = tomllib.loads((TEMPLATE / "pyproject.toml").read_text())["project"]["dependencies"]
    pinned = {line.partition("==")[0].partition("[")[0] for line in required if "==" in line}
    beneath = {"language_data", "lightning", "transformers"}  # only other libraries import these
    assert pinned - set(stamps.LIBRARIES.values()) == {"dvc", "huggingface_hub", "hydra-core", "omegaconf"} | beneath
    assert all("\nkaldialign " in before[stage] for stage in ("calibrate", "parity", "evaluate"))


def test_a_librarys_version_restamps_its_users_and_the_manifest(before, monkeypatch):
    installed = stamps.library_version
    monkeypatch.setattr(stamps, "library_version", lambda name: "99" if name == "sherpa_onnx" else installed(name))
    assert {stage for stage in before if stamps.stamp(stage) != before[stage]} == {"parity", "package"}
