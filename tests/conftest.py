import os
from pathlib import Path

import pytest
from workspaces import Sandbox, command

from nemo2onnx.workspace import Workspace


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo profile, built once. Read only. NEMO2ONNX_TEST_DEMO names one that is built already."""
    if reused := os.environ.get("NEMO2ONNX_TEST_DEMO"):
        return Workspace(Path(reused).absolute())
    root = tmp_path_factory.mktemp("demo")
    command(root, "nemo2onnx", "init", ".", "--profile", "demo")
    command(root, "nemo2onnx", "build")
    return Workspace(root)


@pytest.fixture
def sandbox(demo, tmp_path):
    """A copy of the built demo to change and damage."""
    return Sandbox.copy_of(demo, tmp_path / "workspace")


@pytest.fixture
def fresh(tmp_path):
    """A demo workspace with nothing built."""
    return Sandbox.new(tmp_path / "workspace")
