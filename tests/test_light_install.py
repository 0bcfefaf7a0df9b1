"""The light install of runtime/pyproject.toml, in fresh environments."""

import ast
import json
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from guests.hosting import runtime
from packaging.requirements import Requirement
from workspaces import command, commit, git

from nemo2onnx.core.version import VERSION
from nemo2onnx.runtime import boundaries
from nemo2onnx.speech.nemo_manifest import read_manifest
from nemo2onnx.speech.shipped import SHIPPED, non_english_rows
from nemo2onnx.speech.words import UNSPACED, word_errors

ROOT = Path(__file__).parents[1]
LIGHT = tomllib.loads((ROOT / "runtime/pyproject.toml").read_text("utf-8"))
REQUIREMENTS = [*LIGHT["project"]["dependencies"], *LIGHT["project"]["optional-dependencies"]["icu"]]
MOST_MEGABYTES = 350
UNIX_ONLY = {"fcntl", "grp", "pty", "pwd", "resource", "syslog", "termios", "tty"}
API_SCRIPT = """
import sys
from nemo2onnx.api import Model

model = Model(sys.argv[1])
with open(sys.argv[2], "rb") as file:
    print(*(word.text for word in model.transcribe(file).words))
"""


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def test_it_holds_exactly_the_modules_that_it_imports_and_declares_their_libraries():
    source = ROOT / "src/nemo2onnx"
    files = [source / name for name in ("api.py", "cli/main.py", "cli/transcribe.py", "cli/verify.py")]
    libraries = set()
    for file in files:
        found = {file.with_name("__init__.py")}
        for name in imports_of(file):
            libraries.add(name.partition(".")[0])
            found.add(source.parent / f"{name.replace('.', '/')}.py")
        files += [path for path in found if path.is_file() and path not in files]
    included = LIGHT["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    paths = [(ROOT / "runtime" / name).resolve() for name in included]
    shipped = {file for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path])}
    assert shipped == {file.resolve() for file in files}
    assert not libraries & UNIX_ONLY
    declared = {Requirement(line).name.replace("-", "_") for line in REQUIREMENTS}
    assert libraries - sys.stdlib_module_names == declared - {"language_data"} | {"nemo2onnx"}


def test_its_ranges_admit_the_full_installs_pins():
    full = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    pins = dict(line.split("==") for line in full if "==" in line)
    for requirement in map(Requirement, REQUIREMENTS):
        assert "==" not in str(requirement)
        assert requirement.name not in pins or pins[requirement.name] in requirement.specifier


def test_without_icu_text_with_spaces_is_cut_in_the_same_places(monkeypatch):
    texts = [row.text for row in (*read_manifest(SHIPPED / "manifest.jsonl"), *non_english_rows())]
    texts += [
        'A well-known fact—or is it? It\'s 3.5%, (about) $1,000 and/or 20-30... "Yes," he said.',
        "¿Qué pasa? ¡Nada! Voilà : c'est ça !",
        "안녕하세요, 반갑습니다.",
        "مرحبا، كيف حالك؟",
    ]
    assert not any(map(UNSPACED.search, texts))
    expected = {text: (boundaries.word_starts(text), boundaries.letter_starts(text)) for text in texts}
    monkeypatch.setattr(boundaries, "HAS_ICU", False)
    assert {text: (boundaries.word_starts(text), boundaries.letter_starts(text)) for text in texts} == expected


@pytest.mark.parametrize("words", [["今", "日", "は、", "「晴", "れ」。"], ["ไม่", "ใช่"], ["用", "GPU", "跑"]])
def test_without_icu_text_without_spaces_is_cut_between_letters_with_a_warning(monkeypatch, words):
    monkeypatch.setattr(boundaries, "HAS_ICU", False)
    with pytest.warns(UserWarning, match="pip install icu4py"):
        starts = boundaries.word_starts("".join(words))
    assert sorted(starts) == [len("".join(words[:count])) for count in range(len(words) + 1)]


def as_git_url(folder):
    for name in ("runtime", "src"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    git(folder, "init")
    commit(folder)
    return f"git+{folder.as_uri()}#subdirectory=runtime"


@pytest.fixture
def environment(tmp_path):
    yield tmp_path / "an environment"
    shutil.rmtree(tmp_path / "an environment", ignore_errors=True)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["folder on the oldest Python", "Git URL on the newest Python"])
def test_it_is_small_and_runs_a_released_archive(tmp_path, environment, form):
    def run(program, *arguments, check=True):
        variables = {"PYTHONPATH": "", "XDG_CACHE_HOME": str(tmp_path / "cache")}
        return command(tmp_path, environment / "bin" / program, *arguments, check=check, **variables)

    # The full install is held to the newest Python that the light one's dependencies have builds for.
    python = runtime("python-3.11") / "env/bin/python" if form.startswith("folder") else sys.executable
    requirement = ROOT / "runtime" if form.startswith("folder") else as_git_url(tmp_path / "source")
    command(tmp_path, python, "-m", "venv", environment)
    command(tmp_path, environment / "bin/python", "-m", "pip", "install", requirement, PYTHONPATH="")
    megabytes = int(command(tmp_path, "du", "-sm", environment).stdout.split()[0])
    packages = [path.name.partition("-")[0].lower() for path in environment.glob("lib/*/site-packages/*.dist-info")]
    print(f"{form}: {megabytes} MB in {len(packages)} packages")
    assert megabytes <= MOST_MEGABYTES
    assert "nemo2onnx_runtime" in packages
    assert not {"torch", "nemo_toolkit", "dvc"} & set(packages)

    (archive,) = (ROOT / "tests/released").glob("archive-*.tar.bz2")
    row = read_manifest(SHIPPED / "manifest.jsonl")[10]
    text = run("nemo2onnx", "transcribe", archive, row.path, "--language", "English").stdout.splitlines()[-1]
    assert word_errors(row.text, text) <= 1
    number, times, *lines = run("nemo2onnx", "transcribe", archive, row.path, "--srt").stdout.splitlines()
    assert number == "1" and " --> " in times and text.startswith(lines[0])
    assert run("python", "-c", API_SCRIPT, archive, row.path).stdout.strip() == text
    assert f"{archive}: OK" in run("nemo2onnx", "verify", archive).stdout
    assert run("nemo2onnx", "--version").stdout == f"nemo2onnx {VERSION}\n"
    for arguments in (["export"], ["build"], ["--traceback", "merge-lock", "a", "b", "c"]):
        refused = run("nemo2onnx", *arguments, check=False)
        assert refused.returncode == 1
        assert "needs the full install" in refused.stdout and "pip uninstall nemo2onnx-runtime" in refused.stdout


@pytest.mark.slow
@pytest.mark.parametrize("platform", ["macosx_14_0_arm64", "win_amd64"])
def test_its_dependencies_have_wheels_for_macos_and_windows(tmp_path, platform):
    options = ["--dry-run", "--ignore-installed", "--only-binary", ":all:", "--report", "report.json"]
    target = ["--platform", platform, "--target", "unused"]
    command(tmp_path, sys.executable, "-m", "pip", "install", *options, *target, *REQUIREMENTS)
    found = json.loads((tmp_path / "report.json").read_bytes())["install"]
    assert len(found) >= len(REQUIREMENTS)
    assert all(package["download_info"]["url"].endswith(".whl") for package in found)
