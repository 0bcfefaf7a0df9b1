import os
from pathlib import Path

import pytest
from filelock import FileLock
from workspaces import Sandbox, command

from nemo2onnx.heavy_imports import leave_out_nemo_telemetry
from nemo2onnx.workspace import Workspace

leave_out_nemo_telemetry()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The first test starts the demo's build. Those that need no demo come next, to keep the other workers busy."""
    waiting = [item for item in items if "demo" in item.fixturenames]
    items[:] = [*waiting[:1], *(item for item in items if "demo" not in item.fixturenames), *waiting[1:]]


@pytest.fixture(scope="session")
def demo(tmp_path_factory, worker_id):
    """The demo profile, built once for all workers. Read only. NEMO2ONNX_TEST_DEMO names one that is built already."""
    if reused := os.environ.get("NEMO2ONNX_TEST_DEMO"):
        return Workspace(Path(reused).absolute())
    shared = tmp_path_factory.getbasetemp() if worker_id == "master" else tmp_path_factory.getbasetemp().parent
    with FileLock(shared / "demo.lock"):
        if not (shared / "demo").exists():
            command(shared, "nemo2onnx", "init", "demo", "--profile", "demo")
            command(shared / "demo", "nemo2onnx", "build")
            (shared / "demo.built").touch()
    assert (shared / "demo.built").exists(), "The demo's build failed in another worker."
    return Workspace(shared / "demo")


@pytest.fixture
def sandbox(demo, tmp_path):
    """A copy of the built demo to change and damage."""
    return Sandbox.copy_of(demo, tmp_path / "workspace")


@pytest.fixture
def fresh(tmp_path):
    """A demo workspace with nothing built."""
    return Sandbox.new(tmp_path / "workspace")
