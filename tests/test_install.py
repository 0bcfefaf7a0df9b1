"""The package as users install and upgrade it, outside the checkout.

The new environment borrows this one's third-party packages. `make test-install` gives it its own.
"""

import os
import shutil
import sys
import sysconfig
import venv

import pytest
from guests.hosting import compiled_locale
from workspaces import Sandbox, command, commit, git, stages_run

from nemo2onnx.core.installation import TEMPLATE
from nemo2onnx.core.version import VERSION
from nemo2onnx.pipeline.conf.params import read_params

CLEAN = bool(os.environ.get("NEMO2ONNX_TEST_CLEAN_INSTALL"))
KEY = "unified-offline-int8" if CLEAN else "unified-offline-fp32"  # the quickest to build


@pytest.fixture
def source(tmp_path):
    """The working tree, as a repository of its own."""
    folder = tmp_path / "source"
    for name in git(TEMPLATE, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if (TEMPLATE / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(TEMPLATE / name, folder / name)
    git(folder, "init")
    commit(folder)
    return folder


class Environment:
    """Never activated, for a user with a Latin-1 locale, and without a Git identity or a login shell."""

    def __init__(self, root):
        self.root = root
        venv.create(root, symlinks=False)  # so that the command's `python3` is not the stages' `python`
        (root / "home").mkdir()
        self.locale = compiled_locale(root / "home", "de_DE", "ISO-8859-1")
        if not CLEAN:
            next(root.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(sysconfig.get_path("purelib"))

    def install(self, requirement):
        options = [] if CLEAN else ["--no-deps", "--no-compile"]
        pip = [sys.executable, "-m", "pip", "--python", self.root / "bin/python3"]
        command(self.root, *pip, "install", *options, requirement, PYTHONPATH="")

    def run(self, folder, *arguments):
        variables = [f"HOME={self.root / 'home'}", "PATH=/usr/bin:/bin", "SHELL=/bin/false", "GIT_CONFIG_NOSYSTEM=1"]
        variables += [f"{name}={value}" for name, value in self.locale.items()]
        return command(folder, "env", "-i", *variables, self.root / "bin/nemo2onnx", *arguments).stdout


@pytest.fixture
def environment(tmp_path):
    yield Environment(tmp_path / "an environment")
    shutil.rmtree(tmp_path / "an environment")  # gigabytes, when it is clean


@pytest.mark.parametrize("form", ["wheel", "git"] if CLEAN else ["wheel"])
@pytest.mark.slow
def test_an_install_builds_the_same_archive_and_an_upgrade_redoes_only_what_it_affects(
    demo, source, environment, tmp_path, form
):
    edit = Sandbox(source).edit
    edit("src/nemo2onnx/core/version.py", 'VERSION = "', 'VERSION = "1!')  # or pip may take the borrowed one for it
    commit(source)
    if form == "wheel":
        command(tmp_path, sys.executable, "-m", "pip", "wheel", "--no-deps", source)
    environment.install(next(tmp_path.glob("*.whl")) if form == "wheel" else f"git+{source.as_uri()}")
    environment.run(tmp_path, "init", "dépôt", "--profile", "demo")
    workspace, name = Sandbox(tmp_path / "dépôt"), read_params(demo.params).builds[KEY].archive
    environment.run(workspace.root, "build", KEY)
    assert workspace.archive(name).read_bytes() == demo.archive(name).read_bytes()

    edit("src/nemo2onnx/core/version.py", '"1!', '"2!')
    edit("src/nemo2onnx/export/pack/archive.py", "MEMBER_MTIME = ", "MEMBER_MTIME = 1 + ")
    edit("dvc.yaml", "\nstages:\n", "\n# Of the second version.\nstages:\n")
    commit(source)
    environment.install(f"git+{source.as_uri()}")
    assert stages_run(environment.run(workspace.root, "build", KEY)) == {f"package {KEY}"}
    assert "second version" in (workspace.root / "dvc.yaml").read_text()
    assert workspace.archive(name).read_bytes() != demo.archive(name).read_bytes()
    assert ": OK" in environment.run(tmp_path, "verify", workspace.archive(name))


def test_the_version_is_past_the_released_one_or_pip_would_skip_the_upgrade():
    assert [*map(int, VERSION.split("."))] > [0, 2, 1]
